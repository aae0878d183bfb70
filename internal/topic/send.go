package topic

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
	"example.com/hubless/reliability"
)

const (
	// maxBacklog is how many bytes may wait for a lane's pump before Send waits too.
	maxBacklog = 256 << 10
	warmAhead  = 4 << 10
)

// A lane is the sending end of one stream.
//
// Senders append to the backlog, and the pump takes it whole. So an idle lane
// sends each message at once, and batches form only while the pump is busy.
type lane struct {
	engine *Engine
	stream wire.Stream
	wake   chan struct{}

	mu         sync.Mutex
	routes     routeCache
	serial     uint64 // of the last message
	backlog    []byte
	lastRecord int           // where the backlog's last record starts
	lastRoute  *route        // and where it goes
	scratch    []byte        // for encoding what stays on this peer
	room       chan struct{} // closed when the backlog is taken; nil if nobody waits
	latest     *route        // of the last message for other peers
	mixed      bool          // some waiting message has another audience than the one before
	closed     bool
	unlogged   bool         // it has carried a message that no log has
	vanished   []*wire.Card // peers that went without confirming, since the last flush

	stampedAt  reliability.Time // the last reading of the clock
	stamped    uint64           // the serial that it was for
	stampsLeft int              // how many more may share it; the pump ends that

	senderMu sync.Mutex
	sender   *reliability.Sender[wire.Epoch]
	flushes  []*flush
}

// Send passes a valid message to every subscription that matches a topic. It
// waits only while one of them, or the network, has no room.
func (e *Engine) Send(ctx context.Context, to api.Destination, m *api.Message) (api.ID, error) {
	return e.send(ctx, to, m, false)
}

// Publish is Send for a message that already has its ID and timestamp.
func (e *Engine) Publish(ctx context.Context, m *api.Message) error {
	_, err := e.send(ctx, m.Destination, m, true)
	return err
}

// Stream is the stream that carries a topic at a priority.
func (m *Mapping) Stream(topic string, priority int) wire.Stream {
	return wire.StreamOf(m.group(topic), priority)
}

func (e *Engine) send(ctx context.Context, to api.Destination, m *api.Message, stamped bool) (api.ID, error) {
	stream := e.Mapping.Stream(to.Name(), m.Priority())
	l := e.lanes[stream].Load()
	if l == nil {
		if l = e.openLane(stream); l == nil {
			return api.ID{}, api.ErrClosed
		}
	}
	route, err := l.enter(ctx, to.Name())
	if err != nil {
		return api.ID{}, err
	}
	l.serial++
	stamp := l.stamp(m)
	if stamped {
		stamp.Serial, stamp.Timestamp = m.ID.Serial, m.Timestamp.UnixMicro()
	} else {
		l.unlogged = true
	}
	if route.audience != 0 {
		l.queue(route, to, m, stamp)
	}
	if len(route.local) > 0 {
		l.scratch = wire.AppendMessage(l.scratch, to, m, stamp)
		for _, s := range route.local {
			s.put(delivery{records: l.scratch, count: 1, priority: m.Priority(), from: e.Self})
		}
		l.scratch = reusable(l.scratch[:0])
	}
	l.mu.Unlock()
	return api.ID{Origin: e.Self.Epoch, Serial: stamp.Serial}, nil
}

// queue adds a message to the backlog, in the last record if it can. It needs l.mu.
func (l *lane) queue(r *route, to api.Destination, m *api.Message, stamp wire.Stamp) {
	size, extended := len(l.backlog), false
	if size > 0 && r == l.lastRoute {
		l.backlog, extended = wire.ExtendRecord(l.backlog, l.lastRecord, m, stamp)
	}
	if !extended {
		l.backlog, l.lastRecord, l.lastRoute = wire.AppendMessage(l.backlog, to, m, stamp), size, r
	}
	if size == 0 {
		l.nudge()
	} else if end := len(l.backlog); size/warmAhead != end/warmAhead {
		// The pump's core last read this memory. Claiming it in bulk is far cheaper
		// than waiting for it line by line, at each unlock.
		clear(l.backlog[end:min(end+warmAhead, cap(l.backlog))])
	}
}

