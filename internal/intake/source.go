package intake

import (
	"math/bits"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

const (
	// prefetchBytes bounds what one holder sends ahead to one consumer.
	prefetchBytes = 4 << 20
	// What the application leaves untaken for staleAfter goes back to the holder,
	// for other consumers.
	staleAfter = 1500 * time.Millisecond
	// A receiver waits this long for a holder's first answer to new credit.
	primeLimit = time.Second
)

// A source is one consumer's attachment to one holder. Its methods need Intake.mu.
//
// Its credit follows what the application has lately taken from it. So a slow
// consumer prefetches one message, and the work spreads by ability.
type source struct {
	consumer *Consumer
	line     *line
	id       uint64

	levels   [10][]delivery
	occupied uint16
	buffered int
	held     map[wire.Ref]api.ID // with the application, and not settled
	quiet    []api.ID            // acknowledged since the last confirm

	outstanding int // credit that the application has not used up
	freed       int // bytes taken since the last grant
	recent      int // messages taken, halved each tick

	resets      int       // unanswered; what arrives meanwhile has been returned
	paused      bool      // it has no credit until the next Receive
	primedUntil time.Time // zero once the holder has answered the credit
	ended       bool
}

type delivery struct {
	item        wire.Item
	ref         wire.Ref
	attempts    int
	redelivered bool
	arrivedAt   time.Time
	clock       time.Duration // the holder's, at about that time
}

// localTime turns a time on the holder's clock into ours, erring late.
func (d *delivery) localTime(t time.Duration) time.Time { return d.arrivedAt.Add(t - d.clock) }

func (s *source) send(op wire.Op, refs ...wire.Ref) {
	s.line.Send(&wire.LeaseFrame{Op: op, Attachment: s.id, Refs: refs})
}

func (s *source) receive(f *wire.LeaseFrame) {
	item, _, err := wire.NextItem(f.Data)
	if s.resets > 0 || err != nil || len(f.Refs) != 1 {
		return
	}
	priority := item.Priority()
	s.levels[priority] = append(s.levels[priority], delivery{item, f.Refs[0], int(f.Count), f.Redelivered, time.Now(), f.Clock})
	s.occupied |= 1 << priority
	s.buffered++
	s.primedUntil = time.Time{}
	s.consumer.signal()
}

func (s *source) front() (priority int, d *delivery) {
	priority = bits.Len16(s.occupied) - 1
	return priority, &s.levels[priority][0]
}

func (s *source) pop() delivery {
	priority, front := s.front()
	d := *front
	*front = delivery{}
	if s.levels[priority] = s.levels[priority][1:]; len(s.levels[priority]) == 0 {
		s.occupied &^= 1 << priority
	}
	s.buffered, s.outstanding, s.recent, s.freed = s.buffered-1, s.outstanding-1, s.recent+1, s.freed+len(d.item)
	if window := s.window(); s.outstanding <= window/2 || s.freed >= prefetchBytes/2 {
		s.line.Send(s.grant(window))
	}
	return d
}

func (s *source) window() int {
	c := s.consumer
	if c.browse {
		return c.Prefetch
	}
	return max(1, min(s.recent, c.Prefetch/max(c.active, 1)))
}

func (s *source) grant(window int) *wire.LeaseFrame {
	count := max(window-s.outstanding, 0)
	f := &wire.LeaseFrame{Op: wire.OpCredit, Attachment: s.id, Count: uint64(count), Bytes: uint64(s.freed)}
	s.outstanding, s.freed = s.outstanding+count, 0
	return f
}

// prime grants the first credit, and has receivers wait for the holder's answer,
// so that they choose among all holders and one that does not wait finds what is there.
func (s *source) prime() {
	s.paused, s.outstanding, s.freed = false, 0, prefetchBytes
	until := time.Now().Add(primeLimit)
	s.primedUntil = until
	s.line.ask(s.grant(s.window())).then = func() {
		if s.primedUntil.Equal(until) {
			s.primedUntil = time.Time{}
			s.consumer.signal()
		}
	}
}

// reset returns all that the application does not have.
func (s *source) reset() {
	if s.consumer.browse {
		return
	}
	kept := make([]wire.Ref, 0, len(s.held))
	for ref := range s.held {
		kept = append(kept, ref)
	}
	s.empty()
	s.paused, s.resets = true, s.resets+1
	s.line.ask(&wire.LeaseFrame{Op: wire.OpReset, Attachment: s.id, Refs: kept}).then = func() { s.resets-- }
}

func (s *source) empty() {
	s.levels, s.occupied, s.buffered, s.primedUntil = [len(s.levels)][]delivery{}, 0, 0, time.Time{}
}

func (s *source) tick(now time.Time) {
	s.recent /= 2
	s.confirm()
	for _, level := range s.levels {
		// While pings are held up behind other messages, the application cannot take these.
		if len(level) > 0 && now.Sub(level[0].arrivedAt) > staleAfter && s.line.valid(now) {
			s.reset()
			s.consumer.signal()
		}
	}
	s.leaveIfDone()
}

// detach ends the attachment, and returns the answer that confirms all before it.
func (s *source) detach() *answer {
	a := s.line.ask(&wire.LeaseFrame{Op: wire.OpDetach, Attachment: s.id, Durable: true})
	s.forget()
	return a
}

// lose is for a line that has ended.
func (s *source) lose() {
	if c := s.consumer; c.browse && !s.ended && c.Directory.Up(s.line.peer.Epoch) {
		c.unread = append(c.unread, s.line.peer.Name)
	} else if c.browse && s.ended { // what it has is still good to read
		return
	}
	s.forget()
}

func (s *source) forget() {
	c := s.consumer
	s.empty()
	delete(s.line.sources, s.id)
	if c.sources[s.line.peer.Epoch] == s {
		delete(c.sources, s.line.peer.Epoch)
	}
	if c.closed && len(c.sources) == 0 {
		delete(c.consumers, c)
	}
	c.signal()
}
