package peer

import (
	"context"
	"errors"
	"fmt"

	"example.com/hubless/api"
	"example.com/hubless/internal/queue"
	"example.com/hubless/localstore"
)

// Send passes a message to a queue, or to every subscription that matches a topic,
// and returns the ID that it gave the message. The caller may reuse m and its body.
//
// A persistent message, which is the default with [Config.Dir], is on disk when Send
// returns. Any other is on its way, and [Peer.Flush] and [Peer.Close] wait for it to
// arrive. If Send fails, nobody gets the message, unless the error matches
// [api.ErrInDoubt].
func (p *Peer) Send(ctx context.Context, to api.Destination, m api.Message) (api.ID, error) {
	var receipt Receipt
	err := p.send(ctx, to, &m, &receipt)
	if err == nil && (receipt.commit != nil || receipt.until != nil) {
		err = receipt.Wait(ctx)
	}
	return receipt.ID, err
}

// SendAsync is Send, but leaves the wait for the disk to the receipt. Messages keep
// their order, and many share one fsync.
func (p *Peer) SendAsync(ctx context.Context, to api.Destination, m api.Message) (receipt Receipt, err error) {
	err = p.send(ctx, to, &m, &receipt)
	return receipt, err
}

// A Receipt is the completion of a send.
type Receipt struct {
	// ID is the message's.
	ID api.ID

	commit *localstore.Commit
	until  func(context.Context) error
}

// Wait returns nil once a persistent message is on disk, and at once for any other.
// An error matches [api.ErrInDoubt]: the message may still be delivered.
func (r Receipt) Wait(ctx context.Context) error {
	if r.until != nil {
		return r.until(ctx)
	}
	if r.commit != nil {
		if err := r.commit.Wait(ctx); err != nil {
			return fmt.Errorf("%w: the message is not known to be on disk: %w", api.ErrInDoubt, err)
		}
	}
	return nil
}

func (p *Peer) send(ctx context.Context, to api.Destination, m *api.Message, receipt *Receipt) (err error) {
	if err := to.Validate(); err != nil {
		return err
	}
	if to.IsPattern() {
		return fmt.Errorf("%w %q: wildcards are for subscribing: name one topic to send to", api.ErrInvalidDestination, to)
	}
	if err := m.Validate(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.Mode == api.DefaultDelivery && p.stored {
		m.Mode = api.Persistent
	}
	if m.Mode != api.Persistent && !to.IsQueue() && !p.durables.Needed() {
		if receipt.ID, err = p.topics.Send(ctx, to, m); err != nil {
			return p.explain(err)
		}
		return nil
	}
	var held queue.Receipt
	if m.Destination = to; to.IsQueue() {
		held, err = p.queues.Send(ctx, m)
	} else {
		held, err = p.durables.Send(ctx, m)
	}
	*receipt = Receipt{held.ID, held.Commit, held.Until}
	return p.explain(err)
}

// Flush waits until all that was sent before the call is safe: the peer of every live
// subscriber has it, and what is for queues and durable subscriptions is on this peer's
// disk. Without a directory, that must have been consumed, or stored by another peer.
//
// If a subscriber has been cut loose or become unreachable since the last Flush, or
// nobody takes what this peer cannot store, the error matches [api.ErrUnconfirmed].
func (p *Peer) Flush(ctx context.Context) error {
	var held error
	if store := p.env.Store; p.stored {
		store.Lock()
		commit := store.Commit(localstore.Now)
		store.Unlock()
		held = commit.Wait(ctx)
	} else {
		held = p.queues.Flush(ctx)
	}
	return p.explain(errors.Join(held, p.durables.Flush(ctx), p.topics.Flush(ctx)))
}
