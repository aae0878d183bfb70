// Package intake is the consuming side of queues: it leases messages from every
// peer that holds some, this one included, and settles them.
package intake

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/wire"
)

const (
	tickEvery = 100 * time.Millisecond
	// A line that nothing uses is closed after keepLine.
	keepLine = 5 * time.Second
)

// An Intake is one peer's consumers of queues, and their lines to the holders.
type Intake struct {
	*catalog.Env
	serveLocal func(net.Conn)
	wake       chan struct{}

	mu        sync.Mutex // never held while calling the directory to publish
	lines     map[wire.Epoch]*line
	consumers map[*Consumer]struct{}
	lastID    uint64 // of attachments and tickets
	stale     bool   // some consumer may lack an attachment
}

// New returns a running intake. serveLocal is this peer's own holder.
func New(env *catalog.Env, serveLocal func(net.Conn)) *Intake {
	in := &Intake{
		Env: env, serveLocal: serveLocal, wake: make(chan struct{}, 1),
		lines: map[wire.Epoch]*line{}, consumers: map[*Consumer]struct{}{},
	}
	in.Go(in.run)
	return in
}

func (in *Intake) run() {
	tick := time.NewTimer(tickEvery)
	defer tick.Stop()
	for changed := in.Directory.Watch(); ; {
		in.mu.Lock()
		ticks := tick.C
		if len(in.lines) == 0 && !in.stale {
			ticks = nil
		}
		in.mu.Unlock()
		select {
		case <-changed:
			changed = in.Directory.Watch()
			in.attachAll(true)
		case <-ticks:
			tick.Reset(tickEvery)
			in.attachAll(false)
			in.tick()
		case <-in.wake:
		case <-in.Life.Done():
			return
		}
	}
}

func (in *Intake) attachAll(force bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if force || in.stale {
		in.stale = false
		for c := range in.consumers {
			c.attach()
		}
	}
}

func (in *Intake) tick() {
	in.mu.Lock()
	defer in.mu.Unlock()
	now := time.Now()
	for c := range in.consumers {
		c.tick(now)
	}
	for _, l := range in.lines {
		l.tick(now)
	}
}

// OnLoss tells a queue's consumers when messages may have ended with their holder.
func (in *Intake) OnLoss(peer *wire.Card, role wire.Role) {
	if role.Holds == "" || peer.Stored() && !catalog.IsFeed(role.Holds) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for c := range in.consumers {
		if c.Queue == role.Holds && !c.browse && len(c.gaps) < maxGaps {
			c.gaps = append(c.gaps, &api.GapError{
				Sender: peer.Name, Destination: c.Destination,
				Reason: "the sender died or became unreachable, and what it held was not stored",
			})
			c.signal()
		}
	}
}

// maxGaps bounds the unread gaps of one consumer.
const maxGaps = 1024

// Purge removes what is not leased from a queue on every live peer, and returns
// how many messages that was.
func (in *Intake) Purge(ctx context.Context, queue string) (count int, err error) {
	var answers []*answer
	in.mu.Lock()
	for _, peer := range in.Directory.Peers() {
		answers = append(answers, in.line(peer).ask(&wire.LeaseFrame{Op: wire.OpPurge, Name: queue, Durable: true}))
	}
	in.mu.Unlock()
	for _, a := range answers {
		if failure := a.wait(ctx); failure != nil && in.Directory.Up(a.peer.Epoch) {
			err = fmt.Errorf("purge %q: %w: try again", queue, failure)
		} else if failure == nil {
			count += a.count
		}
	}
	return count, err
}
