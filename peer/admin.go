package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/intake"
	"example.com/hubless/internal/queue"
	"example.com/hubless/internal/wire"
	"example.com/hubless/selector"
)

// The string properties that a message gains in a dead-letter or expiry queue: the
// destination that it was sent to, and why it is here.
const (
	OriginProperty = queue.OriginProperty
	ReasonProperty = queue.ReasonProperty
)

// A Declaration gives a destination other settings than the defaults, which zero
// fields stand for. No destination needs one. A topic's applies to the durable
// subscriptions made with just that name or pattern.
type Declaration struct {
	Destination api.Destination
	// Home names a peer with a directory, to which messages go at once. A queue then
	// has one order, and sender and consumer need never be on together.
	Home string
	// Quota is how many bytes may wait on each peer that holds some. The default is
	// 16 GiB, or half the room of the peer's store if that is less.
	Quota int64
	// MaxAttempts is how often a message is delivered before it goes to DeadLetters.
	// The defaults are 10 and queue:dead-letters.
	MaxAttempts int
	DeadLetters api.Destination
	// The first retry is at once. The next comes after BackOff, which doubles up to
	// MaxBackOff. The defaults are a second and a minute.
	BackOff, MaxBackOff time.Duration
	// Expired is a queue for messages that expire. By default they are dropped.
	Expired api.Destination
}

// Declare stores a declaration on every peer. Declaring the same again does nothing;
// declaring otherwise fails with [api.ErrConflict]. A home must be live when it is first named.
func (p *Peer) Declare(ctx context.Context, d Declaration) error { return p.declare(ctx, d, false) }

// Redeclare is Declare, but replaces any earlier declaration. No message is lost by it.
func (p *Peer) Redeclare(ctx context.Context, d Declaration) error { return p.declare(ctx, d, true) }

func (p *Peer) declare(ctx context.Context, d Declaration, replace bool) (err error) {
	if err := d.Destination.Validate(); err != nil {
		return err
	}
	if d.Quota < 0 || d.MaxAttempts < 0 || d.BackOff < 0 || d.MaxBackOff < 0 || max(d.BackOff, d.MaxBackOff) > wire.MaxLifetime {
		return invalid("the numbers in the declaration of %q cannot be negative, nor a back-off over 100 years", d.Destination)
	}
	if d.Home != "" && d.Destination.IsPattern() {
		return invalid("%q is a pattern, and only one topic can have a home: name it in full", d.Destination)
	}
	for _, to := range []api.Destination{d.DeadLetters, d.Expired} {
		if !to.IsZero() && (!to.IsQueue() || to.Validate() != nil || to == d.Destination) {
			return invalid("dead and expired messages of %q must go to another, valid queue, not to %q", d.Destination, to)
		}
	}
	if !slices.ContainsFunc(p.env.Directory.Peers(), (*wire.Card).Stored) {
		return fmt.Errorf("%w: no live peer has a directory to remember the declaration in: give this one a directory", api.ErrUnattended)
	}
	policy := catalog.Policy{
		Destination: d.Destination, HomeName: d.Home, Quota: d.Quota, MaxAttempts: d.MaxAttempts,
		BackOff: d.BackOff, MaxBackOff: d.MaxBackOff, DeadLetters: d.DeadLetters, Expired: d.Expired,
	}
	if d.Home != "" {
		if policy.Home, err = p.findHome(d, replace); err != nil {
			return err
		}
	}
	return p.explain(p.catalog.Declare(ctx, policy, replace))
}

func (p *Peer) findHome(d Declaration, replace bool) (home wire.ID, err error) {
	for _, card := range p.env.Directory.Peers() {
		if card.Name != d.Home || !card.Stored() {
			continue
		}
		if home != (wire.ID{}) && home != card.ID {
			return home, fmt.Errorf("%w: several peers are named %q: give the home a name of its own", api.ErrConflict, d.Home)
		}
		home = card.ID
	}
	p.env.Store.Lock()
	defer p.env.Store.Unlock()
	if old, _ := p.catalog.Declared(d.Destination); old.HomeName == d.Home && (home == wire.ID{} || !replace) {
		return old.Home, nil
	}
	if home == (wire.ID{}) {
		err = fmt.Errorf("%w: no live peer with a directory is named %q: start the home first", api.ErrNotFound, d.Home)
	}
	return home, err
}

