package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/intake"
	"example.com/hubless/internal/topic"
	"example.com/hubless/internal/wire"
	"example.com/hubless/selector"
)

// The sizes of a consumer's buffer, in bytes; see [Buffer].
const (
	DefaultBuffer = 8 << 20
	MinBuffer     = 64 << 10
)

// DefaultPrefetch is the default of [Prefetch].
const DefaultPrefetch = 4096

// A SubscribeOption changes one setting of a subscription.
type SubscribeOption func(*subscribeSettings)

type subscribeSettings struct {
	catalog.Terms
	buffer, prefetch int
	names            []string
	durable, shared  bool
}

// NoLocal leaves out the messages that this peer sends. It is not for queues or shared subscriptions.
func NoLocal() SubscribeOption { return func(s *subscribeSettings) { s.NoLocal = true } }

// Selector takes only the messages that match a condition, in the language of
// package selector. In a queue, the others stay for other consumers.
func Selector(condition string) SubscribeOption {
	return func(s *subscribeSettings) { s.Selector = condition }
}

// Durable makes the subscription outlast its consumer and restarts, until
// [Peer.Unsubscribe]. It needs [Config.Dir], and its name is this peer's own. It has one
// consumer at a time. Subscribing with another topic or selector replaces it, and
// discards what was waiting.
func Durable(name string) SubscribeOption { return named(name, true, false) }

// Shared gives each message to just one of the consumers, on any peers, that use the
// name. The subscription lasts while one of them is open.
func Shared(name string) SubscribeOption { return named(name, false, true) }

// SharedDurable is [Shared], but lasts until [Peer.Unsubscribe]. Some live peer
// must have a directory to remember it in.
func SharedDurable(name string) SubscribeOption { return named(name, true, true) }

func named(name string, durable, shared bool) SubscribeOption {
	return func(s *subscribeSettings) { s.names, s.durable, s.shared = append(s.names, name), durable, shared }
}

// Buffer sets how many bytes may wait for the consumer of a plain topic subscription
// before senders are held back. Memory is taken only as needed, and a larger message
// still passes.
func Buffer(bytes int) SubscribeOption { return func(s *subscribeSettings) { s.buffer = bytes } }

// Prefetch bounds how many messages of a queue, or of a durable or shared subscription,
// are fetched ahead, but each peer that holds some may send one. Within that, a consumer
// fetches what it takes in about a fifth of a second.
func Prefetch(messages int) SubscribeOption {
	return func(s *subscribeSettings) { s.prefetch = messages }
}

// Subscribe starts receiving from a topic or a queue, with [AutoAck]. In a topic's
// name, * stands for one segment and > for all the rest.
//
// Once it returns, whatever a reachable peer sends afterwards arrives. The
// context bounds only the subscribing.
func (p *Peer) Subscribe(ctx context.Context, from api.Destination, options ...SubscribeOption) (*Consumer, error) {
	return p.session.Subscribe(ctx, from, options...)
}

// Subscribe is [Peer.Subscribe], with the session's way of acknowledging.
func (s *Session) Subscribe(ctx context.Context, from api.Destination, options ...SubscribeOption) (*Consumer, error) {
	p := s.peer
	settings := subscribeSettings{Terms: catalog.Terms{Topic: from.Name()}, buffer: DefaultBuffer, prefetch: DefaultPrefetch}
	for _, option := range options {
		option(&settings)
	}
	filter, err := selector.Compile(settings.Selector)
	if settings.Selector = filter.String(); err != nil {
		return nil, err
	}
	if err := errors.Join(settings.check(from), s.check(), ctx.Err()); err != nil {
		return nil, err
	}

	c := &Consumer{session: s}
	if from.IsQueue() || settings.names != nil {
		c.leased, err = p.openLeased(ctx, from, &settings)
	} else {
		c.plain, err = p.topics.Subscribe(ctx, from, topic.Options{NoLocal: settings.NoLocal, Selector: filter, Buffer: settings.buffer})
	}
	if err != nil {
		return nil, p.explain(err)
	}
	if !p.consumers.add(c) {
		err = api.ErrClosed
	} else if err = s.check(); err == nil && c.leased != nil {
		err = p.registry.Sync(ctx)
	}
	if err != nil {
		return nil, errors.Join(p.explain(err), c.Close())
	}
	return c, nil
}

