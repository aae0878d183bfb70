package topic

import (
	"math"
	"slices"
	"time"

	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
	"example.com/hubless/reliability"
)

// fedFor is how long a subscription counts as a consumer of a stream after its
// last message from it.
const fedFor = 5 * time.Second

// An inlet is the receiving end of one remote stream, and its receiver's sink.
// All its methods need inlets.mu.
type inlet struct {
	*inlets
	from     *wire.Card
	stream   wire.Stream
	group    *group
	receiver *reliability.Receiver

	timer            *time.Timer
	wakeAt, heardAt  reliability.Time
	touched, dropped bool

	fed   map[*Subscription]reliability.Time // when each last had a message
	noted *route                             // the route last entered in fed
	tight []*Subscription                    // those that are over half full
	room  reliability.Room
}

func newInlet(in *inlets, from *wire.Card, stream wire.Stream, g *group, ticket uint64) *inlet {
	i := &inlet{
		inlets: in, from: from, stream: stream, group: g,
		wakeAt: reliability.Never, fed: map[*Subscription]reliability.Time{},
	}
	i.receiver = reliability.NewReceiver(ticket, in.random, i)
	i.timer = time.AfterFunc(reliability.Never, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		if i.wakeAt = reliability.Never; !i.dropped {
			i.poll(in.engine.now())
		}
	})
	return i
}

func (i *inlet) poll(now reliability.Time) {
	e := i.engine
	reply := i.receiver.Poll(now, i.measure)
	if report := reply.Report; report != nil {
		report.Sender = i.from.Epoch
		if len(report.Missing) > 0 {
			e.Counters.NAKs.Add(1)
		}
		if reply.ToGroup {
			e.Port.Emit(wire.KindReport, i.stream, report.Append, i.from.Addr, e.Port.Group(i.group.addr))
		} else {
			e.Port.Emit(wire.KindReport, i.stream, report.Append, i.from.Addr)
		}
	}
	if reply.Wake < i.wakeAt {
		i.wakeAt = reply.Wake
		i.timer.Reset(reply.Wake - now)
	}
}

func (i *inlet) measure() reliability.Room {
	free := math.MaxInt32
	i.tight = slices.DeleteFunc(i.tight, func(s *Subscription) bool {
		bytes, tight := s.room()
		if tight {
			free = min(free, bytes)
		}
		return !tight
	})
	i.room.Consumers = (free + multicast.MaxDatagram - 1) / multicast.MaxDatagram
	i.room.Socket = i.engine.Port.Capacity() / max(len(i.active), 1)
	return i.room
}

// Records implements reliability.Sink. It passes on runs of records that go to
// the same subscriptions, so that their cost is shared.
func (i *inlet) Records(records []byte, keep bool) {
	var to *route
	run := delivery{from: i.from, clockOffset: i.receiver.ClockOffset(), uninvited: i.receiver.Overdrawn(), keep: keep}
	start, at := 0, 0
	for at < len(records) {
		size := wire.RecordSize(records[at:])
		topic, priority := wire.Route(records[at : at+size])
		route := lookup(&i.routes, topic)
		if to == nil || priority != run.priority || route != to && !slices.Equal(route.local, to.local) {
			i.deliver(to, run, records[start:at])
			to, start, run.priority, run.count = route, at, priority, 0
		}
		if topic != nil {
			run.count += wire.Count(records[at:])
		}
		at += size
	}
	i.deliver(to, run, records[start:])
}

func (i *inlet) deliver(to *route, run delivery, records []byte) {
	if to == nil {
		return
	}
	keep := run.keep
	for n, s := range to.local {
		run.records, run.keep = records, keep && n == len(to.local)-1
		switch s.put(run) {
		case putTight:
			if !slices.Contains(i.tight, s) {
				i.tight = append(i.tight, s)
			}
		case putCutOff:
			i.room.Drops++
		}
		if to != i.noted {
			i.fed[s] = i.heardAt
		}
	}
	i.noted = to
}

// Gap implements reliability.Sink. What was lost is unknown, so every
// subscription on the group is told.
func (i *inlet) Gap(cause reliability.Cause) {
	reason := [...]string{
		reliability.Overrun:    "this peer stalled or fell too far behind, and the sender went on without it",
		reliability.Excluded:   "the sender could not reach this peer for a while",
		reliability.SenderLost: "the sender died or became unreachable without closing",
		reliability.Corrupt:    "the sender sent malformed data",
	}[cause]
	for s := range i.group.subscriptions {
		s.buffer().putGap(i.from, i.stream.TopPriority(), reason)
	}
}

func (i *inlet) review(now reliability.Time) {
	if sender, others := i.receiver.HoldsUp(now); sender {
		for _, s := range i.tight {
			s.blame(others)
		}
	}
	i.noted, i.room.Starved, i.room.Idle = nil, false, false
	for s, at := range i.fed {
		if now-at > fedFor {
			delete(i.fed, s)
		}
		i.room.Starved = i.room.Starved || s.isIdle()
	}
	for s := range i.group.subscriptions {
		if i.room.Idle = s.buffer().isIdle(); i.room.Idle {
			break
		}
	}
}
