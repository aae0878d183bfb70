// Package pattern matches topics against many wildcard patterns at once.
package pattern

import "strings"

// A Trie finds the values whose patterns match a topic, in time that does not
// depend on how many other patterns there are.
type Trie[T comparable] struct {
	children map[string]*Trie[T]
	values   []T
	index    map[T]int // into values, so that removal does not search
}

// Add enters a value that the pattern does not have yet.
func (t *Trie[T]) Add(pattern string, value T) {
	for segment := range strings.SplitSeq(pattern, ".") {
		if t.children[segment] == nil {
			if t.children == nil {
				t.children = map[string]*Trie[T]{}
			}
			t.children[segment] = &Trie[T]{}
		}
		t = t.children[segment]
	}
	if t.index == nil {
		t.index = map[T]int{}
	}
	t.index[value], t.values = len(t.values), append(t.values, value)
}

// Remove undoes Add.
func (t *Trie[T]) Remove(pattern string, value T) {
	segment, rest, more := strings.Cut(pattern, ".")
	child := t.children[segment]
	if child == nil {
		return
	}
	if more {
		child.Remove(rest, value)
	} else if i, ok := child.index[value]; ok {
		var zero T
		last := len(child.values) - 1
		child.index[child.values[last]] = i
		child.values[i], child.values[last] = child.values[last], zero
		child.values = child.values[:last]
		delete(child.index, value)
	}
	if len(child.values) == 0 && len(child.children) == 0 {
		delete(t.children, segment)
	}
}

// Match appends the values whose patterns match topic.
func (t *Trie[T]) Match(topic string, found []T) []T {
	if all := t.children[">"]; all != nil {
		found = append(found, all.values...)
	}
	segment, rest, more := strings.Cut(topic, ".")
	for _, child := range [...]*Trie[T]{t.children[segment], t.children["*"]} {
		switch {
		case child == nil:
		case more:
			found = child.Match(rest, found)
		default:
			found = append(found, child.values...)
		}
	}
	return found
}
