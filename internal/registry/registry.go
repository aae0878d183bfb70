// Package registry tells every peer what the others subscribe to.
//
// Each peer writes only its own records. It pushes changes to each live peer
// over a link until that one confirms, and pulls when gossip shows it is behind.
package registry

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/wire"
)

// A Listener acts on other peers' records. Calls come one at a time, and a change
// is confirmed to its owner only after the call has returned.
type Listener interface {
	// Met says that a peer is up, and gives the salt of our tickets for it.
	Met(peer *wire.Card, salt uint64)
	// Changed passes a peer's changes, and the salt of its tickets for us.
	Changed(peer *wire.Card, salt uint64, added, removed []wire.Record)
	// Down withdraws all the records of a peer.
	Down(*wire.Card, membership.Departure)
	// Forget follows Down, when the peer is no longer remembered.
	Forget(wire.Epoch)
}

// Config is what a Registry needs of its peer.
type Config struct {
	Links     *link.Links
	Members   *membership.Membership
	Listeners []Listener
}

// A Registry holds this peer's records and a copy of each live peer's.
type Registry struct {
	Config
	digest atomic.Uint64
	work   sync.WaitGroup

	mu       sync.Mutex
	own      log
	leaving  bool
	remotes  map[wire.Epoch]*remote
	progress chan struct{} // closed and replaced after each exchange
}

// A remote is another peer, up or remembered.
type remote struct {
	card      *wire.Card
	salt      uint64 // ours for it
	theirSalt uint64
	replica   replica
	confirmed uint64 // the version of our records that it holds
	told      uint64 // the version of its records that it knows we hold
	rumoured  uint64 // the version that gossip says it is at
	late      bool   // it has missed a window, and not answered since

	wake chan struct{}
	stop context.CancelFunc // nil while it is down
}

// New returns an empty registry, whose Config must be set before any peer is up.
func New() *Registry {
	r := &Registry{own: newLog(), remotes: map[wire.Epoch]*remote{}, progress: make(chan struct{})}
	r.digest.Store(r.own.version)
	return r
}

// Ticket draws a number that nobody can have seen before. It is never zero.
func Ticket() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return binary.LittleEndian.Uint64(b[:]) | 1
}

// Publish adds a record, and returns its ID. Sync waits for it to spread.
func (r *Registry) Publish(record wire.Record) (id uint64) {
	r.change(func() { id = r.own.add(record) })
	return id
}

// Withdraw deletes a record.
func (r *Registry) Withdraw(id uint64) { r.change(func() { r.own.remove(id) }) }

// Leave tells the others that this peer is closing, and waits as Sync does.
func (r *Registry) Leave(ctx context.Context) {
	r.change(func() { r.leaving, r.own.version = true, r.own.version+1 })
	_ = r.Sync(ctx) // those that miss it find out as they would of a crash
}

func (r *Registry) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	r.digest.Store(r.own.version)
	for _, p := range r.remotes {
		p.nudge()
	}
}

// Sync waits until every live peer has confirmed this peer's records as they
// are now, and has given its own. One that takes longer than link.Window does
// not count as reachable, and is not waited for again until it has answered.
func (r *Registry) Sync(ctx context.Context) error {
	window, cancel := context.WithTimeout(ctx, link.Window)
	defer cancel()
	r.mu.Lock()
	version := r.own.version
	var awaited []*remote
	for _, p := range r.remotes {
		p.nudge()
		awaited = append(awaited, p)
	}
	for len(awaited) > 0 {
		if p := awaited[0]; p.stop == nil || p.late || p.has(version) {
			awaited = awaited[1:]
			continue
		}
		progress := r.progress
		r.mu.Unlock()
		select {
		case <-progress:
		case <-window.Done():
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if r.mu.Lock(); window.Err() != nil && ctx.Err() == nil {
			for _, p := range awaited {
				p.late = p.stop != nil && !p.has(version)
			}
		}
	}
	r.mu.Unlock()
	return nil
}

// Confirmed reports whether a live peer has this peer's records as they are now.
func (r *Registry) Confirmed(epoch wire.Epoch) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.remotes[epoch]
	return p != nil && p.stop != nil && p.confirmed == r.own.version
}

// Close stops all exchanges. The membership must be closed first.
func (r *Registry) Close() {
	r.mu.Lock()
	for _, p := range r.remotes {
		r.halt(p)
	}
	r.mu.Unlock()
	r.work.Wait()
}

// Up implements membership.Observer.
func (r *Registry) Up(card *wire.Card) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.remotes[card.Epoch]
	if p == nil {
		p = &remote{card: card, salt: Ticket()}
		r.remotes[card.Epoch] = p
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	wake := make(chan struct{}, 1)
	p.wake = wake
	for _, l := range r.Listeners {
		l.Met(card, p.salt)
	}
	r.work.Go(func() { r.follow(ctx, p, wake) })
}

// Down implements membership.Observer.
func (r *Registry) Down(card *wire.Card, why membership.Departure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.remotes[card.Epoch]
	r.halt(p)
	p.replica, p.confirmed, p.told, p.late = replica{}, 0, 0, false
	for _, l := range r.Listeners {
		l.Down(card, why)
	}
}

// Forget implements membership.Observer.
func (r *Registry) Forget(epoch wire.Epoch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.remotes, epoch)
	for _, l := range r.Listeners {
		l.Forget(epoch)
	}
}

// Digest implements membership.Observer.
func (r *Registry) Digest() uint64 { return r.digest.Load() }

// Gossiped implements membership.Observer.
func (r *Registry) Gossiped(from wire.Epoch, digest uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.remotes[from]; p != nil && digest > p.replica.version {
		p.rumoured = digest
		p.nudge()
	}
}

func (r *Registry) halt(p *remote) {
	if p.stop != nil {
		p.stop()
		p.stop = nil
		r.progressed()
	}
}

func (r *Registry) progressed() {
	close(r.progress)
	r.progress = make(chan struct{})
}

// has reports whether p holds a version of our records, and has given its own.
func (p *remote) has(version uint64) bool { return p.confirmed >= version && p.replica.version > 0 }

func (p *remote) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}
