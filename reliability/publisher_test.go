package reliability

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"
	"time"

	"example.com/hubless/internal/wire"
)

const (
	// A test record is a length, a serial number, and filler that depends on it.
	minRecord = wire.RecordHeaderSize + 8
	endless   = math.MaxInt
)

// A publisher drives a Sender as a peer does, behind a socket that blocks.
type publisher struct {
	node
	t           testing.TB
	sender      *Sender[int]
	subscribers []*subscriber
	pollAt      Time

	uplink     float64 // bits a second
	sendBuffer int     // datagrams
	outbox     []*packet
	sentAt     Time // when the first of outbox has left

	recordSize func() int
	backlog    int // records not yet loaded
	serial     int // of the next record to load
	loaded     []byte
	filler     []byte

	counts
	events []Event[int]
}

type counts struct{ data, repairs, heartbeats, reports, naks int }

// newPublisher starts a stream on a clean gigabit network.
func newPublisher(t testing.TB, w *world, subscribers int) *publisher {
	p := &publisher{t: t, uplink: gigabit, sendBuffer: 92, pollAt: Never, recordSize: func() int { return 4000 }}
	p.sender = newTestSender()
	w.start(&p.node, p.turn)
	for range subscribers {
		p.subscribe()
	}
	return p
}

func newTestSender() *Sender[int] {
	return NewSender[int](SenderConfig{
		SegmentSize: segmentSize, Headroom: wire.HeaderSize,
		Seal: func(seq Seq, b []byte) []byte {
			(&wire.Header{Kind: wire.KindData, Seq: seq}).Put(b)
			return b
		},
	})
}

func (p *publisher) nudge() {
	p.pollAt = min(p.pollAt, p.now)
	p.wake(p.now)
}

func (p *publisher) publish(records int) {
	p.backlog = records
	p.nudge()
}

func (p *publisher) turn() Time {
	if p.now < p.frozenUntil {
		return p.frozenUntil
	}
	if p.read(p.onReport) > 0 {
		p.pollAt = p.now
	}
	if len(p.outbox) > 0 && p.sentAt <= p.now {
		p.transmit()
	}
	if len(p.outbox) <= p.sendBuffer && p.pollAt <= p.now {
		p.poll()
	}
	next := p.nextRead()
	if len(p.outbox) > 0 {
		next = min(next, p.sentAt)
	}
	if len(p.outbox) <= p.sendBuffer {
		next = min(next, p.pollAt)
	}
	return next
}

func (p *publisher) onReport(in *packet) {
	var report Report
	_, payload := in.open()
	must(report.Decode(payload))
	if p.reports++; len(report.Missing) > 0 {
		p.naks++
	}
	p.sender.OnReport(p.now, in.from, &report)
}

func (p *publisher) poll() {
	if p.sender.Empty() && p.backlog > 0 {
		p.load()
	}
	out := p.sender.Poll(p.now, Demand{Backlog: p.backlog > 0})
	for _, h := range out.Heartbeats {
		p.post(&packet{to: h.To, bytes: encode(wire.KindHeartbeat, h.Packet.Append)})
	}
	for _, repair := range out.Repairs {
		p.post(&packet{to: repair.To, bytes: bytes.Clone(repair.Packet), repair: true})
	}
	for _, datagram := range out.Data {
		p.post(&packet{bytes: bytes.Clone(datagram)})
	}
	p.heartbeats += len(out.Heartbeats)
	p.repairs += len(out.Repairs)
	p.data += len(out.Data)
	p.events = append(p.events, out.Events...)
	if p.pollAt = out.Wake; p.sender.Empty() && len(out.Data) > 0 {
		p.pollAt = p.now
	}
	if err := checkSenderBounds(p.sender); err != nil {
		p.t.Fatal(err)
	}
}

func (p *publisher) load() {
	for p.loaded = p.loaded[:0]; p.backlog > 0 && len(p.loaded) < 256<<10; p.backlog-- {
		start := len(p.loaded)
		p.loaded = binary.LittleEndian.AppendUint64(append(p.loaded, 0, 0, 0, 0), uint64(p.serial))
		p.loaded = append(p.loaded, p.body(p.serial, p.recordSize()-minRecord)...)
		wire.EndRecord(p.loaded[start:])
		p.serial++
	}
	p.sender.Load(p.loaded)
}

