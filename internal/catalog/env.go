package catalog

import (
	"context"
	"sync"
	"time"

	"example.com/hubless/internal/directory"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// Env is what the parts that store messages share.
type Env struct {
	Self      *wire.Card
	Store     *localstore.Store
	Directory *directory.Directory
	Links     *link.Links
	// Trouble reports to the application, and Probe asks whether a peer is still
	// running. Neither waits.
	Trouble func(error)
	Probe   func(wire.Epoch)
	// Life ends when the peer stops.
	Life context.Context

	mu   sync.Mutex
	work sync.WaitGroup
}

// Go runs f in the background, unless the peer has stopped.
func (e *Env) Go(f func()) (started bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if started = e.Life.Err() == nil; started {
		e.work.Go(f)
	}
	return started
}

// Wait waits for all that Go has started. Life must have ended.
func (e *Env) Wait() {
	e.Go(nil) // starts nothing, but follows any call that was under way
	e.work.Wait()
}

// Sleep waits for d, or for a signal if wake is not nil. It reports false if the peer has stopped.
func (e *Env) Sleep(d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-e.Life.Done():
	}
	return e.Life.Err() == nil
}