func (s *subscribeSettings) check(from api.Destination) error {
	switch err := from.Validate(); {
	case err != nil:
		return err
	case s.buffer < MinBuffer:
		return invalid("a buffer of %d bytes is too small: give at least %d", s.buffer, MinBuffer)
	case s.prefetch < 1:
		return invalid("a prefetch of %d is too small: give at least 1", s.prefetch)
	case len(s.names) > 1:
		return invalid("give only one of Durable, Shared and SharedDurable")
	case s.names != nil && from.IsQueue():
		return invalid("%q is a queue, which is durable and shared already: leave out the subscription's name", from)
	case s.names != nil && (s.names[0] == "" || !isName(s.names[0])):
		return invalid("the subscription name %.160q must be 1 to %d bytes of printable text", s.names[0], MaxNameLength)
	case s.NoLocal && (s.shared || from.IsQueue()):
		return invalid("NoLocal has no meaning where consumers share messages: leave it out")
	}
	return nil
}

// openLeased opens a consumer of a queue, or of the one behind a named subscription.
func (p *Peer) openLeased(ctx context.Context, from api.Destination, s *subscribeSettings) (*intake.Consumer, error) {
	options := intake.Options{Queue: from.String(), Destination: from, Prefetch: s.prefetch}
	if from.IsQueue() {
		options.Selector = s.Selector
	} else {
		select { // one at a time, so that a name's consumer is seen by the next
		case p.subscribing <- struct{}{}:
			defer func() { <-p.subscribing }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		var err error
		if s.durable {
			options.Queue, err = p.makeDurable(ctx, s)
		} else {
			options.Queue, options.Role = catalog.FeedQueue(s.names[0], s.Terms), wire.Role{Feed: s.Topic, Selector: s.Selector}
			err = p.checkFeed(options.Queue, s)
		}
		if err != nil {
			return nil, err
		}
	}
	options.Role.Consumes = options.Queue
	return p.intake.Open(options), nil
}

func (p *Peer) makeDurable(ctx context.Context, s *subscribeSettings) (queue string, err error) {
	name := s.names[0]
	entry := catalog.Entry{Key: catalog.SharedKey(name), Terms: s.Terms, Name: name}
	switch {
	case !s.shared && !p.stored:
		return "", invalid("the durable subscription %q needs a directory to keep its messages in: set one", name)
	case !s.shared:
		entry.Key, entry.Owner, entry.OwnerName = catalog.DurableKey(p.card.ID, name), p.card.ID, p.card.Name
	case !slices.ContainsFunc(p.env.Directory.Peers(), (*wire.Card).Stored):
		return "", fmt.Errorf("%w: no live peer has a directory to remember the subscription %q in: give this one a directory",
			api.ErrUnattended, name)
	}
	subscription, err := p.catalog.Subscribe(ctx, entry)
	if err != nil {
		return "", err
	}
	if !s.shared && p.env.Directory.Attended(subscription.Queue) {
		return "", fmt.Errorf("%w: %q has a consumer already: close that, or use SharedDurable", api.ErrInUse, name)
	}
	return subscription.Queue, nil
}

func (p *Peer) checkFeed(queue string, s *subscribeSettings) error {
	for _, feed := range p.env.Directory.Feeds() {
		if feed.Consumes != queue && catalog.FeedName(feed.Consumes) == s.names[0] {
			return fmt.Errorf("%w: %q has a consumer on %s with the selector %q: give the same, or another name",
				api.ErrInUse, s.names[0], feed.Feed, feed.Selector)
		}
	}
	return nil
}

// Unsubscribe removes this peer's durable subscription with a name, or else the shared
// durable one, and discards its messages. It must have no open consumer.
func (p *Peer) Unsubscribe(ctx context.Context, name string) error {
	err := p.catalog.Unsubscribe(ctx, catalog.DurableKey(p.card.ID, name), name)
	if errors.Is(err, api.ErrNotFound) {
		err = p.catalog.Unsubscribe(ctx, catalog.SharedKey(name), name)
	}
	return p.explain(err)
}
