package peer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/intake"
)

// An AckMode says when a session's messages count as consumed.
type AckMode int

const (
	// AutoAck acknowledges a message when its handler returns, or when its consumer
	// is next received from or closed. After a crash of either process, at most
	// that last message comes again.
	AutoAck AckMode = iota
	// DupsOK is AutoAck without waiting. It is faster, and more may come again.
	DupsOK
	// ClientAck has [Session.Acknowledge] cover all that the session has delivered.
	ClientAck
	// IndividualAck has it cover one message.
	IndividualAck
)

func (m AckMode) manual() bool { return m == ClientAck || m == IndividualAck }

// MaxUnacknowledged is how many messages a session delivers before it wants an acknowledgment.
const MaxUnacknowledged = 1 << 18

// A Session is consumers whose messages are acknowledged in one way, and together.
// It costs nothing to make.
type Session struct {
	peer *Peer
	mode AckMode

	mu      sync.Mutex
	unacked []delivered // in order
	closed  bool
	// abandoned says that closing has given back what was unacknowledged.
	abandoned bool
}

type delivered struct {
	tag      uint64
	consumer *Consumer
	lease    intake.Lease
	copy     *api.Message // of a plain subscription, which no holder would bring back
}

// Session returns a new session.
func (p *Peer) Session(mode AckMode) *Session { return &Session{peer: p, mode: mode} }

func (s *Session) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mode < AutoAck || s.mode > IndividualAck {
		return invalid("unknown AckMode %d: use one of the constants", s.mode)
	} else if s.closed {
		return fmt.Errorf("the session is %w", api.ErrClosed)
	}
	return nil
}

// Send is [Peer.Send].
func (s *Session) Send(ctx context.Context, to api.Destination, m api.Message) (api.ID, error) {
	if err := s.check(); err != nil {
		return api.ID{}, err
	}
	return s.peer.Send(ctx, to, m)
}

// SendAsync is [Peer.SendAsync].
func (s *Session) SendAsync(ctx context.Context, to api.Destination, m api.Message) (Receipt, error) {
	if err := s.check(); err != nil {
		return Receipt{}, err
	}
	return s.peer.SendAsync(ctx, to, m)
}

// deliver receives a message that the application will acknowledge.
func (s *Session) deliver(ctx context.Context, c *Consumer, patience time.Duration, m *api.Message) (err error) {
	s.mu.Lock()
	full, recovered := len(s.unacked) >= MaxUnacknowledged, len(c.again) > 0
	if recovered && !full {
		*m, c.again = c.again[0], c.again[1:]
	}
	s.mu.Unlock()

	d := delivered{consumer: c}
	switch {
	case full:
		err = fmt.Errorf("%w: the session has %d unacknowledged messages: acknowledge or recover", api.ErrLimit, MaxUnacknowledged)
	case c.leased != nil:
		d.lease, err = c.leased.Receive(ctx, patience, m)
	case !recovered:
		err = c.plain.Receive(ctx, patience, m)
	}
	if err != nil {
		return err
	}
	if c.plain != nil {
		d.copy = new(m.Clone())
	}
	s.mu.Lock()
	d.tag = s.peer.deliveries.Add(1)
	m.DeliveryTag, s.unacked = d.tag, append(s.unacked, d)
	closed := s.closed
	s.mu.Unlock()
	if closed { // while it waited
		s.abandon(ctx, "its session was closed")
		return api.ErrClosed
	}
	return nil
}

// Acknowledge says that m is consumed, and with [ClientAck] all else that the session
// has delivered. In the automatic modes it does nothing.
//
// Once it returns nil, the acknowledgment is on disk and final. If the error matches
// [api.ErrInDoubt], the messages may come again, marked as redelivered.
func (s *Session) Acknowledge(ctx context.Context, m api.Message) error {
	if err := s.check(); err != nil || !s.mode.manual() {
		return err
	}
	var acked []delivered
	s.mu.Lock()
	if s.abandoned {
		s.mu.Unlock()
		return s.peer.explain(fmt.Errorf("the session or its peer is %w, so its unacknowledged messages will come again", api.ErrClosed))
	}
	if s.mode == ClientAck {
		acked, s.unacked = s.unacked, make([]delivered, 0, min(len(s.unacked), DefaultPrefetch))
	} else if at, found := slices.BinarySearchFunc(s.unacked, m.DeliveryTag, byTag); found && at == 0 {
		acked, s.unacked = s.unacked[:1], s.unacked[1:]
	} else if found {
		acked = []delivered{s.unacked[at]}
		s.unacked = slices.Delete(s.unacked, at, at+1)
	}
	s.mu.Unlock()
	if s.mode == IndividualAck && acked == nil {
		return fmt.Errorf("%w: message %v is not among this session's unacknowledged ones: "+
			"acknowledge a message once, in the session that delivered it", api.ErrNotFound, m.ID)
	}
	return s.peer.intake.Ack(ctx, leases(acked))
}

func byTag(d delivered, tag uint64) int { return cmp.Compare(d.tag, tag) }

func leases(all []delivered) []intake.Lease {
	leases := make([]intake.Lease, 0, len(all))
	for _, d := range all {
		if d.copy == nil {
			leases = append(leases, d.lease)
		}
	}
	return leases
}

// Recover has the unacknowledged messages delivered again, marked as such. That counts
// as a failed attempt for each: the first retry is at once and in order, and later ones
// back off while other messages pass.
func (s *Session) Recover(ctx context.Context) error {
	if err := s.check(); err != nil {
		return err
	}
	s.redeliver(ctx, "its session recovered")
	return ctx.Err()
}

// abandon is redeliver for good. A later Acknowledge must fail, not confirm an empty list.
func (s *Session) abandon(ctx context.Context, reason string) {
	s.mu.Lock()
	s.abandoned = true
	s.mu.Unlock()
	s.redeliver(ctx, reason)
}

func (s *Session) redeliver(ctx context.Context, reason string) {
	s.mu.Lock()
	unacked, again := s.unacked, map[*Consumer][]api.Message{}
	s.unacked = nil
	for _, d := range unacked {
		if m := d.copy; m != nil && (m.Expiration.IsZero() || time.Until(m.Expiration) > 0) {
			m.Redelivered, m.DeliveryCount = true, m.DeliveryCount+1
			again[d.consumer] = append(again[d.consumer], *m)
		}
	}
	for c, messages := range again {
		c.again = append(messages, c.again...)
	}
	s.mu.Unlock()
	s.peer.intake.Fail(ctx, leases(unacked), reason, true)
}

// forget drops what could only come again from a plain subscription that has closed.
func (s *Session) forget(c *Consumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.again = nil
}

// Close closes the session's consumers. What is unacknowledged is delivered again.
func (s *Session) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	consumers := s.peer.consumers.of(s)
	for _, c := range consumers {
		if c.leased != nil {
			c.leased.Stop()
		}
	}
	s.abandon(s.peer.closing, "its session was closed")
	for _, c := range consumers {
		_ = c.Close() // it never fails
	}
	return nil
}