// reusable lets go of an empty buffer that one large message has blown up.
func reusable(buffer []byte) []byte {
	if len(buffer) == 0 && cap(buffer) > 8*maxBacklog {
		return nil
	}
	return buffer
}

// stamp needs l.mu. Reading the clock is a third of the cost of a send, so in a
// burst of over a million messages a second, a few in a row share a reading.
func (l *lane) stamp(m *api.Message) wire.Stamp {
	const burst = 8
	e, lasts := l.engine, m.TimeToLive == 0 && m.Expiration.IsZero()
	if l.stampsLeft--; l.stampsLeft < 0 || len(l.backlog) == 0 || !lasts {
		now := e.now()
		if l.stampsLeft = 0; now-l.stampedAt < time.Duration(l.serial-l.stamped)*time.Microsecond {
			l.stampsLeft = burst - 1
		}
		l.stampedAt, l.stamped = now, l.serial
	}
	now := l.stampedAt
	stamp := wire.Stamp{
		Serial:    uint64(l.stream)<<56 | l.serial,
		Timestamp: (e.wallOffset.Load() + int64(now)) / int64(time.Microsecond),
	}
	if !lasts {
		stamp.Deadline = wire.Deadline(m, now)
	}
	return stamp
}

// enter waits until all of a topic's route has room, and returns holding l.mu.
func (l *lane) enter(ctx context.Context, topic string) (*route, error) {
	// One that has waited may overfill a little, so that a busier one cannot starve it.
	for limit := maxBacklog; ; limit = 4 * maxBacklog {
		l.mu.Lock()
		if l.closed {
			l.mu.Unlock()
			return nil, api.ErrClosed
		}
		route := lookup(&l.routes, topic)
		if route.audience != 0 && route != l.latest {
			l.mixed = l.mixed || l.latest != nil && l.latest.audience != route.audience
			l.latest = route
		}
		full := slices.IndexFunc(route.local, (*Subscription).isFull)
		if full < 0 && (route.audience == 0 || len(l.backlog) < limit) {
			return route, nil
		}

		var err error
		if full >= 0 {
			l.mu.Unlock()
			err = route.local[full].awaitRoom(ctx, func() bool { return l.othersStarve(route) })
		} else {
			err = l.awaitRoom(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// awaitRoom releases l.mu, and waits for the pump to take the backlog.
func (l *lane) awaitRoom(ctx context.Context) error {
	if l.room == nil {
		l.room = make(chan struct{})
	}
	room := l.room
	l.mu.Unlock()
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// releaseWaiters needs l.mu.
func (l *lane) releaseWaiters() {
	if l.room != nil {
		close(l.room)
		l.room = nil
	}
}

// othersStarve reports whether any consumer on a route has nothing to do.
func (l *lane) othersStarve(r *route) bool {
	l.senderMu.Lock()
	defer l.senderMu.Unlock()
	return slices.ContainsFunc(r.local, (*Subscription).isIdle) || r.audience != 0 && l.sender.Starved()
}

// openLane returns nil once the engine is closed to sends.
func (e *Engine) openLane(stream wire.Stream) *lane {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l := e.lanes[stream].Load(); l != nil || e.closed {
		return l
	}
	l := &lane{
		engine: e, stream: stream, wake: make(chan struct{}, 1),
		routes: routeCache{table: &e.routes, outbound: true},
		sender: reliability.NewSender[wire.Epoch](reliability.SenderConfig{
			SegmentSize: e.Port.DatagramSize() - seal.Overhead - wire.SegmentHeaderSize,
			Headroom:    wire.HeaderSize,
			Seal:        e.Port.Cipher(wire.KindData, stream).Seal,
		}),
	}
	for _, a := range e.audiences {
		l.add(a)
	}
	e.lanes[stream].Store(l)
	e.work.Go((&pump{lane: l}).run)
	return l
}

func (l *lane) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lane) onReport(now reliability.Time, from wire.Epoch, report *wire.Report) {
	l.senderMu.Lock()
	l.sender.OnReport(now, from, report)
	l.senderMu.Unlock()
	l.nudge()
}
