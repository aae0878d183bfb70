// Package catalog holds what the whole cluster must remember: durable
// subscriptions and declared destinations.
//
// Every peer has all entries, and stores them if it has a directory, so a new
// sender learns from any of them of a subscriber that is switched off. Any peer
// may write an entry, and all merge by the same order, so they converge.
//
// The store's lock guards a Catalog. Methods need it unless they say otherwise.
package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/pattern"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
	"example.com/hubless/selector"
)

// MaxEntries bounds the catalog, removed subscriptions included.
const MaxEntries = 100_000

// The defaults of a Policy.
const (
	defaultQuota       = 16 << 30
	defaultMaxAttempts = 10
	defaultBackOff     = time.Second
	defaultMaxBackOff  = time.Minute
	defaultDeadLetters = "dead-letters"
)

// A Catalog is one peer's copy.
type Catalog struct {
	*Env
	// OnChange hears, under the lock, that a subscription came, went or changed.
	// Either may be nil. OnPolicy hears that a declaration did.
	OnChange func(before, after *Subscription)
	OnPolicy func()

	subscriptions atomic.Int64
	entries       map[string]*Subscription
	digest        uint64
	terms         map[wire.ID]uint64 // a digest of each owner's subscriptions
	allTerms      uint64
	index         pattern.Trie[*Subscription]
	feeds         []*Subscription
	feedVersion   uint64
	matches       map[string][]*Subscription
	synced        map[wire.Epoch]bool
}

// Load reads the stored entries.
func Load(env *Env) (*Catalog, error) {
	c := &Catalog{Env: env, entries: map[string]*Subscription{}, terms: map[wire.ID]uint64{}, synced: map[wire.Epoch]bool{}}
	return c, env.Store.Scan(localstore.Catalog, func(key, value []byte) error {
		var stored Subscription
		err := json.Unmarshal(value, &stored)
		var s *Subscription
		if err == nil {
			s, err = newSubscription(stored.Entry, stored.Since)
		}
		if err != nil {
			return fmt.Errorf("%w: the catalog entry %q: %w", api.ErrDamaged, key, err)
		}
		c.enter(s)
		return nil
	})
}

// merge takes an entry if it is later than ours.
func (c *Catalog) merge(e Entry, since time.Duration) (*Subscription, error) {
	s, err := newSubscription(e, since)
	if err != nil {
		return nil, err
	}
	old := c.entries[e.Key]
	if old == nil && len(c.entries) >= MaxEntries {
		return nil, fmt.Errorf("%w: the cluster has had %d durable subscriptions and declarations: reuse their names", api.ErrLimit, MaxEntries)
	}
	if old != nil && old.Version == s.Version {
		if !old.Deleted && !s.Deleted && (old.Terms != s.Terms || old.Policy != s.Policy) {
			c.Trouble(fmt.Errorf("%w: %q was set in two ways by peers that could not reach each other, and one now holds everywhere: "+
				"no message is lost; check it, and set it again", api.ErrConflict, e.Key))
		}
		s.Since = min(s.Since, old.Since)
	}
	if old != nil && s.compare(old) <= 0 {
		return old, nil
	}
	value, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	c.Store.Set(localstore.Catalog, []byte(s.Key), value)
	c.enter(s)
	if !s.Destination.IsZero() {
		c.OnPolicy()
	} else {
		c.OnChange(liveOrNil(old), liveOrNil(s))
	}
	return s, nil
}

func liveOrNil(s *Subscription) *Subscription {
	if s.live() {
		return s
	}
	return nil
}

func (c *Catalog) enter(s *Subscription) {
	if old := c.entries[s.Key]; old != nil {
		if c.digest ^= old.hash; old.live() {
			c.index.Remove(old.Topic, old)
			c.count(old, -1)
		}
	}
	if c.entries[s.Key], c.digest = s, c.digest^s.hash; s.live() {
		c.index.Add(s.Topic, s)
		c.count(s, 1)
	}
	c.matches = nil
}

