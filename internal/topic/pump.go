package topic

import (
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
	"example.com/hubless/reliability"
)

// A pump drives a lane's sender, and does its I/O outside every lock.
type pump struct {
	*lane
	loaded               []byte // what the sender is cutting up; the next backlog's buffer
	loadedSerial         uint64
	loadedMixed          bool
	repairs              [][]byte
	loadedAt, surveyedAt reliability.Time
	othersIdle           bool // on lanes whose sender waits for this one
	load                 multicast.Load
	pinned               bool
	failedAt             time.Time
}

func (p *pump) run() {
	e := p.engine
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	defer runtime.UnlockOSThread()
	for e.ctx.Err() == nil {
		p.surveyOthers()
		out, more := p.poll()
		p.pin(len(out.Data))
		p.transmit(out)
		for _, event := range out.Events {
			p.report(event)
		}
		wait := out.Wake - e.now()
		if more || wait <= 0 {
			continue
		}
		timer.Reset(wait)
		select {
		case <-p.wake:
		case <-timer.C:
		case <-e.ctx.Done():
		}
	}
}

// pin keeps a heavily loaded pump on one thread, which the kernel then gives a core
// of its own. At rest that would only add to the time that waking takes.
func (p *pump) pin(datagrams int) {
	if p.load.Add(datagrams * multicast.MaxDatagram); p.load.Busy() == p.pinned {
		return
	}
	if p.pinned = !p.pinned; p.pinned {
		runtime.LockOSThread()
	} else {
		runtime.UnlockOSThread()
	}
}

// surveyOthers finds out whether consumers of other lanes are idle because a send
// waits for this one. Those are the lanes that were sent on in turn with this one's
// backlog, and not since.
func (p *pump) surveyOthers() {
	now := p.engine.now()
	if now-p.surveyedAt < reviewEvery {
		return
	}
	p.mu.Lock()
	waits, until := p.room != nil, p.stampedAt+reviewEvery
	p.mu.Unlock()
	if p.surveyedAt, p.othersIdle = now, false; !waits {
		return
	}
	for l := range p.engine.eachLane {
		l.mu.Lock()
		route, inTurn := l.routes.last, l != p.lane && l.stampedAt >= p.loadedAt && l.stampedAt <= until
		l.mu.Unlock()
		if inTurn && route != nil {
			l.senderMu.Lock()
			l.sender.Survey(now)
			l.senderMu.Unlock()
			l.nudge()
			p.othersIdle = p.othersIdle || l.othersStarve(route)
		}
	}
}

// poll also reports whether there is more to do at once.
func (p *pump) poll() (out *reliability.Output[wire.Epoch], more bool) {
	p.senderMu.Lock()
	defer p.senderMu.Unlock()

	p.mu.Lock()
	if p.stampsLeft = 0; p.sender.Empty() {
		p.loadedSerial, p.loadedMixed, p.mixed = p.serial, p.mixed, false
		if p.loaded = reusable(p.loaded[:0]); len(p.backlog) > 0 {
			p.loaded, p.backlog, p.loadedAt = p.backlog, p.loaded, p.stampedAt
			p.sender.Load(p.loaded)
		}
		p.releaseWaiters()
	}
	demand := reliability.Demand{
		Backlog: len(p.backlog) > 0,
		Mixed:   p.mixed || p.loadedMixed,
		Starved: p.othersIdle || p.latest != nil && slices.ContainsFunc(p.latest.local, (*Subscription).isIdle),
	}
	p.mu.Unlock()

	out = p.sender.Poll(p.engine.now(), demand)
	// The nudge for a backlog may have been spent while the sender was not empty.
	more = p.sender.Empty() && len(out.Data) > 0
	return out, p.advanceFlushes() || more
}

func (p *pump) transmit(out *reliability.Output[wire.Epoch]) {
	port := p.engine.Port
	for i := range out.Heartbeats {
		if to, ok := p.address(out.Heartbeats[i].To); ok {
			port.Emit(wire.KindHeartbeat, p.stream, out.Heartbeats[i].Packet.Append, to)
		}
	}
	for repairs := out.Repairs; len(repairs) > 0; {
		receiver := repairs[0].To
		for p.repairs = p.repairs[:0]; len(repairs) > 0 && repairs[0].To == receiver; repairs = repairs[1:] {
			p.repairs = append(p.repairs, repairs[0].Packet)
		}
		p.send(receiver, p.repairs)
	}
	if len(out.Data) > 0 {
		p.send(wire.Epoch{}, out.Data)
	}
	p.engine.Counters.Repairs.Add(uint64(len(out.Repairs)))
	p.engine.Counters.Datagrams.Add(uint64(len(out.Data)))
}

// send treats failure as loss, to be repaired, and says so now and then.
func (p *pump) send(receiver wire.Epoch, datagrams [][]byte) {
	to, ok := p.address(receiver)
	if !ok {
		return
	}
	e := p.engine
	if err := e.Port.Send(to, datagrams); err != nil && e.ctx.Err() == nil && time.Since(p.failedAt) > time.Minute {
		p.failedAt = time.Now()
		e.Trouble(fmt.Errorf("cannot send to %v, and will keep trying: %w: check the interface and the firewall", to, err))
	}
}

// address is that of one receiver, or of the group for the zero epoch.
func (p *pump) address(receiver wire.Epoch) (netip.AddrPort, bool) {
	e := p.engine
	if receiver == (wire.Epoch{}) {
		return e.Port.Group(e.Mapping.groups[p.stream.Group()]), true
	}
	if card := e.Port.Card(receiver); card != nil {
		return card.Addr, true
	}
	return netip.AddrPort{}, false
}

func (p *pump) report(event reliability.Event[wire.Epoch]) {
	e := p.engine
	card := e.Port.Card(event.Receiver)
	if card == nil {
		return
	}
	switch event.Kind {
	case reliability.Silent:
		e.Probe(card.Epoch)
	case reliability.Lossy:
		e.Trouble(fmt.Errorf("%w: %q at %v loses %.0f%% of its packets: check its link",
			api.ErrLossyReceiver, card.Name, card.Addr, 100*event.Loss))
	case reliability.Stalled:
		e.suspect(card.Epoch)
		e.Trouble(fmt.Errorf("%w: %q at %v made no progress for %v: check that it runs and that the network reaches it",
			api.ErrSlowReceiver, card.Name, card.Addr, reliability.StallLimit))
	case reliability.Dragging:
		e.Trouble(fmt.Errorf("%w: %q at %v held the others far below their rate: check its link",
			api.ErrSlowReceiver, card.Name, card.Addr))
	case reliability.Dropping:
		e.Trouble(fmt.Errorf("%w: %q at %v dropped messages: its consumer needs to be faster or have a larger buffer, unless it had lost contact",
			api.ErrSlowReceiver, card.Name, card.Addr))
	}
}
