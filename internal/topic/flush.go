package topic

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
	"example.com/hubless/reliability"
)

const (
	// maxNamed bounds the peers that one error names.
	maxNamed = 32
	// finishWindow is how long a closing peer tries to tell receivers that its
	// streams are complete. One that misses this reports a gap that it does not have.
	finishWindow = time.Second
)

// A flush waits for a lane's receivers to confirm the messages up to a serial,
// or, if it is final, to learn that the stream has ended.
type flush struct {
	serial      uint64
	final       bool
	asked       bool
	position    reliability.Seq
	done        chan struct{}
	unconfirmed []*wire.Card
	unlogged    bool
}

// Flush waits until the live subscribers' peers have all that was sent before.
// It names those that have missed something since the last Flush.
func (e *Engine) Flush(ctx context.Context) error { return e.flush(ctx, false) }

// Drain refuses further sends, flushes, and ends the streams.
func (e *Engine) Drain(ctx context.Context) error {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	for l := range e.eachLane {
		l.mu.Lock()
		l.closed = true
		l.releaseWaiters()
		l.mu.Unlock()
	}
	err := e.flush(ctx, false)
	if ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, finishWindow)
		defer cancel()
		_ = e.flush(ctx, true)
	}
	return err
}

func (e *Engine) flush(ctx context.Context, final bool) error {
	var flushes []*flush
	for l := range e.eachLane {
		f := &flush{final: final, done: make(chan struct{})}
		flushes = append(flushes, f)
		l.begin(f)
		defer l.end(f)
	}
	var names []string
	for _, f := range flushes {
		select {
		case <-f.done:
			names = append(names, e.lacking(f)...)
		case <-ctx.Done():
			return fmt.Errorf("%w: stopped waiting: %w", api.ErrUnconfirmed, context.Cause(ctx))
		case <-e.ctx.Done():
			return api.ErrClosed
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return fmt.Errorf("%w: %q fell behind or became unreachable, and may lack some messages: check those peers, and send again if need be",
		api.ErrUnconfirmed, names[:min(len(names), maxNamed)])
}

// lacking leaves out the unconfirmed peers that will fetch what they have missed.
func (e *Engine) lacking(f *flush) (names []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, peer := range f.unconfirmed {
		if a := e.audiences[peer.Epoch]; f.unlogged || a == nil || a.plain {
			names = append(names, peer.Name)
		}
	}
	return names
}

func (l *lane) begin(f *flush) {
	l.senderMu.Lock()
	defer l.senderMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	f.serial, l.flushes = l.serial, append(l.flushes, f)
	l.nudge()
}

func (l *lane) end(f *flush) {
	l.senderMu.Lock()
	defer l.senderMu.Unlock()
	l.flushes = slices.DeleteFunc(l.flushes, func(other *flush) bool { return other == f })
}

// advanceFlushes reports whether it has given the sender something to do. It
// needs senderMu.
func (p *pump) advanceFlushes() (asked bool) {
	var unconfirmed []*wire.Card // shared by the flushes that end together
	p.flushes = slices.DeleteFunc(p.flushes, func(f *flush) bool {
		if !f.asked {
			if !p.sender.Empty() || p.loadedSerial < f.serial {
				return false
			}
			f.asked, f.position, asked = true, p.sender.Confirm(), true
			if f.final {
				p.sender.Finish()
			}
		}
		if !p.sender.Confirmed(f.position) || f.final && !p.sender.Finished() {
			return false
		}
		p.mu.Lock()
		unconfirmed, p.vanished, f.unlogged = append(unconfirmed, p.vanished...), nil, p.unlogged
		p.mu.Unlock()
		for _, epoch := range p.sender.Unconfirmed(f.position) {
			if card := p.engine.Port.Card(epoch); card != nil {
				unconfirmed = append(unconfirmed, card)
			}
		}
		f.unconfirmed = unconfirmed
		close(f.done)
		return true
	})
	return asked
}
