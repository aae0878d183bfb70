package peer

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"example.com/hubless/api"
)

const (
	// maxTrouble bounds the errors that wait for a slow callback.
	maxTrouble = 1024
	// troubleGrace is how long closing waits for the callback, which may itself
	// be what is closing the peer.
	troubleGrace = time.Second
)

// A troubleQueue passes errors to the application, so that no part of the peer
// ever waits for user code.
type troubleQueue struct {
	handle func(error)

	mu      sync.Mutex
	waiting []error
	emptied chan struct{} // closed when the queue is done; nil while nothing runs
}

func newTroubleQueue(handle func(error), log *slog.Logger) *troubleQueue {
	if handle == nil {
		handle = func(err error) { log.Warn("hubless", "error", err) }
	}
	return &troubleQueue{handle: handle}
}

// errFlood stands for the errors past maxTrouble. Since a gap may be among them,
// it matches api.ErrGap.
var errFlood = fmt.Errorf("more trouble than the OnError callback can take, so make it faster; perhaps among it: %w", api.ErrGap)

func (q *troubleQueue) add(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= maxTrouble {
		q.waiting[len(q.waiting)-1] = errFlood
		return
	}
	q.waiting = append(q.waiting, err)
	if q.emptied == nil {
		q.emptied = make(chan struct{})
		go q.run()
	}
}

func (q *troubleQueue) run() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 {
		err := q.waiting[0]
		q.waiting = q.waiting[1:]
		q.mu.Unlock()
		q.handle(err)
		q.mu.Lock()
	}
	close(q.emptied)
	q.waiting, q.emptied = nil, nil
}

// wait lets the callback finish, so that a program that then exits has said all.
func (q *troubleQueue) wait() {
	q.mu.Lock()
	emptied := q.emptied
	q.mu.Unlock()
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(troubleGrace):
		}
	}
}
