package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
)

// Options say what a Consumer takes.
type Options struct {
	Queue       string          // its name at the holders
	Destination api.Destination // for errors
	Selector    string          // applied by the holders
	Prefetch    int
	Role        wire.Role // to publish while it is open
}

// A Consumer merges one queue's messages from all its holders: the highest
// priority first, and then the oldest.
type Consumer struct {
	*Intake
	Options
	browse   bool
	withdraw func()
	arrived  chan struct{}

	sources  map[wire.Epoch]*source
	known    map[wire.Epoch]bool // holders attached before
	active   int                 // sources lately taken from
	sleepers int
	reader   wire.Reader
	gaps     []error
	unread   []string // holders that a browser lost
	taken    uint64
	closed   bool
	automatic
}

// Open starts a consumer.
func (in *Intake) Open(options Options) *Consumer {
	c := in.newConsumer(options)
	c.withdraw = in.Directory.Publish(options.Role)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.consumers[c] = struct{}{}
	c.attach()
	return c
}

// Browse starts a consumer that leases nothing, and ends with api.ErrClosed. It asks
// every live peer, since the news of a new holder may still be on its way.
func (in *Intake) Browse(options Options) *Consumer {
	c := in.newConsumer(options)
	c.browse, c.withdraw = true, func() {}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, peer := range in.Directory.Peers() {
		s := c.newSource(peer)
		// What was sent before is readable once the holder's next commit is through.
		s.line.ask(&wire.LeaseFrame{Op: wire.OpBrowse, Attachment: s.id, Name: c.Queue, Data: []byte(c.Selector), Durable: true}).then = s.prime
		if s.line.dead {
			s.lose()
		}
	}
	return c
}

func (in *Intake) newConsumer(options Options) *Consumer {
	return &Consumer{Intake: in, Options: options, arrived: make(chan struct{}, 1), sources: map[wire.Epoch]*source{}}
}

func (c *Consumer) newSource(peer *wire.Card) *source {
	c.lastID++
	s := &source{consumer: c, id: c.lastID, held: map[wire.Ref]api.ID{}}
	s.line = c.line(peer)
	s.line.sources[s.id], c.sources[peer.Epoch] = s, s
	return s
}

// attach brings the sources into line with who holds the queue. It needs mu.
func (c *Consumer) attach() {
	if c.closed {
		return
	}
	holders := map[wire.Epoch]*wire.Card{}
	for _, claim := range c.Directory.Claims(wire.Role{Holds: c.Queue}) {
		holders[claim.Peer.Epoch] = claim.Peer
	}
	if catalog.IsOwned(c.Queue) {
		holders[c.Self.Epoch] = c.Self
	}
	for epoch, s := range c.sources {
		if holders[epoch] == nil && len(s.held) == 0 {
			s.detach()
		}
	}
	for epoch, peer := range holders {
		if c.sources[epoch] == nil {
			s := c.newSource(peer)
			s.line.Send(&wire.LeaseFrame{Op: wire.OpAttach, Attachment: s.id, Name: c.Queue, Data: []byte(c.Selector)})
			if s.prime(); c.known[epoch] { // nobody is to wait for one that may be dead
				s.primedUntil = time.Time{}
			}
		}
	}
	c.known = map[wire.Epoch]bool{}
	for epoch := range holders {
		c.known[epoch] = true
	}
}

func (c *Consumer) tick(now time.Time) {
	c.active = 0
	for _, s := range c.sources {
		if s.tick(now); s.recent > 0 {
			c.active++
		}
		if !s.primedUntil.IsZero() && now.After(s.primedUntil) {
			s.primedUntil = time.Time{}
			c.signal()
		}
	}
}

func (c *Consumer) signal() {
	if c.sleepers > 0 {
		link.Nudge(c.arrived)
	}
}

// Forever makes Receive wait for as long as its context lasts.
const Forever time.Duration = -1

// Receive fills m with the next message, waiting for at most patience, and leases
// it to the caller, who must settle it.
func (c *Consumer) Receive(ctx context.Context, patience time.Duration, m *api.Message) (Lease, error) {
	var timeout <-chan time.Time
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.signal() // for the next receiver, if several wait
	for {
		s, priming := c.choose()
		if s != nil && !priming {
			if lease, err := c.take(s, m); !errors.Is(err, errSkipped) {
				return lease, err
			}
			continue
		}
		if err := c.interruption(); err != nil {
			return Lease{}, err
		}
		if patience == 0 && !priming {
			return Lease{}, api.ErrNoMessage
		}
		if patience > 0 && timeout == nil {
			timeout = time.After(patience)
		}
		c.sleepers++
		c.mu.Unlock()
		select {
		case <-c.arrived:
		case <-timeout:
			patience = 0
		case <-ctx.Done():
		case <-c.Life.Done():
		}
		c.mu.Lock()
		if c.sleepers--; ctx.Err() != nil {
			return Lease{}, ctx.Err()
		}
	}
}

