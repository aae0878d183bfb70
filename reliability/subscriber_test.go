package reliability

import (
	"bytes"
	"math"
	"time"

	"example.com/hubless/internal/wire"
)

// A subscriber drives a Receiver as a peer does, and is a sink that checks order,
// content and the place of every gap.
type subscriber struct {
	node
	publisher *publisher
	id        int
	receiver  *Receiver
	down, up  *link
	pollAt    Time
	skew      time.Duration // of its clock

	// Its consumer.
	speed     float64 // bytes a second; zero for no limit
	buffer    int
	queued    float64
	drainedAt Time

	want           int  // the serial that comes next
	inGap          bool // a gap came after the last record
	mayLackNothing bool // that gap was only a precaution
	overheard      bool // it may have had data while it was not listed
	gaps           []Cause
	records, bytes int
}

func (p *publisher) subscribe() *subscriber {
	const delay = 100 * time.Microsecond
	s := &subscriber{
		publisher: p, id: len(p.subscribers) + 1, down: &link{delay: delay}, up: &link{delay: delay},
		pollAt: Never, skew: p.within(time.Hour), want: p.firstUnsent(),
		// The first gap may cover only the end of a record from before its time.
		mayLackNothing: p.sender.boundary > 0,
	}
	s.receiver = NewReceiver(s.ticket(), p.random, s)
	p.start(&s.node, s.turn)
	p.subscribers = append(p.subscribers, s)
	s.add(false)
	return s
}

func (s *subscriber) ticket() uint64 { return uint64(s.id) * 0x9e3779b97f4a7c15 }

func (s *subscriber) add(gap bool) {
	s.publisher.sender.Add(s.id, s.ticket(), gap)
	s.publisher.nudge()
}

func (s *subscriber) remove() (confirmed bool) {
	s.publisher.nudge()
	return s.publisher.sender.Remove(s.id)
}

func (s *subscriber) turn() Time {
	if s.now < s.frozenUntil {
		return s.frozenUntil
	}
	if s.read(s.onPacket); s.pollAt <= s.now {
		s.poll()
	}
	return min(s.pollAt, s.nextRead())
}

func (s *subscriber) onPacket(in *packet) {
	now := s.now + s.skew
	switch header, payload := in.open(); header.Kind {
	case wire.KindData:
		var segment Segment
		must(segment.Decode(payload))
		s.receiver.OnData(now, header.Seq, &segment)
		s.pollAt = s.now
	case wire.KindHeartbeat:
		var heartbeat Heartbeat
		must(heartbeat.Decode(payload))
		s.receiver.OnHeartbeat(now, &heartbeat)
		s.pollAt = s.now
	default:
		var report Report
		must(report.Decode(payload))
		s.receiver.Overhear(now, &report)
	}
}

func (s *subscriber) poll() {
	reply := s.receiver.Poll(s.now+s.skew, s.measure)
	if s.pollAt = reply.Wake; reply.Wake != Never {
		s.pollAt -= s.skew
	}
	if reply.Report != nil {
		out := &packet{from: s.id, bytes: encode(wire.KindReport, reply.Report.Append)}
		s.record(out)
		s.up.carry(s.world, out, &s.publisher.node)
		if reply.ToGroup && !s.chance(s.up.loss) {
			s.publisher.distribute(out)
		}
	}
	if err := checkReceiverBounds(s.receiver); err != nil {
		s.publisher.t.Fatal(err)
	}
}

func (s *subscriber) drain() {
	s.queued = max(0, s.queued-s.speed*(s.now-s.drainedAt).Seconds())
	if s.drainedAt = s.now; s.speed == 0 {
		s.queued = 0
	}
}

func (s *subscriber) measure() Room {
	s.drain()
	room := Room{Socket: s.socket, Consumers: math.MaxInt32, Starved: s.queued == 0, Idle: s.queued == 0}
	if int(s.queued) > s.buffer/2 {
		room.Consumers = (s.buffer - int(s.queued) + bufferSize - 1) / bufferSize
	}
	return room
}

func (s *subscriber) Records(records []byte, _ bool) {
	s.drain()
	s.queued += float64(len(records))
	s.bytes += len(records)
	for len(records) > 0 {
		size, serial := wire.RecordSize(records), serialOf(records)
		switch t := s.publisher.t; {
		case !bytes.Equal(records[minRecord:size], s.publisher.body(serial, size-minRecord)):
			t.Fatalf("receiver %d: record %d is damaged", s.id, serial)
		case serial < s.want || serial > s.want && !s.inGap:
			t.Fatalf("receiver %d: got record %d with no gap, want %d", s.id, serial, s.want)
		case serial == s.want && s.inGap && !s.mayLackNothing:
			t.Fatalf("receiver %d: nothing is missing at the gap before record %d; gaps %v", s.id, serial, s.gaps)
		}
		s.want, s.inGap, s.mayLackNothing = serial+1, false, false
		s.records++
		records = records[size:]
	}
}

func (s *subscriber) Gap(cause Cause) {
	s.inGap, s.gaps = true, append(s.gaps, cause)
	s.mayLackNothing = s.mayLackNothing || cause == SenderLost || cause == Excluded && s.overheard
}

// upToDate reports whether every record so far has come, or is covered by a gap.
func (s *subscriber) upToDate() bool {
	return s.receiver.next == s.publisher.sender.next && (s.want == s.publisher.serial || s.inGap) ||
		!s.receiver.Started() && s.want == s.publisher.serial
}

func (s *subscriber) wantAll() {
	p := s.publisher
	p.t.Helper()
	if s.want != p.serial || len(s.gaps) > 0 {
		p.t.Errorf("receiver %d is at record %d of %d, with gaps %v", s.id, s.want, p.serial, s.gaps)
	}
}
