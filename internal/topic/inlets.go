package topic

import (
	"math/rand/v2"
	"sync"
	"time"

	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
	"example.com/hubless/reliability"
)

// inlets is the receiving side: an inlet for each remote stream that has called us.
type inlets struct {
	engine *Engine

	mu      sync.Mutex
	salts   map[wire.Epoch]uint64
	joined  map[int]*group
	streams map[streamID]*inlet
	active  map[*inlet]struct{} // those that have had packets lately
	routes  routeCache
	random  *rand.Rand
	closed  bool

	load    multicast.Load
	ballast []byte
	busyAt  reliability.Time

	touched   []*inlet
	heartbeat wire.Heartbeat
	report    wire.Report
}

type streamID struct {
	sender wire.Epoch
	stream wire.Stream
}

func (in *inlets) init(e *Engine) {
	in.engine, in.routes = e, routeCache{table: &e.routes}
	in.salts, in.joined = map[wire.Epoch]uint64{}, map[int]*group{}
	in.streams, in.active = map[streamID]*inlet{}, map[*inlet]struct{}{}
	in.random = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
}

func (in *inlets) onPackets(now reliability.Time, packets []datagram.Packet) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.weigh(len(packets) * len(packets[0].Payload))
	var i *inlet
	for n := range packets {
		p := &packets[n]
		if p.Kind == wire.KindReport {
			in.overhear(now, p)
			continue
		}
		if i == nil || i.stream != p.Stream || i.from != p.From {
			if i = in.find(p); i == nil {
				continue
			}
			if !i.touched {
				i.touched, in.touched = true, append(in.touched, i)
			}
		}
		in.onPacket(now, i, p)
	}
	for _, i := range in.touched {
		i.touched, i.heardAt, in.active[i] = false, now, struct{}{}
		i.poll(now)
	}
	in.touched = in.touched[:0]
}

func (in *inlets) onPacket(now reliability.Time, i *inlet, p *datagram.Packet) {
	drops := &in.engine.Port.Drops
	var segment wire.Segment
	switch {
	case p.Kind == wire.KindData && segment.Decode(p.Payload) == nil:
		if !i.receiver.OnData(now, p.Seq, &segment) {
			drops.Replayed.Add(1)
		}
	case p.Kind == wire.KindHeartbeat && in.heartbeat.Decode(p.Payload) == nil:
		i.receiver.OnHeartbeat(now, &in.heartbeat)
	default:
		drops.Malformed.Add(1)
	}
}

func (in *inlets) overhear(now reliability.Time, p *datagram.Packet) {
	if in.report.Decode(p.Payload) != nil {
		return // its addressee counts it
	}
	if i := in.streams[streamID{in.report.Sender, p.Stream}]; i != nil {
		i.receiver.Overhear(now, &in.report)
	}
}

// find returns the inlet for a packet, or nil if we do not receive its stream.
func (in *inlets) find(p *datagram.Packet) *inlet {
	id := streamID{p.Epoch, p.Stream}
	if i := in.streams[id]; i != nil {
		return i
	}
	g, salt := in.joined[p.Stream.Group()], in.salts[p.Epoch]
	if g == nil || salt == 0 || in.closed {
		return nil
	}
	in.streams[id] = newInlet(in, p.From, p.Stream, g, g.ticket^salt)
	return in.streams[id]
}

func (in *inlets) met(sender wire.Epoch, salt uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.salts[sender] = salt
}

// abandon is for a sender that has gone. One that may return keeps its places.
func (in *inlets) abandon(sender wire.Epoch, forGood bool) {
	in.mu.Lock()
	for group := range in.joined {
		for _, priority := range [...]int{0, 9} {
			if i := in.streams[streamID{sender, wire.StreamOf(group, priority)}]; i != nil {
				i.receiver.Abandon()
			}
		}
	}
	in.mu.Unlock()
	if forGood {
		in.forget(sender)
	}
}

func (in *inlets) forget(sender wire.Epoch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.salts, sender)
	in.drop(func(id streamID) bool { return id.sender == sender })
}

func (in *inlets) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.drop(func(streamID) bool { return true })
}

// drop needs in.mu.
func (in *inlets) drop(which func(streamID) bool) {
	for id, i := range in.streams {
		if which(id) {
			i.dropped = true
			i.timer.Stop()
			delete(in.streams, id)
			delete(in.active, i)
		}
	}
}

// restAfter is how long after its last packet a stream stops taking a share of
// the socket buffer.
const restAfter = time.Second

// review passes on what the senders say of our consumers, and the reverse.
func (in *inlets) review(now reliability.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := range in.active {
		i.review(now)
		if now-i.heardAt > restAfter {
			i.receiver.Trim()
			delete(in.active, i)
		}
	}
	if in.load.Busy() {
		in.busyAt = now
	}
	if in.load.Add(0); now-in.busyAt > 5*restAfter { // not sooner, since making it again is costly
		in.ballast = nil
	}
}

// ballastSize is held, and never touched, while messages pour in. Without it a
// program with a small heap collects garbage a hundred times a second, which
// costs a quarter of its rate.
const ballastSize = 96 << 20

func (in *inlets) weigh(bytes int) {
	if in.load.Add(bytes); in.ballast == nil && in.load.Busy() {
		in.ballast, in.busyAt = make([]byte, ballastSize), in.engine.now()
	}
}