func (c *Catalog) count(s *Subscription, change int64) {
	c.subscriptions.Add(change)
	c.terms[s.Owner] ^= s.ID
	c.allTerms ^= s.ID
}

// Any reports whether there is any durable or shared subscription. It needs no lock.
func (c *Catalog) Any() bool { return c.subscriptions.Load() > 0 || c.Directory.AnyFeeds() }

// DigestOf is equal on peers that know the same subscriptions of one owner.
func (c *Catalog) DigestOf(owner wire.ID) uint64 { return c.terms[owner] }

// DigestOfAll is equal on peers that know the same subscriptions.
func (c *Catalog) DigestOfAll() uint64 { return c.allTerms }

// Matching returns the subscriptions and feeds whose patterns match a topic.
func (c *Catalog) Matching(topic string) []*Subscription {
	if version := c.Directory.FeedVersion(); version != c.feedVersion {
		c.feedVersion = version
		c.refreshFeeds()
	}
	found, ok := c.matches[topic]
	if !ok {
		if c.matches == nil || len(c.matches) >= 1<<16 {
			c.matches = map[string][]*Subscription{}
		}
		found = c.index.Match(topic, nil)
		c.matches[topic] = found
	}
	return found
}

func (c *Catalog) refreshFeeds() {
	for _, s := range c.feeds {
		c.index.Remove(s.Topic, s)
	}
	c.feeds, c.matches = nil, nil
	for _, role := range c.Directory.Feeds() {
		if filter, err := selector.Compile(role.Selector); err == nil { // its consumer has checked it
			s := &Subscription{Entry: Entry{Terms: Terms{Topic: role.Feed}}, Queue: role.Consumes, Filter: filter}
			c.feeds = append(c.feeds, s)
			c.index.Add(s.Topic, s)
		}
	}
}

// Get returns the live subscription with a key, or nil.
func (c *Catalog) Get(key string) *Subscription { return liveOrNil(c.entries[key]) }

// Subscriptions yields the live subscriptions.
func (c *Catalog) Subscriptions() iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
		for _, s := range c.entries {
			if s.live() && !yield(s) {
				return
			}
		}
	}
}

// Of returns the durable subscription that a queue belongs to, or nil, and whether
// that has been removed or replaced.
func (c *Catalog) Of(queue string) (s *Subscription, ended bool) {
	key, version, ok := splitQueue(queue)
	if s = c.entries[key]; !ok || s == nil || s.Version < version {
		return nil, false
	}
	if s.Version > version || s.Deleted {
		return nil, true
	}
	return s, false
}

// Declared returns a destination's policy as it was declared.
func (c *Catalog) Declared(d api.Destination) (Policy, bool) {
	if s := c.entries[policyKey(d)]; s != nil {
		return s.Policy, true
	}
	return Policy{}, false
}

// Policies lists the declarations.
func (c *Catalog) Policies() (policies []Policy) {
	for _, s := range c.entries {
		if !s.Destination.IsZero() {
			policies = append(policies, s.Policy)
		}
	}
	return policies
}

// PolicyFor returns a destination's policy with the defaults filled in.
func (c *Catalog) PolicyFor(d api.Destination) Policy {
	p, _ := c.Declared(d)
	p.Destination = d
	// By default one destination cannot take the room of all the others.
	p.Quota = cmp.Or(p.Quota, min(defaultQuota, c.Store.Space()/2))
	p.MaxAttempts = cmp.Or(p.MaxAttempts, defaultMaxAttempts)
	p.BackOff = cmp.Or(p.BackOff, defaultBackOff)
	p.MaxBackOff = cmp.Or(p.MaxBackOff, max(defaultMaxBackOff, p.BackOff))
	p.DeadLetters = cmp.Or(p.DeadLetters, api.Queue(defaultDeadLetters))
	return p
}
