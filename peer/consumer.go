package peer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/intake"
	"example.com/hubless/internal/topic"
)

// A Consumer receives the messages of one subscription or queue: the highest priority
// first, and otherwise each sender's in order. If several goroutines receive, each
// message goes to one of them.
type Consumer struct {
	session *Session
	// One of these is set. Messages of a queue, or of a durable or shared
	// subscription, are leased from the peers that hold them.
	plain  *topic.Subscription
	leased *intake.Consumer

	again []api.Message // of a plain subscription, recovered; under the session's lock
}

// Receive waits for the next message.
//
// Where messages may be missing, it returns an [*api.GapError] in their place,
// and the next call goes on. After the consumer or its peer has closed, and
// nothing is left, it returns [api.ErrClosed].
func (c *Consumer) Receive(ctx context.Context) (m api.Message, err error) {
	if err = ctx.Err(); err == nil {
		err = c.receive(ctx, topic.Forever, &m)
	}
	return m, err
}

// ReceiveWithin is Receive, but returns [api.ErrNoMessage] if no message comes
// within d. If d is zero or less, it does not wait, except up to a second for a peer
// that holds messages to say whether it has one.
func (c *Consumer) ReceiveWithin(d time.Duration) (m api.Message, err error) {
	err = c.receive(context.Background(), max(d, 0), &m)
	return m, err
}

func (c *Consumer) receive(ctx context.Context, patience time.Duration, m *api.Message) (err error) {
	switch s := c.session; {
	case s.mode.manual():
		err = s.deliver(ctx, c, patience, m)
	case c.plain != nil:
		err = c.plain.Receive(ctx, patience, m)
	default:
		err = c.leased.Next(ctx, patience, m, s.mode == AutoAck)
	}
	if err != nil {
		return c.session.peer.explain(err)
	}
	return nil
}

// Listen calls handle with each message in turn, on the caller's goroutine. It
// returns nil once the consumer or its peer has closed, or else the error of ctx or of
// the peer. Gaps go to [Config.OnError]. Receiving from the same consumer meanwhile is
// safe, but keeps no order.
func (c *Consumer) Listen(ctx context.Context, handle func(api.Message)) error {
	p, mode := c.session.peer, c.session.mode
	defer p.consumers.listen(c)()
	switch {
	case mode.manual():
		return c.repeat(ctx, func(m *api.Message) (err error) {
			if err = c.receive(ctx, topic.Forever, m); err == nil {
				handle(*m)
			}
			return err
		})
	case c.plain != nil:
		return c.ended(c.plain.Listen(ctx, handle, p.trouble.add))
	}
	return c.work(ctx, func(_ context.Context, m api.Message) error {
		handle(m)
		return nil
	})
}

// Serve is Listen with a pool of workers, whatever the session's mode. When handle
// returns nil, its message is acknowledged. When it returns an error, the message comes
// again, with back-off, until it goes to the dead-letter queue. A plain topic
// subscription has neither: it tries ten times at once, and then tells [Config.OnError].
func (c *Consumer) Serve(ctx context.Context, workers int, handle func(context.Context, api.Message) error) error {
	if workers < 1 {
		return invalid("Serve needs at least one worker, not %d", workers)
	}
	defer c.session.peer.consumers.listen(c)()
	errs := make([]error, workers)
	var pool sync.WaitGroup
	for i := range workers {
		pool.Go(func() { errs[i] = c.work(ctx, handle) })
	}
	pool.Wait()
	return errs[0]
}

func (c *Consumer) work(ctx context.Context, handle func(context.Context, api.Message) error) error {
	p := c.session.peer
	return c.repeat(ctx, func(m *api.Message) error {
		if c.plain != nil {
			err := c.plain.Receive(ctx, topic.Forever, m)
			if err == nil {
				c.insist(ctx, *m, handle)
			}
			return err
		}
		lease, err := c.leased.Receive(ctx, intake.Forever, m)
		if err != nil {
			return err
		}
		if err := handle(ctx, *m); err != nil {
			p.intake.Fail(ctx, []intake.Lease{lease}, err.Error(), false)
		} else {
			c.leased.Done(lease, c.session.mode != DupsOK)
		}
		return nil
	})
}

func (c *Consumer) insist(ctx context.Context, m api.Message, handle func(context.Context, api.Message) error) {
	const attempts = 10
	for ; ; m.Redelivered, m.DeliveryCount = true, m.DeliveryCount+1 {
		err := handle(ctx, m.Clone())
		if err == nil {
			return
		}
		if m.DeliveryCount >= attempts || ctx.Err() != nil {
			c.session.peer.trouble.add(fmt.Errorf("gave up on message %v of %q after %d attempts: %w", m.ID, m.Destination, m.DeliveryCount, err))
			return
		}
	}
}

// repeat runs step until it fails, and passes gaps to the application's callback.
func (c *Consumer) repeat(ctx context.Context, step func(*api.Message) error) error {
	var m api.Message
	for ctx.Err() == nil {
		if err := step(&m); errors.Is(err, api.ErrGap) {
			c.session.peer.trouble.add(err)
		} else if err != nil {
			return c.ended(err)
		}
	}
	return ctx.Err()
}

func (c *Consumer) ended(err error) error {
	if errors.Is(err, api.ErrClosed) {
		return c.session.peer.Err()
	}
	return err
}

func (c *Consumer) taken() uint64 {
	if c.plain != nil {
		return c.plain.Taken()
	}
	return c.leased.Taken()
}

// Close ends the consumer, and a subscription that is not durable. It acknowledges the
// last message if the session does so by itself; otherwise the session still can.
// Prefetched messages go to other consumers, and what a plain topic subscription has
// buffered is discarded.
func (c *Consumer) Close() error {
	p := c.session.peer
	p.consumers.remove(c)
	if c.plain != nil {
		c.plain.Close()
		c.session.forget(c)
		return nil
	}
	c.leased.Close(p.closing)
	_ = p.registry.Sync(p.closing) // so that others may now change or remove its subscription
	return nil
}
