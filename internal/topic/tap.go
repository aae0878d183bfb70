package topic

import (
	"context"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

// A Tap takes other peers' messages for many patterns: each once, undecoded, and
// in the order of its stream whatever its priority. Durable subscriptions share one.
type Tap struct{ s *Subscription }

// A Run is records from one sender, or a gap in them.
type Run struct {
	From    *wire.Card
	Records []byte
	Gap     *api.GapError
	// Now is the time on the sender's clock, to compare deadlines with.
	Now time.Duration
}

// NewTap returns a tap with no patterns.
func (e *Engine) NewTap(buffer int) Tap {
	s := newSubscription(e, api.Topic(">"), Options{NoLocal: true, Buffer: buffer})
	s.tap = s
	return Tap{s}
}

// Add feeds the tap with a pattern, until the result is closed. It does not wait
// for other peers to confirm.
func (t Tap) Add(pattern api.Destination) (*Subscription, error) {
	s := newSubscription(t.s.engine, pattern, t.s.options)
	s.tap = t.s
	err := s.engine.attach(s)
	if err != nil {
		s.Close()
	}
	return s, err
}

// Next waits for the next run.
func (t Tap) Next(ctx context.Context) (Run, error) {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.await(ctx, Forever); err != nil {
		return Run{}, err
	}
	b := s.queues[0].batches[s.queues[0].head]
	s.taken++
	s.pop(0)
	run := Run{From: b.from, Records: b.records, Now: s.engine.now() - b.clockOffset}
	if run.Gap = b.gap; run.Gap != nil {
		s.missed = nil // whatever is dropped from now on must have a gap of its own
	}
	return run, nil
}

// End makes Next return api.ErrClosed once the tap is empty.
func (t Tap) End() { t.s.end() }

// buffer is where the subscription's messages wait.
func (s *Subscription) buffer() *Subscription {
	if s.tap != nil {
		return s.tap
	}
	return s
}

// level is the queue in which messages of a priority wait.
func (s *Subscription) level(priority int) int {
	if s.tap != nil {
		return 0
	}
	return priority
}

// throughTaps replaces the subscriptions that feed a tap with that tap, once.
func throughTaps(matches []*Subscription) []*Subscription {
	var taps []*Subscription
	matches = slices.DeleteFunc(matches, func(s *Subscription) bool {
		if s.tap != nil && !slices.Contains(taps, s.tap) {
			taps = append(taps, s.tap)
		}
		return s.tap != nil
	})
	return append(matches, taps...)
}
