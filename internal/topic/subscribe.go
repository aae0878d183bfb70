package topic

import (
	"context"
	"fmt"
	"net/netip"

	"example.com/hubless/api"
	"example.com/hubless/internal/registry"
	"example.com/hubless/internal/wire"
)

// MaxSubscriptions is how many subscriptions one peer may have at once.
const MaxSubscriptions = 250_000

// A group is a multicast group that this peer has joined. Its subscriptions
// change under both Engine.subscribing and inlets.mu.
type group struct {
	addr          netip.Addr
	ticket        uint64
	record        uint64
	subscriptions map[*Subscription]struct{}
}

// Subscribe returns once every reachable peer sends what matches a valid pattern.
func (e *Engine) Subscribe(ctx context.Context, pattern api.Destination, options Options) (*Subscription, error) {
	s := newSubscription(e, pattern, options)
	err := e.attach(s)
	if err == nil {
		err = e.Registry.Sync(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (e *Engine) attach(s *Subscription) error {
	e.subscribing.Lock()
	defer e.subscribing.Unlock()
	if e.draining {
		return api.ErrClosed
	}
	if e.subscriptions >= MaxSubscriptions {
		return fmt.Errorf("%w: a peer has at most %d subscriptions: close some, or use wildcards", api.ErrLimit, MaxSubscriptions)
	}
	for _, index := range e.Mapping.GroupsOf(s.pattern.Name()) {
		if err := e.join(index, s); err != nil {
			return err
		}
	}
	e.subscriptions++
	e.routes.change(func() { e.routes.local.Add(s.pattern.Name(), s) })
	s.record = e.Registry.Publish(wire.Record{Topic: s.pattern.Name(), Durable: s.tap != nil})
	return nil
}

func (e *Engine) join(index int, s *Subscription) error {
	g := e.inlets.joined[index]
	if g == nil {
		g = &group{addr: e.Mapping.groups[index], ticket: registry.Ticket(), subscriptions: map[*Subscription]struct{}{}}
		if err := e.Port.Join(g.addr); err != nil {
			return err
		}
	}
	e.inlets.mu.Lock()
	e.inlets.joined[index], g.subscriptions[s] = g, struct{}{}
	e.inlets.mu.Unlock()
	s.groups = append(s.groups, index)
	if g.record == 0 {
		g.record = e.Registry.Publish(wire.Record{Group: index, Ticket: g.ticket})
	}
	return nil
}

// detach stops a subscription's supply. It needs e.subscribing.
func (e *Engine) detach(s *Subscription) {
	if s.record != 0 {
		e.subscriptions--
		e.Registry.Withdraw(s.record)
		e.routes.change(func() { e.routes.local.Remove(s.pattern.Name(), s) })
	}
	for _, index := range s.groups {
		e.leave(index, s)
	}
	s.record, s.groups = 0, nil
	s.end()
}

func (e *Engine) leave(index int, s *Subscription) {
	in := &e.inlets
	g := in.joined[index]
	in.mu.Lock()
	if delete(g.subscriptions, s); len(g.subscriptions) == 0 {
		delete(in.joined, index)
		in.drop(func(id streamID) bool { return id.stream.Group() == index })
	}
	in.mu.Unlock()
	if len(g.subscriptions) == 0 {
		e.Registry.Withdraw(g.record)
		_ = e.Port.Leave(g.addr) // at worst its datagrams still arrive, and are dropped
	}
}

// Unsubscribe ends the supply of every subscription, and refuses new ones. What
// they have buffered can still be received.
func (e *Engine) Unsubscribe() {
	e.subscribing.Lock()
	defer e.subscribing.Unlock()
	e.draining = true
	for _, g := range e.inlets.joined {
		for s := range g.subscriptions {
			e.detach(s)
		}
	}
}

// Close ends the subscription, and discards what it has buffered.
func (s *Subscription) Close() {
	s.engine.subscribing.Lock()
	s.engine.detach(s)
	s.engine.subscribing.Unlock()
	s.discard()
}