func (p *publisher) body(serial, size int) []byte {
	const period = 251
	for len(p.filler) < period+size {
		p.filler = append(p.filler, byte(len(p.filler)%period))
	}
	return p.filler[serial%period:][:size]
}

// firstUnsent is the serial of the first record of which nothing has been sent.
func (p *publisher) firstUnsent() int {
	if s := p.sender; s.boundary < len(s.unsent) {
		return serialOf(s.unsent[s.boundary:])
	}
	return p.serial
}

func serialOf(record []byte) int {
	return int(binary.LittleEndian.Uint64(record[wire.RecordHeaderSize:]))
}

func (p *publisher) post(out *packet) {
	if p.outbox = append(p.outbox, out); len(p.outbox) == 1 {
		p.sentAt = p.now + timeToSend(out.size(), p.uplink)
	}
}

func (p *publisher) transmit() {
	out := p.outbox[0]
	if p.outbox = p.outbox[1:]; len(p.outbox) > 0 {
		p.sentAt = p.now + timeToSend(p.outbox[0].size(), p.uplink)
	}
	p.distribute(out)
}

// distribute is the switch.
func (p *publisher) distribute(out *packet) {
	p.record(out)
	for _, s := range p.subscribers {
		if out.to == s.id || out.to == 0 && out.from != s.id {
			s.down.carry(p.world, out, &s.node)
		}
	}
}

// flush waits for the backlog to be sent and confirmed, and returns who may lack some.
func (p *publisher) flush(limit time.Duration) (unconfirmed []int) {
	p.t.Helper()
	end := p.now + limit
	p.await(limit, "all to be sent", func() bool { return p.backlog == 0 && p.sender.Empty() })
	position := p.sender.Confirm()
	p.nudge()
	p.await(end-p.now, "confirmation", func() bool { return p.sender.Confirmed(position) })
	return p.sender.Unconfirmed(position)
}

// complete ends the load, and demands that everyone gets all of it, unharmed.
func (p *publisher) complete(limit time.Duration) {
	p.t.Helper()
	if p.backlog > endless/2 {
		p.backlog = 0
	}
	if unconfirmed := p.flush(limit); len(unconfirmed) > 0 || len(p.cutLoose()) > 0 {
		p.t.Fatalf("unconfirmed: %v; cut loose: %v", unconfirmed, p.cutLoose())
	}
	for _, s := range p.subscribers {
		s.wantAll()
	}
}

func (p *publisher) await(limit time.Duration, what string, done func() bool) {
	p.t.Helper()
	if !p.runUntil(limit, done) {
		p.t.Fatalf("waited %v for %s; %+v, events %v", limit, what, p.counts, p.events)
	}
}

// awaitQuiet demands that every machine stops asking to be woken.
func (p *publisher) awaitQuiet() {
	p.t.Helper()
	p.await(10*time.Second, "quiet", func() bool { return p.agenda[0].due == Never })
	if held := len(p.sender.window.slots) + len(p.sender.spare); held > 0 {
		p.t.Errorf("the sender at rest holds %d slots and buffers", held)
	}
}

// named lists the receivers that events of some kinds were about.
func (p *publisher) named(kinds ...EventKind) (ids []int) {
	for _, event := range p.events {
		if slices.Contains(kinds, event.Kind) && !slices.Contains(ids, event.Receiver) {
			ids = append(ids, event.Receiver)
		}
	}
	return ids
}

func (p *publisher) cutLoose() []int { return p.named(Stalled, Dragging) }

func (p *publisher) repairShare() float64 { return float64(p.repairs) / float64(p.data) }

// goodput runs for d, and returns the bits a second that s took in, counted as
// they are on the wire.
func (p *publisher) goodput(s *subscriber, d time.Duration) float64 {
	before := s.bytes
	p.run(d)
	return onWire(s.bytes-before) / d.Seconds()
}

func onWire(bytes int) (bits float64) {
	return 8 * float64(bytes) / segmentSize * (segmentSize + wire.SegmentHeaderSize + wire.HeaderSize + framing)
}
