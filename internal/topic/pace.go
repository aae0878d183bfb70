package topic

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/hubless/internal/wire"
)

const (
	// ConsumerPatience is how long a full subscription may hold up a sender
	// while its consumer takes nothing, or while other consumers are idle and it
	// takes less than half its buffer. It is then cut loose until it has drained.
	ConsumerPatience = 3 * time.Second

	reviewEvery = 100 * time.Millisecond
	// A consumer is idle once this many reviews in a row find its buffer empty,
	// and a complaint of a sender stands for as many.
	steadyReviews = 3

	// maxOverdraft bounds what new senders, each within its first credit, can add
	// to a full buffer.
	maxOverdraft = 1 << 30
)

// pace is how well a subscription's consumer keeps up. It needs Subscription.mu.
type pace struct {
	taken, takenBefore uint64
	freed              int // bytes since it last showed a fair pace

	watched                bool
	emptyReviews           int
	blamed, blamedByOthers int // reviews for which the last complaint stands
	stalled, hindering     time.Duration

	// missed is nil unless the consumer is cut loose. It holds the senders whose
	// messages have been dropped since.
	missed map[wire.Epoch]struct{}
}

// A watchList holds the subscriptions that have had work lately, so that idle
// ones cost nothing.
type watchList struct {
	mu            sync.Mutex
	subscriptions map[*Subscription]struct{}
}

// supervise counts reviews rather than time, so a pause of the whole process is
// held against no consumer.
func (e *Engine) supervise() {
	ticker := time.NewTicker(reviewEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-e.ctx.Done():
			return
		}
		e.watch.mu.Lock()
		watched := slices.Collect(maps.Keys(e.watch.subscriptions))
		e.watch.mu.Unlock()
		for _, s := range watched {
			s.review()
		}
		e.inlets.review(e.now())
		e.followWallClock()
	}
}

func (s *Subscription) review() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recalled.Store(true) // so that a slow listener shows its progress
	if s.occupied == 0 && !s.lent || s.discarded || s.isEnded && s.listeners == 0 {
		if s.emptyReviews++; s.emptyReviews >= steadyReviews {
			s.busy.Store(false)
			s.setWatched(false)
			s.spare = nil // it keeps its last batch alive
		}
		s.stalled, s.hindering = 0, 0
		return
	}
	s.emptyReviews = 0
	s.busy.Store(true)

	if s.taken != s.takenBefore {
		s.takenBefore, s.stalled = s.taken, 0
	} else if s.blamed > 0 || s.isFull() {
		s.stalled += reviewEvery
	}
	if s.freed >= s.options.Buffer/2 {
		s.freed, s.hindering = 0, 0
	} else if s.blamedByOthers > 0 {
		s.hindering += reviewEvery
	}
	if s.blamed > 0 && max(s.stalled, s.hindering) >= ConsumerPatience {
		s.cutLoose()
	}
	s.blamed, s.blamedByOthers = max(s.blamed-1, 0), max(s.blamedByOthers-1, 0)
}

func (s *Subscription) watch() {
	if !s.watched {
		s.setWatched(true)
	}
}

func (s *Subscription) setWatched(watched bool) {
	list := &s.engine.watch
	list.mu.Lock()
	defer list.mu.Unlock()
	if s.watched = watched; watched {
		list.subscriptions[s] = struct{}{}
	} else {
		delete(list.subscriptions, s)
	}
}

// blame notes that a sender waits, and whether other consumers are idle meanwhile.
func (s *Subscription) blame(othersIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size < s.options.Buffer-s.options.Buffer/8 {
		return // it waits for another subscription
	}
	if s.blamed = steadyReviews; othersIdle {
		s.blamedByOthers = steadyReviews
	}
}

func (s *Subscription) cutLoose() {
	if s.missed == nil {
		s.missed = map[wire.Epoch]struct{}{}
	}
	s.stalled, s.hindering, s.blamed, s.blamedByOthers = 0, 0, 0, 0
	s.resize(0)
}

// refuses reports whether what arrives now must be dropped.
func (s *Subscription) refuses(uninvited bool) bool {
	if s.isFull() && (uninvited || s.stalled >= ConsumerPatience || s.size-s.options.Buffer > maxOverdraft) {
		s.cutLoose()
	}
	return s.missed != nil
}

// drop queues one gap for each sender, behind all that the consumer has yet to take.
func (s *Subscription) drop(from *wire.Card) putResult {
	if _, told := s.missed[from.Epoch]; told || s.size-s.options.Buffer > 2*maxOverdraft {
		return putCutOff
	}
	s.missed[from.Epoch] = struct{}{}
	s.push(0, batch{from: from, gap: s.engine.gapError(from, s,
		"this consumer did not keep up, and its buffer was full: make it faster, or give it a larger buffer")})
	return putCutOff
}

// resize keeps all that follows from the buffer's size.
func (s *Subscription) resize(change int) {
	if s.size += change; s.size == 0 {
		s.missed = nil // it has caught up
	}
	full := s.size >= s.options.Buffer && s.missed == nil && !s.isEnded
	if full != s.full.Load() {
		s.full.Store(full)
	}
	// Waking a sender for every message freed would cost more than the message.
	if s.roomMade != nil && (s.size <= s.options.Buffer/2 || s.missed != nil || s.isEnded) {
		close(s.roomMade)
		s.roomMade = nil
	}
}

func (s *Subscription) isFull() bool { return s.full.Load() }
func (s *Subscription) isIdle() bool { return !s.busy.Load() }

// room returns the free bytes, if they are few enough to hold senders back.
func (s *Subscription) room() (free int, tight bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.options.Buffer-s.size, 0), s.size > s.options.Buffer/2 && s.missed == nil && !s.isEnded
}

// awaitRoom holds back a sender on this peer for a while, if the buffer is full.
func (s *Subscription) awaitRoom(ctx context.Context, othersIdle func() bool) error {
	s.blame(othersIdle())
	s.mu.Lock()
	if !s.isFull() {
		s.mu.Unlock()
		return nil
	}
	if s.roomMade == nil {
		s.roomMade = make(chan struct{})
	}
	roomMade := s.roomMade
	s.mu.Unlock()
	select {
	case <-roomMade:
	case <-time.After(reviewEvery):
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