// Lookup returns a destination's declaration, if it has one.
func (p *Peer) Lookup(destination api.Destination) (Declaration, bool) {
	p.env.Store.Lock()
	defer p.env.Store.Unlock()
	policy, declared := p.catalog.Declared(destination)
	return declaration(policy), declared
}

// Declarations lists the cluster's declarations, by name.
func (p *Peer) Declarations() (all []Declaration) {
	p.env.Store.Lock()
	defer p.env.Store.Unlock()
	for _, policy := range p.catalog.Policies() {
		all = append(all, declaration(policy))
	}
	slices.SortFunc(all, func(a, b Declaration) int { return cmp.Compare(a.Destination.String(), b.Destination.String()) })
	return all
}

func declaration(p catalog.Policy) Declaration {
	return Declaration{
		Destination: p.Destination, Home: p.HomeName, Quota: p.Quota, MaxAttempts: p.MaxAttempts,
		BackOff: p.BackOff, MaxBackOff: p.MaxBackOff, DeadLetters: p.DeadLetters, Expired: p.Expired,
	}
}

// A Backlog is what waits on one peer for a queue or a subscription.
type Backlog struct {
	Destination api.Destination
	// Subscription is empty for a queue. Subscriber is the peer that a durable one
	// belongs to, unless it is shared.
	Subscription, Subscriber string
	Messages, Bytes          int64
}

// Backlog lists what waits on this peer, the largest first. After Close, that is what stayed behind.
func (p *Peer) Backlog() (all []Backlog) {
	p.env.Store.Lock()
	defer p.env.Store.Unlock()
	for _, holding := range append(p.queues.Holdings(), p.durables.Holdings()...) {
		all = append(all, Backlog(holding))
	}
	slices.SortFunc(all, func(a, b Backlog) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return all
}

// Browse yields the unacknowledged messages of a queue on all live peers, without
// consuming them, in about the order of delivery. The selector may be empty. An error
// ends the sequence.
func (p *Peer) Browse(ctx context.Context, from api.Destination, condition string) iter.Seq2[api.Message, error] {
	return func(yield func(api.Message, error) bool) {
		_, err := selector.Compile(condition)
		if err = cmp.Or(p.checkQueue(from), err); err == nil {
			browser := p.intake.Browse(intake.Options{Queue: from.String(), Selector: condition, Prefetch: DefaultPrefetch})
			defer browser.Close(p.closing)
			for err == nil {
				var m api.Message
				if _, err = browser.Receive(ctx, intake.Forever, &m); err == nil && !yield(m, nil) {
					return
				}
			}
			if errors.Is(err, api.ErrClosed) {
				err = p.checkQueue(from)
			}
		}
		if err != nil {
			yield(api.Message{}, err)
		}
	}
}

// Purge removes the messages of a queue on all live peers, except those that a consumer
// has fetched, and returns how many it removed.
func (p *Peer) Purge(ctx context.Context, of api.Destination) (int, error) {
	if err := p.checkQueue(of); err != nil {
		return 0, err
	}
	return p.intake.Purge(ctx, of.String())
}

func (p *Peer) checkQueue(d api.Destination) error {
	if err := d.Validate(); err != nil {
		return err
	} else if !d.IsQueue() {
		return fmt.Errorf("%w: %q is a topic, and only a queue can be browsed or purged: write queue:%s", api.ErrInvalidDestination, d, d.Name())
	} else if p.env.Life.Err() != nil {
		return p.explain(api.ErrClosed)
	}
	return nil
}
