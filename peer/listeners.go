package peer

import (
	"context"
	"maps"
	"sync"
	"time"

	"example.com/hubless/internal/topic"
)

// listeners holds the running calls to Listen, so that Close can let them finish.
type listeners struct {
	mu      sync.Mutex
	running map[chan struct{}]*topic.Subscription // each channel is closed on return
}

func (l *listeners) add(s *topic.Subscription) (remove func()) {
	done := make(chan struct{})
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		l.running = map[chan struct{}]*topic.Subscription{}
	}
	l.running[done] = s
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running, done)
		close(done)
	}
}

// wait returns when the listeners have, or when none makes progress. A listener
// may well be stuck, or be the one that is closing the peer.
func (l *listeners) wait(ctx context.Context) {
	l.mu.Lock()
	running := maps.Clone(l.running)
	l.mu.Unlock()
	progress := func() (taken uint64) {
		for _, s := range running {
			taken += s.Taken()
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
