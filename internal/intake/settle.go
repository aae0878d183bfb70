package intake

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

// A Lease is the right to settle one message. The zero value is none.
type Lease struct {
	source *source
	ref    wire.Ref
}

// AckLimit is how long an acknowledgment is waited for before it is in doubt.
const AckLimit = 30 * time.Second

// Ack acknowledges messages, and returns nil once that is on their holders' disks.
func (in *Intake) Ack(ctx context.Context, leases []Lease) error {
	ctx, cancel := context.WithTimeout(ctx, AckLimit)
	defer cancel()
	if err := waitAll(ctx, in.settle(leases, wire.LeaseFrame{Op: wire.OpAck, Durable: true})); err != nil {
		return fmt.Errorf("acknowledge: %w: the messages may come again, marked as redelivered", err)
	}
	return nil
}

// Fail has messages delivered again. With inOrder, what their consumers have
// prefetched goes back too, so that it comes after them.
func (in *Intake) Fail(ctx context.Context, leases []Lease, reason string, inOrder bool) {
	if inOrder {
		in.mu.Lock()
		for _, l := range leases {
			if !l.source.paused {
				l.source.reset()
			}
		}
		in.mu.Unlock()
	}
	const maxReason = 1024
	// If the holder does not hear of it, the lease ends all the same.
	_ = waitAll(ctx, in.settle(leases, wire.LeaseFrame{Op: wire.OpFail, Data: []byte(reason[:min(len(reason), maxReason)]), Durable: true}))
}

// settle sends one frame like the given one to each source.
func (in *Intake) settle(leases []Lease, like wire.LeaseFrame) (answers []*answer) {
	in.mu.Lock()
	defer in.mu.Unlock()
	refs := map[*source][]wire.Ref{}
	for _, l := range leases {
		refs[l.source] = append(refs[l.source], l.ref)
		delete(l.source.held, l.ref)
	}
	for s, settled := range refs {
		like.Attachment, like.Refs = s.id, settled
		answers = append(answers, s.line.ask(&like))
		s.leaveIfDone()
	}
	return answers
}

func (s *source) leaveIfDone() {
	if s.consumer.closed && len(s.held) == 0 && s.line.sources[s.id] == s {
		s.detach()
	}
}

// automatic is the state of acknowledgments that the application does not see.
type automatic struct {
	returned Lease   // by Next, and to be acknowledged at its next call
	noting   *answer // to the last strict acknowledgment, in case its wait was cut short

	// unconfirmed is the messages that were acknowledged and may not be stored so.
	// If one comes again, the application is spared it.
	unconfirmed map[api.ID]struct{}
	oldest      []api.ID
}

const maxUnconfirmed = 1 << 16

func (c *Consumer) doubted(id api.ID) bool {
	_, doubted := c.unconfirmed[id]
	return doubted
}

// Next is Receive for automatic acknowledgment: it acknowledges the message that
// it returned before. If strict, the holder has noted that before the next is
// returned, so a crash of either process brings back at most one.
func (c *Consumer) Next(ctx context.Context, patience time.Duration, m *api.Message, strict bool) error {
	c.mu.Lock()
	if noted := c.ackQuietly(c.returned, strict); noted != nil {
		c.noting = noted
	}
	if c.returned = (Lease{}); c.noting != nil {
		_ = c.await(ctx, c.noting) // if it fails, the message is among the unconfirmed
	}
	c.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}

	lease, err := c.Receive(ctx, patience, m)
	if err == nil {
		c.mu.Lock()
		c.ackReturned() // another receiver's
		c.returned = lease
		if c.closed {
			c.ackReturned() // no later call would
		}
		c.mu.Unlock()
	}
	return err
}

func (c *Consumer) ackReturned() {
	c.ackQuietly(c.returned, false)
	c.returned = Lease{}
}

// Done acknowledges a message for which the application wants no confirmation.
func (c *Consumer) Done(l Lease, strict bool) {
	c.mu.Lock()
	noted := c.ackQuietly(l, strict)
	c.mu.Unlock()
	if noted != nil {
		_ = noted.wait(c.Life) // if it fails, the message is among the unconfirmed
	}
}

func (c *Consumer) ackQuietly(l Lease, note bool) (noted *answer) {
	s := l.source
	if s == nil {
		return nil
	}
	id := s.held[l.ref]
	delete(s.held, l.ref)
	if c.unconfirmed == nil {
		c.unconfirmed = map[api.ID]struct{}{}
	}
	if len(c.oldest) >= maxUnconfirmed {
		delete(c.unconfirmed, c.oldest[0])
		c.oldest = c.oldest[1:]
	}
	c.unconfirmed[id], c.oldest = struct{}{}, append(c.oldest, id)
	s.quiet = append(s.quiet, id)

	if f := (wire.LeaseFrame{Op: wire.OpAck, Attachment: s.id, Refs: []wire.Ref{l.ref}}); note {
		noted = s.line.ask(&f)
	} else {
		s.line.Send(&f)
	}
	return noted
}

// confirm asks whether the quiet acknowledgments so far are stored.
func (s *source) confirm() {
	if len(s.quiet) == 0 {
		return
	}
	c, ids := s.consumer, s.quiet
	s.quiet = nil
	s.line.ask(&wire.LeaseFrame{Op: wire.OpConfirm, Attachment: s.id, Durable: true}).then = func() {
		for _, id := range ids {
			delete(c.unconfirmed, id)
		}
		c.oldest = slices.DeleteFunc(c.oldest, func(id api.ID) bool { return !c.doubted(id) })
	}
}
