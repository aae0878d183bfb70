package reliability

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 60, "how many seeds TestRandomFaults tries")

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func randomFaults(w *world) faults {
	return faults{
		loss:        pick(w, 0, 0, 0.01, 0.1, 0.4),
		duplication: pick(w, 0, 0, 0.2),
		reordering:  pick(w, 0, 0.05, 0.5),
		jitter:      pick(w, ms/4, 3*ms, 60*ms),
	}
}

func randomSubscriber(p *publisher) {
	w, s := p.world, p.subscribe()
	s.socket = pick(w, 8, 92, 2048)
	s.speed, s.buffer = pick(w, 0, 0, 0, 2e6), pick(w, 64<<10, 1<<20)
	*s.down = link{rate: pick(w, 0, 0, 20*megabit), queue: 64 << 10, delay: w.within(2 * ms), faults: randomFaults(w)}
	*s.up = link{delay: w.within(2 * ms), faults: randomFaults(w)}
}

// disturb does one random thing to a stream, and returns the receiver that it
// gave a reason for a gap, if any.
func disturb(p *publisher) (excused int) {
	w, s := p.world, pick(p.world, p.subscribers...)
	switch w.random.IntN(12) {
	case 0:
		randomSubscriber(p)
	case 1:
		s.freeze(pick(w, 50*ms, time.Second, 6*time.Second))
	case 2:
		p.freeze(pick(w, 50*ms, 6*time.Second))
	case 3:
		pick(w, s.up, s.down).loss = 1
	case 4:
		s.down.drop = func(p *packet) bool { return p.to == 0 }
	case 5:
		confirmed, serial := s.remove(), p.serial
		w.run(w.within(200 * ms))
		s.add(!confirmed || p.serial != serial)
		s.overheard = true
		return s.id
	case 6:
		s.receiver.Abandon()
		return s.id
	case 7:
		s.receiver.Trim()
	default:
		s.up.faults, s.down.faults = randomFaults(w), randomFaults(w)
	}
	return 0
}

// runRandomFaults disturbs a stream, heals the network, and checks the outcome.
// Each subscriber checks order and gaps all along.
func runRandomFaults(t *testing.T, seed uint64) (trace uint64) {
	w := newWorld(seed)
	p := newPublisher(t, w, 0)
	p.uplink = pick(w, 50*megabit, gigabit)
	// Tiny segments split the lengths of records, and soon overrun a loose receiver.
	p.sender.config.SegmentSize = pick(w, segmentSize, segmentSize, 23)
	largest := pick(w, 40, 3000, 3000, 100_000)
	p.recordSize = func() int {
		return pick(w, minRecord, segmentSize, segmentSize-2, minRecord+w.random.IntN(largest))
	}
	for range pick(w, 1, 2, 3, crowd+2) {
		randomSubscriber(p)
	}
	var excused []int
	for range 10 {
		p.publish(p.backlog + pick(w, 1, 10, 600_000/(largest+4000)))
		w.run(w.within(pick(w, 2*ms, 100*ms, 2*time.Second)))
		excused = append(excused, disturb(p))
	}

	for _, s := range p.subscribers {
		s.up.faults, s.down.faults = faults{}, faults{}
	}
	p.flush(5 * time.Minute)
	p.await(20*time.Second, "all to catch up", func() bool {
		return !slices.ContainsFunc(p.sender.receivers, p.sender.owes)
	})
	p.sender.Finish()
	p.nudge()
	p.awaitQuiet()
	if !p.sender.Finished() || !p.sender.Confirmed(p.sender.next) {
		t.Error("the sender is quiet, but not finished and confirmed")
	}
	for _, s := range p.subscribers {
		if !slices.Contains(excused, s.id) && !slices.Contains(p.cutLoose(), s.id) {
			s.wantAll()
		} else if !s.upToDate() {
			t.Errorf("receiver %d stopped at record %d of %d with no gap", s.id, s.want, p.serial)
		}
	}
	return w.trace
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runRandomFaults(t, seed) })
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	t.Parallel()
	seen := map[uint64]bool{}
	for seed := range uint64(4) {
		first, second := runRandomFaults(t, seed), runRandomFaults(t, seed)
		if first != second || seen[first] {
			t.Errorf("seed %d gave traces %x and %x; other seeds gave %v", seed, first, second, seen)
		}
		seen[first] = true
	}
}
