package topic

import (
	"slices"
	"sync"
	"sync/atomic"

	"example.com/hubless/internal/pattern"
	"example.com/hubless/internal/wire"
)

// An interest is one subscription on another peer.
type interest struct {
	peer   wire.Epoch
	record uint64
}

// A routeTable holds who subscribes to what, here and elsewhere.
type routeTable struct {
	version atomic.Uint64 // rises with each change

	mu     sync.RWMutex
	local  pattern.Trie[*Subscription]
	remote pattern.Trie[interest]
}

func (t *routeTable) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
	t.version.Add(1)
}

// A route is where one topic's messages go.
type route struct {
	topic string
	local []*Subscription
	// audience is zero if no other peer wants the topic, and almost surely
	// differs between topics that different remote subscriptions want.
	audience uint64
}

// maxRoutes bounds each cache. A topic beyond it costs a walk of the tries.
const maxRoutes = 1 << 16

// A routeCache remembers routes until the table changes. It has one user at a time.
type routeCache struct {
	table    *routeTable
	outbound bool // for this peer's own messages
	version  uint64
	last     *route
	routes   map[string]*route
}

// lookup is generic so that received bytes need not become a string first.
func lookup[T string | []byte](c *routeCache, topic T) *route {
	if version := c.table.version.Load(); version != c.version || len(c.routes) >= maxRoutes {
		c.version, c.last, c.routes = version, nil, nil
	}
	if c.last == nil || c.last.topic != string(topic) {
		if c.last = c.routes[string(topic)]; c.last == nil {
			c.last = c.find(string(topic))
		}
	}
	return c.last
}

func (c *routeCache) find(topic string) *route {
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	r := &route{topic: topic, local: c.table.local.Match(topic, nil)}
	r.local = throughTaps(r.local)
	if c.outbound {
		r.local = slices.DeleteFunc(r.local, func(s *Subscription) bool { return s.options.NoLocal })
		var few [8]interest
		for _, i := range c.table.remote.Match(topic, few[:0]) {
			r.audience += i.hash()>>24 | 1<<40
		}
	}
	if c.routes == nil {
		c.routes = map[string]*route{}
	}
	c.routes[topic] = r
	return r
}

func (i interest) hash() uint64 {
	hash := i.record
	for _, b := range i.peer {
		hash = (hash ^ uint64(b)) * 0x9e3779b97f4a7c15
	}
	return hash
}
