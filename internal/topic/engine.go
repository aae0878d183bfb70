// Package topic carries topic messages between Send and the subscriptions, on
// this peer and over reliable multicast.
//
// Outward: Send encodes a message into the backlog of a lane, one for each
// stream, whose pump drives a reliability.Sender. Inward: the socket reader
// drives one inlet, a reliability.Receiver, for each remote stream, and copies
// runs of records into the buffers of the subscriptions that match.
//
// Locks are taken in this order: Engine.subscribing, the registry's,
// Engine.mu or Engine.inlets.mu, lane.senderMu, lane.mu, routeTable.mu,
// Subscription.mu, watchList.mu.
package topic

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/registry"
	"example.com/hubless/internal/wire"
	"example.com/hubless/reliability"
)

// Config is what an Engine needs of its peer.
type Config struct {
	Self     *wire.Card
	Mapping  *Mapping
	Port     *datagram.Port
	Registry *registry.Registry
	// Probe asks whether a peer that has gone quiet is still running.
	Probe func(wire.Epoch)
	// Trouble reports to the application. It does not wait.
	Trouble func(error)
}

// Counters are an Engine's totals.
type Counters struct {
	Received, Datagrams, Repairs, NAKs, Gaps atomic.Uint64
}

// An Engine is one peer's topics.
type Engine struct {
	Config
	Counters Counters
	started  time.Time
	// wallOffset turns now into nanoseconds since 1970. Reading one clock for
	// each message, not two, halves the largest cost of a send.
	wallOffset atomic.Int64
	routes     routeTable
	watch      watchList
	inlets     inlets

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	lanes [2 * wire.MaxGroups]atomic.Pointer[lane]

	mu        sync.Mutex
	audiences map[wire.Epoch]*audience
	closed    bool // to sends

	subscribing   sync.Mutex
	subscriptions int
	draining      bool // closed to subscriptions
}

// New returns a running engine.
func New(config Config) *Engine {
	e := &Engine{
		Config: config, started: time.Now().Add(-time.Second), // so that no time is zero
		audiences: map[wire.Epoch]*audience{},
	}
	e.watch.subscriptions = map[*Subscription]struct{}{}
	e.inlets.init(e)
	e.followWallClock()
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.work.Go(e.supervise)
	return e
}

func (e *Engine) now() reliability.Time { return time.Since(e.started) }

func (e *Engine) followWallClock() {
	// Smaller changes are noise between the two readings, and would let timestamps go back.
	now := time.Now()
	offset := now.UnixNano() - int64(now.Sub(e.started))
	if time.Duration(offset-e.wallOffset.Load()).Abs() > time.Millisecond {
		e.wallOffset.Store(offset)
	}
}

// Sent is how many messages Send has accepted.
func (e *Engine) Sent() (sent uint64) {
	for l := range e.eachLane {
		l.mu.Lock()
		sent += l.serial
		l.mu.Unlock()
	}
	return sent
}

// Stop ends all transmission, and returns a function that waits for the end.
// Closing the port in between releases a pump that waits for the link.
func (e *Engine) Stop() (wait func()) {
	e.cancel()
	return func() {
		e.work.Wait()
		e.inlets.close()
	}
}

// OnPackets takes in data, heartbeats and reports from the socket reader.
func (e *Engine) OnPackets(packets []datagram.Packet) {
	now, inward := e.now(), false
	var report wire.Report
	for i := range packets {
		// A report starts with the epoch of the sender that it is for.
		p := &packets[i]
		if p.Kind != wire.KindReport || len(p.Payload) < len(wire.Epoch{}) || wire.Epoch(p.Payload) != e.Self.Epoch {
			inward = true
		} else if report.Decode(p.Payload) != nil {
			e.Port.Drops.Malformed.Add(1)
		} else if l := e.lanes[p.Stream].Load(); l != nil {
			l.onReport(now, p.Epoch, &report)
		}
	}
	if inward {
		e.inlets.onPackets(now, packets)
	}
}

func (e *Engine) gapError(from *wire.Card, s *Subscription, reason string) *api.GapError {
	e.Counters.Gaps.Add(1)
	return &api.GapError{Sender: from.Name, Destination: s.pattern, Reason: reason}
}
