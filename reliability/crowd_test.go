package reliability

import (
	"slices"
	"testing"
	"time"
)

func TestSharedLossIsRepairedOnce(t *testing.T) {
	t.Parallel()
	const lost, seeds = 40, 9
	naks, repairs := 0, 0
	for seed := range uint64(seeds) {
		p := newPublisher(t, newWorld(seed), 50)
		p.uplink = []float64{gigabit, 100 * megabit, 30 * megabit}[seed%3] // repairs queue behind data
		for _, s := range p.subscribers {
			s.down.drop = firstTries(200, 200+lost)
		}
		p.publish(150)
		p.complete(time.Second)
		if p.repairs > 2*lost || p.naks > 8 {
			t.Errorf("seed %d: %d repairs and %d NAKs for %d lost datagrams", seed, p.repairs, p.naks, lost)
		}
		naks, repairs = naks+p.naks, repairs+p.repairs
	}
	t.Logf("on average %.1f NAKs and %.1f repairs", float64(naks)/seeds, float64(repairs)/seeds)
}

func TestLostRepairDoesNotSetOffCrowd(t *testing.T) {
	p := simulate(t, 50)
	for _, s := range p.subscribers {
		first, repairs := firstTries(20, 21), 0
		s.down.drop = func(p *packet) bool {
			if p.repair {
				repairs++
			}
			return first(p) || p.repair && repairs == 1
		}
		s.up.delay = 15 * ms // so repairs come late, too
	}
	p.publish(10)
	p.complete(time.Second)
	if t.Logf("%+v", p.counts); p.naks > 15 {
		t.Errorf("%d NAKs for one datagram", p.naks)
	}
}

func TestFeedbackDoesNotGrowWithCrowd(t *testing.T) {
	t.Parallel()
	// One budget for credit, and one for calls.
	const budget = float64(time.Second/creditSpacing + time.Second/callSpacing)
	var rates []float64
	for _, receivers := range []int{10, 50, 250} {
		p := newPublisher(t, newWorld(1), receivers)
		for _, s := range p.subscribers {
			s.socket = 92 // so small that credit is always wanted
		}
		p.publish(endless)
		p.run(100 * ms)
		before := p.reports
		goodput := p.goodput(p.subscribers[0], 250*ms)
		rate := float64(p.reports-before) * 4
		if t.Logf("%d receivers: %.0f reports a second at %.0f Mbit/s", receivers, rate, goodput/megabit); rate > budget {
			t.Errorf("over the budget of %.0f", budget)
		}
		rates = append(rates, rate)
	}
	if slices.Max(rates) > 1.25*rates[0] {
		t.Errorf("reports a second grew: %.0f", rates)
	}
}

func TestLossyReceiverDoesNotSlowCrowd(t *testing.T) {
	p, clean := simulate(t, 50), newPublisher(t, newWorld(1), 50)
	p.uplink, clean.uplink = 20*megabit, 20*megabit
	clean.publish(endless)
	clean.run(time.Second)
	cleanRate := clean.goodput(clean.subscribers[0], 2*time.Second)

	lossy := p.subscribers[7]
	lossy.down.loss = 0.3
	p.publish(endless)
	share := p.goodput(p.subscribers[0], 30*time.Second) / cleanRate
	if t.Logf("the others got %.1f%% of their clean %.1f Mbit/s", 100*share, cleanRate/megabit); share < 0.95 {
		t.Error("want 95%")
	}
	if named := p.named(Lossy, Stalled, Dragging); !slices.Equal(named, []int{lossy.id}) || len(p.named(Lossy)) != 1 {
		t.Errorf("events %v, want Lossy, and only for receiver %d", p.events, lossy.id)
	}
}

func TestLossyReceiverIsCutLooseOnSlowNetwork(t *testing.T) {
	p := simulate(t, 3)
	p.uplink = 4 * megabit
	p.publish(endless)
	p.run(3 * time.Second)
	p.subscribers[0].down.loss = 0.3
	p.await(7*time.Second, "a cut", func() bool { return slices.Equal(p.cutLoose(), []int{1}) })
}

func TestLossyReceiverGetsAllFromUnsaturatedSender(t *testing.T) {
	p := simulate(t, 50)
	p.subscribers[7].down.loss = 0.3
	for range 500 {
		p.publish(p.backlog + 4)
		p.run(10 * ms)
	}
	p.complete(time.Second)
	if named := p.named(Lossy); !slices.Equal(named, []int{8}) {
		t.Errorf("lossy: %v, want 8", named)
	}
}

func TestFrozenReceiver(t *testing.T) {
	p := simulate(t, 3)
	p.uplink = 100 * megabit
	frozen, other := p.subscribers[0], p.subscribers[1]
	p.publish(endless)
	p.run(200 * ms)
	frozen.freeze(7 * time.Second)
	start := p.now
	p.run(time.Second)
	stuck := other.records
	p.await(4*time.Second, "the others to resume", func() bool { return other.records > stuck })
	t.Logf("resumed %v after the freeze began", p.now-start)

	p.run(frozen.frozenUntil - p.now + 2*time.Second)
	if !slices.Equal(p.cutLoose(), []int{frozen.id}) || len(frozen.gaps) == 0 {
		t.Fatalf("cut loose %v, gaps %v", p.cutLoose(), frozen.gaps)
	}
	gaps := len(frozen.gaps)
	frozen.freeze(2 * time.Second) // long enough to overrun it, unless it is waited for
	p.run(2100 * ms)
	p.backlog = 0
	if unconfirmed := p.flush(time.Second); !slices.Equal(unconfirmed, []int{frozen.id}) || len(frozen.gaps) != gaps {
		t.Errorf("unconfirmed %v; gaps went from %d to %d", unconfirmed, gaps, len(frozen.gaps))
	}
	frozen.wantGaps(Overrun)
	other.wantAll()
	if unconfirmed := p.flush(time.Second); len(unconfirmed) > 0 {
		t.Errorf("unconfirmed a second time: %v", unconfirmed)
	}
}

func TestCrawlingLinkIsCutLoose(t *testing.T) {
	t.Parallel()
	for _, queue := range []int{64 << 10, 256 << 10} {
		for _, warmUp := range []time.Duration{0, 50 * ms} {
			p := newPublisher(t, newWorld(1), 3)
			slow := p.subscribers[0]
			p.publish(endless)
			p.run(warmUp)
			slow.down.rate, slow.down.queue = megabit, queue
			start := p.now
			p.await(5*time.Second, "a cut", func() bool { return len(p.cutLoose()) > 0 })
			took := p.now - start
			p.run(200 * ms)
			share := p.goodput(p.subscribers[1], 200*ms) / gigabit
			t.Logf("queue %d KiB, slow after %v: cut in %v, then the others got %.0f%%", queue>>10, warmUp, took, 100*share)
			if !slices.Equal(p.cutLoose(), []int{slow.id}) || share < 0.9 {
				t.Errorf("events %v", p.events)
			}
		}
	}
}
