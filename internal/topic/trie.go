package topic

import "strings"

// A trie finds the values whose patterns match a topic, in time that does not
// depend on how many other patterns there are.
type trie[T comparable] struct {
	children map[string]*trie[T]
	values   []T
	index    map[T]int // into values, so that removal does not search
}

func (t *trie[T]) add(pattern string, value T) {
	for segment := range strings.SplitSeq(pattern, ".") {
		if t.children[segment] == nil {
			if t.children == nil {
				t.children = map[string]*trie[T]{}
			}
			t.children[segment] = &trie[T]{}
		}
		t = t.children[segment]
	}
	if t.index == nil {
		t.index = map[T]int{}
	}
	t.index[value], t.values = len(t.values), append(t.values, value)
}

func (t *trie[T]) remove(pattern string, value T) {
	segment, rest, more := strings.Cut(pattern, ".")
	child := t.children[segment]
	if child == nil {
		return
	}
	if more {
		child.remove(rest, value)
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

// match appends the values whose patterns match topic.
func (t *trie[T]) match(topic string, found []T) []T {
	if all := t.children[">"]; all != nil {
		found = append(found, all.values...)
	}
	segment, rest, more := strings.Cut(topic, ".")
	for _, child := range [...]*trie[T]{t.children[segment], t.children["*"]} {
		switch {
		case child == nil:
		case more:
			found = child.match(rest, found)
		default:
			found = append(found, child.values...)
		}
	}
	return found
}
