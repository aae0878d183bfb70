package topic

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// naiveMatch is the definition of a pattern, segment by segment.
func naiveMatch(pattern, topic string) bool {
	wants, haves := strings.Split(pattern, "."), strings.Split(topic, ".")
	for i, want := range wants {
		if i == len(haves) || want != "*" && want != ">" && want != haves[i] {
			return false
		}
	}
	return len(wants) == len(haves) || wants[len(wants)-1] == ">"
}

// allNames lists the names of up to depth segments, with ">" only at the end.
func allNames(depth int, segments ...string) []string {
	names := slices.Clone(segments)
	if depth > 1 {
		for _, rest := range allNames(depth-1, segments...) {
			for _, first := range segments {
				if first != ">" {
					names = append(names, first+"."+rest)
				}
			}
		}
	}
	return names
}

// One segment is a prefix of another, to catch matching by bytes.
func smallTopics() []string   { return allNames(4, "a", "ab", "é") }
func smallPatterns() []string { return allNames(3, "a", "ab", "é", "*", ">") }

func TestTrieAgreesWithNaiveMatching(t *testing.T) {
	topics, patterns := smallTopics(), smallPatterns()
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tree trie[int]
		held := map[int]string{}
		for range 500 {
			value, pattern := random.IntN(80), patterns[random.IntN(1+random.IntN(len(patterns)))]
			if old, ok := held[value]; ok {
				tree.remove(old, value)
				delete(held, value)
			} else if random.IntN(5) == 0 {
				tree.remove(pattern, value) // it is not there
			} else {
				tree.add(pattern, value)
				held[value] = pattern
			}
			topic := topics[random.IntN(1+random.IntN(len(topics)))]
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(v int) bool { return !naiveMatch(held[v], topic) })
			if got := slices.Sorted(slices.Values(tree.match(topic, nil))); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %s matches %v, want %v, of %v", seed, topic, got, want, held)
			}
		}
		for value, pattern := range held {
			tree.remove(pattern, value)
		}
		if len(tree.children) > 0 {
			t.Errorf("seed %d: an emptied trie keeps %v", seed, tree.children)
		}
	}
}
