package topic

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"

	"example.com/hubless/internal/pattern/patterntest"
)

func mappingOf(t *testing.T, rules map[string]string) *Mapping {
	t.Helper()
	parsed := map[string]netip.Addr{}
	for prefix, group := range rules {
		parsed[prefix] = netip.MustParseAddr(group)
	}
	m, err := NewMapping(parsed)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestFirstSegmentHashesOntoThePool(t *testing.T) {
	m, used := mappingOf(t, nil), map[int]bool{}
	for i := range 200 {
		segment, hash := fmt.Sprint("topic-é", i), fnv.New32a()
		hash.Write([]byte(segment))
		want := int(hash.Sum32()^hash.Sum32()>>16) % 16
		if m.group(segment) != want || m.group(segment+".more") != want {
			t.Fatalf("%s is on group %d, want %d", segment, m.group(segment), want)
		}
		used[want] = true
	}
	if len(used) != poolSize {
		t.Errorf("only %d groups are used", len(used))
	}
}

// The expected values are the example in docs/wire-format.md.
func TestLongestRuleOfWholeSegmentsWins(t *testing.T) {
	m := mappingOf(t, map[string]string{"prices": "239.192.0.2", "prices.nasdaq": "239.192.0.1"})
	for topic, want := range map[string]string{
		"prices":             "16 239.192.0.2",
		"prices.nasdaq2":     "16 239.192.0.2",
		"prices.nasdaq":      "17 239.192.0.1",
		"prices.nasdaq.aapl": "17 239.192.0.1",
		"orders.new":         "2 239.194.87.2",
	} {
		if got := fmt.Sprint(m.group(topic), " ", m.groups[m.group(topic)]); got != want {
			t.Errorf("%s is on %s, want %s", topic, got, want)
		}
	}
	if got, want := m.Digest(8670), "1f622e21141f387c"; got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}

func TestDigestsDifferWhereMappingsDo(t *testing.T) {
	digests := []string{mappingOf(t, nil).Digest(9000)}
	for _, rules := range []map[string]string{nil, {"a": "239.192.0.1"}, {"b": "239.192.0.1"}, {"a": "239.192.0.2"}} {
		digests = append(digests, mappingOf(t, rules).Digest(8670))
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(digests))); len(distinct) != len(digests) {
		t.Errorf("got %v", digests)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	group := netip.MustParseAddr("239.192.0.1")
	bad := []map[string]netip.Addr{{"": group}, {"a.": group}, {"a.*": group}, {"a b": group}, {"a": {}}}
	for _, addr := range []string{"10.0.0.1", "ff05::1", "224.0.0.251", "239.194.86.1"} {
		bad = append(bad, map[string]netip.Addr{"a": netip.MustParseAddr(addr)})
	}
	many := map[string]netip.Addr{}
	for i := range maxRules {
		many[fmt.Sprint(i)], group = group, group.Next()
	}
	if m, err := NewMapping(many); err != nil || len(m.groups) > wire.MaxGroups {
		t.Errorf("the most rules allowed are refused, or have too many groups: %v", err)
	}
	many["more"] = group
	for _, rules := range append(bad, many) {
		if _, err := NewMapping(rules); !errors.Is(err, api.ErrInvalidConfig) {
			t.Errorf("%v: got %v", rules, err)
		}
	}
}

func TestGroupsOfCoversEveryMatchingTopic(t *testing.T) {
	topics, matches := patterntest.Topics(), map[string][]string{}
	for _, pattern := range patterntest.Patterns() {
		matches[pattern] = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !patterntest.Match(pattern, topic) })
	}
	for seed := range uint64(200) {
		random, rules := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
		for range random.IntN(10) { // some rules share a group, or use one of the pool's
			rules[topics[random.IntN(1+random.IntN(len(topics)))]] = fmt.Sprint("239.194.87.", 14+random.IntN(12))
		}
		m := mappingOf(t, rules)
		for pattern, matched := range matches {
			groups := m.GroupsOf(pattern)
			for _, topic := range matched {
				if !slices.Contains(groups, m.group(topic)) {
					t.Fatalf("under %v, %s joins %v, but %s is on %d", rules, pattern, groups, topic, m.group(topic))
				}
			}
			if !api.Topic(pattern).IsPattern() && len(groups) != 1 {
				t.Fatalf("under %v, the plain topic %s joins %v", rules, pattern, groups)
			}
		}
	}
}

func TestGroupsOfLeavesOutRulesThatCannotMatch(t *testing.T) {
	m := mappingOf(t, map[string]string{"a": "239.192.0.1", "a.b.c": "239.192.0.2", "z": "239.192.0.3"})
	for pattern, want := range map[string][]int{"a.*": {16}, "a.*.d": {16}, "a.*.c": {16, 17}, "a.>": {16, 17}, "a.b.c.>": {17}} {
		if got := m.GroupsOf(pattern); !slices.Equal(got, want) {
			t.Errorf("%s joins %v, want %v", pattern, got, want)
		}
	}
}
