package intake

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
)

// A line is the connection to one holder. Its leases end with it. Its methods
// need Intake.mu.
type line struct {
	*link.Duplex
	in   *Intake
	peer *wire.Card

	sources map[uint64]*source
	answers map[uint64]*answer
	dead    bool

	pingedAt, usedAt time.Time
	// Past validUntil the holder may have given the leases to others.
	validUntil time.Time
}

// An answer is awaited from a holder.
type answer struct {
	peer  *wire.Card
	done  chan struct{}
	then  func() // runs under the lock if it succeeds
	count int
	err   error
}

func (a *answer) wait(ctx context.Context) error {
	select {
	case <-a.done:
		return a.err
	case <-ctx.Done():
		return fmt.Errorf("%w: %q has not answered: %w", api.ErrInDoubt, a.peer.Name, context.Cause(ctx))
	}
}

func (in *Intake) line(peer *wire.Card) *line {
	l := in.lines[peer.Epoch]
	if l == nil {
		l = &line{Duplex: link.NewDuplex(), in: in, peer: peer, sources: map[uint64]*source{}, answers: map[uint64]*answer{}}
		in.lines[peer.Epoch] = l
		l.ping(time.Now())
		link.Nudge(in.wake)
		l.dead = !in.Go(l.run)
	}
	l.usedAt = time.Now()
	return l
}

func (l *line) local() bool { return l.peer == l.in.Self }

func (l *line) run() {
	in := l.in
	if conn, silence, err := l.connect(); err == nil {
		stop := context.AfterFunc(in.Life, func() { _ = conn.Close() })
		l.Run(conn, silence, func(f *wire.LeaseFrame) {
			in.mu.Lock()
			defer in.mu.Unlock()
			l.handle(f)
		})
		stop()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	l.end()
}

func (l *line) connect() (conn net.Conn, silence time.Duration, err error) {
	if l.local() {
		ours, theirs := net.Pipe()
		if !l.in.Go(func() { l.in.serveLocal(theirs) }) {
			return nil, 0, api.ErrClosed
		}
		return ours, 0, nil
	}
	ctx, cancel := context.WithTimeout(l.in.Life, link.Window)
	defer cancel()
	opened, err := l.in.Links.OpenPeer(ctx, l.peer, link.Lease)
	if errors.Is(err, link.ErrGone) {
		l.in.Probe(l.peer.Epoch)
	}
	return opened, wire.LeaseSilence, err
}

func (l *line) end() {
	if l.in.lines[l.peer.Epoch] == l {
		delete(l.in.lines, l.peer.Epoch)
	}
	l.dead, l.in.stale = true, true
	l.End()
	for _, s := range l.sources {
		s.lose()
	}
	for ticket := range l.answers {
		l.resolve(ticket, 0, lostContact)
	}
}

const lostContact = "contact was lost"

// ask sends a frame with a ticket.
func (l *line) ask(f *wire.LeaseFrame) *answer {
	l.in.lastID++
	a := &answer{peer: l.peer, done: make(chan struct{})}
	f.Ticket, l.answers[l.in.lastID] = l.in.lastID, a
	if l.Send(f); l.dead {
		l.resolve(f.Ticket, 0, lostContact)
	}
	return a
}

func (l *line) resolve(ticket, count uint64, failure string) {
	a := l.answers[ticket]
	if a == nil {
		return
	}
	delete(l.answers, ticket)
	if a.count = int(count); failure != "" {
		a.err = fmt.Errorf("%w: at %q, %s", api.ErrInDoubt, l.peer.Name, failure)
	} else if a.then != nil {
		a.then()
	}
	close(a.done)
}

func (l *line) handle(f *wire.LeaseFrame) {
	switch s := l.sources[f.Attachment]; {
	case f.Op == wire.OpDone:
		l.resolve(f.Ticket, f.Count, f.Name)
	case s == nil:
	case f.Op == wire.OpDeliver:
		s.receive(f)
	case f.Op == wire.OpEnd:
		s.ended = true
		s.consumer.signal()
	case f.Op == wire.OpRecall:
		s.reset()
		s.consumer.signal()
	case f.Op == wire.OpHurry && s.consumer.returned.source == s:
		s.consumer.ackReturned()
	}
}

// ping returns nil on the local line, which is always valid.
func (l *line) ping(now time.Time) *answer {
	if l.pingedAt = now; l.local() {
		return nil
	}
	pong := l.ask(&wire.LeaseFrame{Op: wire.OpPing})
	pong.then = func() {
		l.validUntil = now.Add(wire.LeaseTerm)
		for _, s := range l.sources {
			if s.buffered > 0 {
				s.consumer.signal()
			}
		}
	}
	return pong
}

func (l *line) valid(now time.Time) bool { return l.local() || now.Before(l.validUntil) }

func (l *line) tick(now time.Time) {
	if len(l.sources) > 0 || len(l.answers) > 1 {
		l.usedAt = now
	}
	if now.Sub(l.usedAt) > keepLine && len(l.answers) == 0 {
		l.end()
	} else if now.Sub(l.pingedAt) >= wire.PingEvery {
		l.ping(now)
	}
}
