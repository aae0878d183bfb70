package topic

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"example.com/hubless/api"
	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/wire"
)

const (
	// poolSize groups, and the beacon's, fit Linux's default of 20 on one socket.
	poolSize = 16
	maxRules = wire.MaxGroups - poolSize
)

// A Mapping assigns each topic to a multicast group: by the longest prefix rule
// that fits, or else by a hash of its first segment onto a fixed pool.
type Mapping struct {
	groups []netip.Addr
	rules  []rule // longest first
}

type rule struct {
	prefix string
	group  int
}

// NewMapping checks rules, which map whole leading segments to groups.
func NewMapping(rules map[string]netip.Addr) (*Mapping, error) {
	if len(rules) > maxRules {
		return nil, fmt.Errorf("%w: %d group rules, and the limit is %d: use shorter prefixes", api.ErrInvalidConfig, len(rules), maxRules)
	}
	m := &Mapping{}
	for i := range byte(poolSize) {
		m.groups = append(m.groups, netip.AddrFrom4([4]byte{239, 194, 87, i}))
	}
	for _, prefix := range slices.Sorted(maps.Keys(rules)) {
		addr := rules[prefix].Unmap()
		if topic := api.Topic(prefix); topic.Validate() != nil || topic.IsPattern() {
			return nil, fmt.Errorf("%w: group rule %q: the prefix must be a topic name without wildcards, such as prices.nasdaq",
				api.ErrInvalidConfig, prefix)
		}
		if !addr.Is4() || !addr.IsMulticast() || addr.IsLinkLocalMulticast() || addr == membership.BeaconGroup() {
			return nil, fmt.Errorf("%w: group rule %q: %v is not a free IPv4 multicast group: use one such as 239.192.0.1",
				api.ErrInvalidConfig, prefix, addr)
		}
		if !slices.Contains(m.groups, addr) {
			m.groups = append(m.groups, addr)
		}
		m.rules = append(m.rules, rule{prefix, slices.Index(m.groups, addr)})
	}
	slices.SortStableFunc(m.rules, func(a, b rule) int { return cmp.Compare(len(b.prefix), len(a.prefix)) })
	return m, nil
}

// Digest is equal for peers that agree on where each topic travels.
func (m *Mapping) Digest(groupPort uint16) string {
	text := fmt.Appendln(nil, groupPort)
	for _, r := range m.rules {
		text = fmt.Appendln(text, r.prefix, m.groups[r.group])
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

func (m *Mapping) group(topic string) int {
	for _, r := range m.rules {
		if rest, ok := strings.CutPrefix(topic, r.prefix); ok && (rest == "" || rest[0] == '.') {
			return r.group
		}
	}
	hash := uint32(2166136261) // FNV-1a, spelled out so that a send does not allocate
	for i := 0; i < len(topic) && topic[i] != '.'; i++ {
		hash = (hash ^ uint32(topic[i])) * 16777619
	}
	return int((hash ^ hash>>16) % poolSize)
}

// GroupsOf returns every group on which a topic that matches pattern may travel.
func (m *Mapping) GroupsOf(pattern string) []int {
	var groups []int
	if wildcard := strings.IndexAny(pattern, "*>"); wildcard == 0 {
		for group := range poolSize {
			groups = append(groups, group)
		}
	} else {
		groups = append(groups, m.group(pattern)) // no rule holds a wildcard, so only its literal start counts
	}
	for _, r := range m.rules {
		if reachesInto(pattern, r.prefix) {
			groups = append(groups, r.group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// reachesInto reports whether pattern, by way of a wildcard, matches some topic under prefix.
func reachesInto(pattern, prefix string) bool {
	wild := false
	for prefix != "" {
		var want, have string
		want, pattern, _ = strings.Cut(pattern, ".")
		have, prefix, _ = strings.Cut(prefix, ".")
		switch want {
		case ">":
			return true
		case "*":
			wild = true
		case have:
		default:
			return false
		}
	}
	return wild
}
