package peer

import (
	"context"
	"maps"
	"sync"
	"time"

	"example.com/hubless/internal/topic"
)

// A consumerSet holds the open consumers and their running listeners, so that
// closing the peer can let those finish.
type consumerSet struct {
	mu        sync.Mutex
	open      map[*Consumer]struct{}
	listeners map[chan struct{}]*Consumer // each channel is closed on return
	closed    bool
}

func (set *consumerSet) add(c *Consumer) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.open == nil {
		set.open = map[*Consumer]struct{}{}
	}
	set.open[c] = struct{}{}
	return !set.closed
}

func (set *consumerSet) remove(c *Consumer) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.open, c)
}

// of lists the consumers of a session, or all for nil.
func (set *consumerSet) of(s *Session) (consumers []*Consumer) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for c := range set.open {
		if s == nil || c.session == s {
			consumers = append(consumers, c)
		}
	}
	return consumers
}

func (set *consumerSet) listen(c *Consumer) (returned func()) {
	done := make(chan struct{})
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.listeners == nil {
		set.listeners = map[chan struct{}]*Consumer{}
	}
	set.listeners[done] = c
	return func() {
		set.mu.Lock()
		defer set.mu.Unlock()
		delete(set.listeners, done)
		close(done)
	}
}

// close lets the listeners finish, and then settles every lease.
func (set *consumerSet) close(ctx context.Context) {
	set.mu.Lock()
	set.closed = true
	set.mu.Unlock()
	var leased []*Consumer
	for _, c := range set.of(nil) {
		if c.leased != nil {
			c.leased.Stop()
			leased = append(leased, c)
		}
	}
	set.awaitListeners(ctx)
	var closing sync.WaitGroup
	for _, c := range leased {
		closing.Go(func() {
			c.session.abandon(ctx, "its consumer's peer was closed")
			c.leased.Close(ctx)
		})
	}
	closing.Wait()
}

// awaitListeners returns when the listeners have, or when none makes progress. A
// listener may well be stuck, or be the one that is closing the peer.
func (set *consumerSet) awaitListeners(ctx context.Context) {
	set.mu.Lock()
	running := maps.Clone(set.listeners)
	set.mu.Unlock()
	progress := func() (taken uint64) {
		for _, c := range running {
			taken += c.taken()
		}
		return taken
	}
	check := time.NewTicker(topic.ConsumerPatience)
	defer check.Stop()
	before := progress()
	for done := range running {
		for returned := false; !returned; {
			select {
			case <-done:
				returned = true
			case <-check.C:
				now := progress()
				if now == before {
					return
				}
				before = now
			case <-ctx.Done():
				return
			}
		}
	}
}
