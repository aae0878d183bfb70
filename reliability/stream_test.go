package reliability

import (
	"slices"
	"testing"
	"time"

	"example.com/hubless/internal/wire"
)

func simulate(t *testing.T, subscribers int) *publisher {
	t.Parallel()
	return newPublisher(t, newWorld(1), subscribers)
}

// firstTries drops the first transmission of the datagrams [from, to).
func firstTries(from, to Seq) func(*packet) bool {
	return func(p *packet) bool {
		header, _ := p.open()
		return header.Kind == wire.KindData && !p.repair && from <= header.Seq && header.Seq < to
	}
}

func (s *subscriber) wantGaps(want ...Cause) {
	s.publisher.t.Helper()
	if got := slices.Compact(slices.Clone(s.gaps)); !slices.Equal(got, want) || s.want != s.publisher.serial {
		s.publisher.t.Errorf("receiver %d is at record %d of %d with gaps %v, want gaps %v",
			s.id, s.want, s.publisher.serial, got, want)
	}
}

func TestFirstRecordWaitsForNobody(t *testing.T) {
	p := simulate(t, 3)
	for _, s := range p.subscribers {
		s.up.loss = 1
	}
	p.publish(1)
	p.run(ms)
	for _, s := range p.subscribers {
		s.wantAll()
	}
}

func TestLateJoinerStartsAtNextWholeRecord(t *testing.T) {
	p := simulate(t, 1)
	p.recordSize = func() int { return 50_000 }
	p.publish(100)
	p.run(10 * ms)
	late := p.subscribe()
	first := late.want
	if p.sender.boundary == 0 || first == 0 || first == 100 {
		t.Fatal("the join is not in the middle of a record")
	}
	late.down.loss = 1 // it misses its first call and its first data
	p.run(10 * ms)
	late.down.loss = 0
	p.complete(time.Second)
	if late.records != 100-first {
		t.Errorf("got %d records, want %d", late.records, 100-first)
	}
}

func TestReturnAfterRemoval(t *testing.T) {
	p := simulate(t, 2)
	s := p.subscribers[0]
	p.publish(10)
	p.complete(time.Second)
	if !s.remove() {
		t.Error("Remove says that a receiver with everything has not confirmed")
	}
	s.down.loss = 1
	p.publish(10)
	p.flush(time.Second)
	s.down.loss = 0
	s.add(true)
	p.publish(10)
	p.flush(time.Second)
	if s.wantGaps(Excluded); s.records != 20 || len(s.gaps) != 1 {
		t.Errorf("got %d records and %d gaps, want 20 and 1", s.records, len(s.gaps))
	}

	s.down.loss = 1
	p.publish(1)
	p.run(10 * ms)
	if s.remove() {
		t.Error("Remove says that a receiver that lacks a record has confirmed")
	}
}

// Records that nobody wants never enter the stream, so only the call shows the gap.
func TestGapComesBeforeLaterRecordsWhenCallIsLost(t *testing.T) {
	p := simulate(t, 1)
	s := p.subscribers[0]
	p.publish(1)
	p.complete(time.Second)
	s.remove()
	p.serial += 5
	s.add(true)
	s.down.drop = func(p *packet) bool { header, _ := p.open(); return header.Kind == wire.KindHeartbeat }
	p.publish(1)
	p.run(10 * ms)
	s.down.drop = nil
	p.flush(time.Second)
	s.wantGaps(Excluded)
}

func TestAbandonAndReturn(t *testing.T) {
	p := simulate(t, 1)
	s := p.subscribers[0]
	p.recordSize = func() int { return segmentSize }
	s.down.drop, s.up.loss = firstTries(3, 5), 1
	p.publish(10)
	p.run(100 * ms)
	if s.records != 3 {
		t.Fatalf("got %d records before the hole, want 3", s.records)
	}
	s.receiver.Abandon()
	gaps := len(s.gaps)
	if s.receiver.Abandon(); s.records != 8 || !s.inGap || len(s.gaps) != gaps {
		t.Fatalf("got %d records and gaps %v, want 8 and one last gap", s.records, s.gaps)
	}
	s.up.loss = 0
	p.publish(10)
	if unconfirmed := p.flush(time.Second); len(unconfirmed) != 1 {
		t.Errorf("the sender takes what was given up for confirmed")
	}
	if s.wantGaps(SenderLost); s.records != 18 {
		t.Errorf("got %d records, want 18", s.records)
	}
	p.awaitQuiet()
}

