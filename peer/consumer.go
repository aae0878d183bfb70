package peer

import (
	"context"
	"errors"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/topic"
)

// The sizes of a consumer's buffer, in bytes; see [Buffer].
const (
	DefaultBuffer = 8 << 20
	MinBuffer     = 64 << 10
)

// A SubscribeOption changes one setting of a subscription.
type SubscribeOption func(*subscribeSettings)

type subscribeSettings struct{ topic.Options }

// NoLocal leaves out the messages that this peer sends.
func NoLocal() SubscribeOption { return func(s *subscribeSettings) { s.NoLocal = true } }

// Buffer sets how many bytes may wait for the consumer before senders are held
// back. Memory is taken only as needed, and a larger message still passes.
func Buffer(bytes int) SubscribeOption { return func(s *subscribeSettings) { s.Buffer = bytes } }

// A Consumer receives the messages of one subscription: the highest priority
// first, and otherwise each sender's in order. If several goroutines receive,
// each message goes to one of them.
type Consumer struct {
	peer         *Peer
	subscription *topic.Subscription
}

// Subscribe starts receiving from a destination. In a topic's name, * stands for
// one segment and > for all the rest.
//
// Once it returns, whatever a reachable peer sends afterwards arrives. The
// context bounds only the subscribing.
func (p *Peer) Subscribe(ctx context.Context, from api.Destination, options ...SubscribeOption) (*Consumer, error) {
	settings := subscribeSettings{topic.Options{Buffer: DefaultBuffer}}
	for _, option := range options {
		option(&settings)
	}
	if err := checkDestination(from); err != nil {
		return nil, err
	}
	if settings.Buffer < MinBuffer {
		return nil, invalid("a buffer of %d bytes is too small: give at least %d", settings.Buffer, MinBuffer)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	subscription, err := p.topics.Subscribe(ctx, from, settings.Options)
	if err != nil {
		return nil, err
	}
	return &Consumer{peer: p, subscription: subscription}, nil
}

// Receive waits for the next message.
//
// Where messages may be missing, it returns an [*api.GapError] in their place,
// and the next call goes on. After the consumer or its peer has closed, and
// nothing is left, it returns [api.ErrClosed].
func (c *Consumer) Receive(ctx context.Context) (m api.Message, err error) {
	if err = ctx.Err(); err == nil {
		err = c.subscription.Receive(ctx, topic.Forever, &m)
	}
	return m, err
}

// ReceiveWithin is Receive, but returns [api.ErrNoMessage] if no message comes
// within d. If d is zero or less, it does not wait.
func (c *Consumer) ReceiveWithin(d time.Duration) (m api.Message, err error) {
	err = c.subscription.Receive(context.Background(), max(d, 0), &m)
	return m, err
}

// Listen calls handle with each message in turn, on the caller's goroutine. It
// returns nil once the consumer or its peer has closed, or the error of ctx. Gaps
// go to [Config.OnError]. Receiving from the same consumer meanwhile is safe, but
// keeps no order.
func (c *Consumer) Listen(ctx context.Context, handle func(api.Message)) error {
	defer c.peer.listeners.add(c.subscription)()
	if err := c.subscription.Listen(ctx, handle, c.peer.trouble.add); !errors.Is(err, api.ErrClosed) {
		return err
	}
	return nil
}

// Close ends the subscription, and discards what has not been received.
func (c *Consumer) Close() error {
	c.subscription.Close()
	return nil
}
