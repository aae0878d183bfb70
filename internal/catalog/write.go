package catalog

import (
	"context"
	"fmt"

	"example.com/hubless/api"
)

// The methods of this file take the lock themselves. They return once the change
// is stored here and on every reachable peer.

// Subscribe makes the subscription that e describes, or keeps it if it has these
// terms already. Other terms replace it, and its messages, unless it has a consumer.
func (c *Catalog) Subscribe(ctx context.Context, e Entry) (*Subscription, error) {
	return c.write(ctx, e.Key, func(old *Subscription) (*Entry, error) {
		if old.live() && old.Terms == e.Terms {
			return nil, nil
		}
		return &e, c.unused(old)
	})
}

// Unsubscribe removes a subscription that has no consumer, and its messages.
func (c *Catalog) Unsubscribe(ctx context.Context, key, name string) error {
	_, err := c.write(ctx, key, func(old *Subscription) (*Entry, error) {
		if !old.live() {
			return nil, fmt.Errorf("%w: there is no durable subscription %q: check the name, and the peer's directory", api.ErrNotFound, name)
		}
		return &Entry{Key: key, Deleted: true}, c.unused(old)
	})
	return err
}

func (c *Catalog) unused(s *Subscription) error {
	if s.live() && c.Directory.Attended(s.Queue) {
		return fmt.Errorf("%w: %q has a consumer, on %s with the selector %q: close that first", api.ErrInUse, s.Name, s.Topic, s.Selector)
	}
	return nil
}

// Declare sets a destination's policy. It refuses to change one unless replace is set.
func (c *Catalog) Declare(ctx context.Context, p Policy, replace bool) error {
	key := policyKey(p.Destination)
	_, err := c.write(ctx, key, func(old *Subscription) (*Entry, error) {
		switch {
		case old != nil && old.Policy == p:
			return nil, nil
		case old != nil && !replace:
			return nil, fmt.Errorf("%w: %q is already declared with other settings: look them up, or redeclare it", api.ErrConflict, p.Destination)
		}
		return &Entry{Key: key, Policy: p}, nil
	})
	return err
}

// write replaces an entry with what change returns, unless that is nil.
func (c *Catalog) write(ctx context.Context, key string, change func(old *Subscription) (*Entry, error)) (*Subscription, error) {
	c.Store.Lock()
	s := c.entries[key]
	e, err := change(s)
	if e != nil && err == nil {
		if e.Version = 1; s != nil {
			e.Version = s.Version + 1
		}
		if s, err = c.merge(*e, c.Store.Now()); err == nil {
			s.pending = true
		}
	}
	c.Store.Unlock()
	if err != nil {
		return nil, err
	}
	err = c.spread(ctx, key) // even if unchanged: an earlier try may have been cut short
	c.Store.Lock()
	defer c.Store.Unlock()
	s.pending = false
	return s, err
}

// SetFull says whether this peer has all that it may of its own subscription. It
// needs the lock, and spreads the news in the background.
func (c *Catalog) SetFull(s *Subscription, full bool) {
	e := s.Entry
	e.Full, e.Revision = full, e.Revision+1
	if _, err := c.merge(e, s.Since); err == nil {
		c.Go(func() { _ = c.spread(c.Life, e.Key) })
	}
}