// interruption is what Receive returns when it has no message to give.
func (c *Consumer) interruption() (err error) {
	switch {
	case len(c.gaps) > 0:
		err, c.gaps = c.gaps[0], c.gaps[1:]
	case c.closed || c.Life.Err() != nil:
		err = api.ErrClosed
	case c.browse:
		for _, s := range c.sources {
			if !s.ended {
				return nil
			}
		}
		if err = api.ErrClosed; len(c.unread) > 0 {
			slices.Sort(c.unread)
			err = fmt.Errorf("%w: lost contact with %q, which may hold more: try again", api.ErrInDoubt, c.unread)
		}
	}
	return err
}

// choose returns the source with the next message, or nil, and whether some
// holder has yet to answer.
func (c *Consumer) choose() (best *source, priming bool) {
	if c.closed {
		return nil, false
	}
	var now, bestAt time.Time
	bestPriority := -1
	for _, s := range c.sources {
		if s.paused {
			s.prime()
		}
		if s.buffered == 0 {
			priming = priming || !s.primedUntil.IsZero() && !c.browse || c.browse && !s.ended
			continue
		}
		if now.IsZero() {
			now = time.Now()
		}
		priority, d := s.front()
		at := d.localTime(d.item.Times().Stored)
		if (c.browse || s.line.valid(now)) && (priority > bestPriority || priority == bestPriority && at.Before(bestAt)) {
			best, bestPriority, bestAt = s, priority, at
		}
	}
	return best, priming
}

var errSkipped = errors.New("not for the application")

// take decodes a source's next message. It may release mu meanwhile.
func (c *Consumer) take(s *source, m *api.Message) (Lease, error) {
	d := s.pop()
	c.taken++
	r, lease := &c.reader, Lease{s, d.ref}
	if r.ReadItem(d.item) != nil {
		s.send(wire.OpFail, d.ref)
		return Lease{}, errSkipped
	}
	next := r.Message
	next.Redelivered, next.DeliveryCount = d.redelivered, d.attempts+1
	if deadline := d.item.Times().Deadline; deadline != 0 {
		next.Expiration = d.localTime(deadline)
	}
	switch {
	case c.browse:
		*m = next
		return Lease{}, nil
	case !next.Expiration.IsZero() && !next.Expiration.After(time.Now()):
		s.send(wire.OpRelease, d.ref) // the holder decides what becomes of it
		return Lease{}, errSkipped
	case d.item.IsGap():
		s.send(wire.OpAck, d.ref)
		return Lease{}, &api.GapError{Sender: next.Sender, Destination: c.Destination, Reason: next.Text()}
	case d.redelivered && c.doubted(next.ID):
		s.send(wire.OpAck, d.ref)
		return Lease{}, errSkipped
	}
	s.held[d.ref] = next.ID
	if d.redelivered {
		// The attempt is counted first, in case the message brings this process down.
		next.DeliveryCount = max(next.DeliveryCount, 2)
		begun := s.line.ask(&wire.LeaseFrame{Op: wire.OpBegin, Attachment: s.id, Refs: []wire.Ref{d.ref}})
		err := c.await(c.Life, begun)
		for err == nil && !s.line.valid(time.Now()) { // the answer came behind a large message
			err = c.await(c.Life, s.line.ping(time.Now()))
		}
		if err != nil {
			delete(s.held, d.ref)
			s.reset()
			return Lease{}, errSkipped
		}
	}
	*m = next
	return lease, nil
}

// await waits for an answer, and releases mu meanwhile.
func (c *Consumer) await(ctx context.Context, a *answer) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	return a.wait(ctx)
}

// Taken counts what has been received, to show whether a consumer makes progress.
func (c *Consumer) Taken() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.taken
}

// Stop ends receiving, and returns what was prefetched. Leases can still be settled.
func (c *Consumer) Stop() {
	c.withdraw()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed = true
		for _, s := range c.sources {
			s.reset()
		}
		c.signal()
	}
}

// Close stops the consumer, acknowledges what Next last returned, and waits until
// the holders have stored what has been settled. Each source goes once it has no lease.
func (c *Consumer) Close(ctx context.Context) {
	c.Stop()
	c.mu.Lock()
	c.ackReturned()
	var answers []*answer
	for _, s := range c.sources {
		if len(s.held) == 0 {
			answers = append(answers, s.detach())
		}
	}
	if len(c.sources) == 0 {
		delete(c.consumers, c)
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, link.Window)
	defer cancel()
	_ = waitAll(ctx, answers) // what is not confirmed comes again, as automatic acknowledgment allows
}

func waitAll(ctx context.Context, answers []*answer) (err error) {
	for _, a := range answers {
		if failure := a.wait(ctx); err == nil {
			err = failure
		}
	}
	return err
}