func TestFinishedStreamHasNoGap(t *testing.T) {
	p := simulate(t, 3)
	for _, s := range p.subscribers {
		s.down.loss, s.up.loss = 0.3, 0.3
	}
	p.publish(20)
	p.await(5*time.Second, "all to be sent", func() bool { return p.backlog == 0 && p.sender.Empty() })
	if p.sender.Finish(); p.sender.Finished() {
		t.Error("finished before any receiver knows")
	}
	p.nudge()
	p.await(5*time.Second, "the end", p.sender.Finished)
	for _, s := range p.subscribers {
		s.receiver.Abandon()
		s.wantAll()
	}
	p.awaitQuiet()
}

// A sender leaves out what only a receiver that it has given up would want.
func TestOverheardEndDoesNotHideAGap(t *testing.T) {
	p := simulate(t, 2)
	p.publish(20)
	p.awaitQuiet()
	excluded := p.subscribers[0]
	excluded.remove()
	p.sender.Finish()
	p.nudge()
	p.await(5*time.Second, "the end", p.sender.Finished)
	if excluded.receiver.Abandon(); len(excluded.gaps) != 1 {
		t.Errorf("got gaps %v, want one", excluded.gaps)
	}
}

func TestTailLossWithDeadReceiver(t *testing.T) {
	t.Parallel()
	for _, receivers := range []int{2, 50} {
		p := newPublisher(t, newWorld(1), receivers)
		dead, s := p.subscribers[0], p.subscribers[1]
		p.recordSize = func() int { return segmentSize }
		dead.down.loss = 1
		p.publish(5)
		p.run(time.Second) // heartbeats have backed off
		s.down.drop = firstTries(9, 10)
		start := p.now
		p.publish(5)
		p.await(200*ms, "the last record", func() bool { return s.records == 10 })
		t.Logf("%d receivers: repaired in %v", receivers, p.now-start)
		if silent := p.named(Silent); !slices.Equal(silent, []int{dead.id}) {
			t.Errorf("silent: %v, want only %d", silent, dead.id)
		}
	}
}

func TestLargeRecordsThroughSmallSockets(t *testing.T) {
	p := simulate(t, 3)
	p.uplink, p.recordSize = 10*gigabit, func() int { return 10 << 20 }
	for _, s := range p.subscribers {
		s.socket = 208 << 10 / 2304 // what Linux charges for a full datagram
	}
	for p.publish(3); p.backlog > 0 || !p.sender.Empty(); p.run(2 * ms) {
		pick(p.world, p.subscribers...).freeze(p.within(3 * ms))
	}
	p.complete(time.Second)
	if t.Logf("%+v", p.counts); p.repairShare() > 0.1 {
		t.Errorf("%.0f%% repair", 100*p.repairShare())
	}
}

func TestUnicastReachesWhomMulticastDoesNot(t *testing.T) {
	p := simulate(t, 3)
	p.subscribers[0].down.drop = func(p *packet) bool { return p.to == 0 }
	p.publish(50)
	p.complete(2 * time.Second)
}

func TestSlowConsumerSetsThePace(t *testing.T) {
	p := simulate(t, 2)
	s := p.subscribers[0]
	s.speed, s.buffer, s.socket = 1e6, 1<<20, 92
	p.publish(endless)
	p.run(time.Second)
	before, most := s.bytes, 0.0
	p.runUntil(6*time.Second, func() bool { most = max(most, s.queued); return false })
	if rate := float64(s.bytes-before) / 6; rate < 0.95*s.speed || most > 1.05*float64(s.buffer) {
		t.Errorf("took %.0f bytes a second, and buffered up to %.0f", rate, most)
	}
	if sender, others := s.receiver.HoldsUp(s.now + s.skew); !sender || !others {
		t.Errorf("HoldsUp = %v, %v for the slow receiver", sender, others)
	}
	fast := p.subscribers[1]
	if sender, _ := fast.receiver.HoldsUp(fast.now + fast.skew); sender {
		t.Error("the fast receiver takes the blame")
	}
	p.complete(2 * time.Second)
}
