package pattern

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/hubless/internal/pattern/patterntest"
)

func TestTrieAgreesWithNaiveMatching(t *testing.T) {
	topics, patterns := patterntest.Topics(), patterntest.Patterns()
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tree Trie[int]
		held := map[int]string{}
		for range 500 {
			value, pattern := random.IntN(80), patterns[random.IntN(1+random.IntN(len(patterns)))]
			if old, ok := held[value]; ok {
				tree.Remove(old, value)
				delete(held, value)
			} else if random.IntN(5) == 0 {
				tree.Remove(pattern, value) // it is not there
			} else {
				tree.Add(pattern, value)
				held[value] = pattern
			}
			topic := topics[random.IntN(1+random.IntN(len(topics)))]
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(v int) bool { return !patterntest.Match(held[v], topic) })
			if got := slices.Sorted(slices.Values(tree.Match(topic, nil))); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %s matches %v, want %v, of %v", seed, topic, got, want, held)
			}
		}
		for value, pattern := range held {
			tree.Remove(pattern, value)
		}
		if len(tree.children) > 0 {
			t.Errorf("seed %d: an emptied trie keeps %v", seed, tree.children)
		}
	}
}
