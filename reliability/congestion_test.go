package reliability

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestBottleneck(t *testing.T) {
	for _, rate := range []float64{100 * megabit, 10 * megabit} {
		for _, queue := range []int{256 << 10, 64 << 10} {
			for _, receivers := range []int{1, 3, 12} {
				t.Run(fmt.Sprintf("%.0fMbit/%dKiB/%d", rate/megabit, queue>>10, receivers), func(t *testing.T) {
					p := simulate(t, receivers)
					for _, s := range p.subscribers {
						s.down.rate, s.down.queue = rate, queue
					}
					p.publish(endless)
					share := p.goodput(p.subscribers[0], timeToSend(25<<20, rate)) / rate
					t.Logf("%.0f%% of the bottleneck, %.1f%% repair", 100*share, 100*p.repairShare())
					if share < 0.8 || p.repairShare() > 0.1 {
						t.Error("want 80%, and under 10% repair")
					}
					p.complete(5 * time.Second)
				})
			}
		}
	}
}

func TestSendersShareBottleneck(t *testing.T) {
	for _, queue := range []int{256 << 10, 64 << 10, 16 << 10} {
		t.Run(fmt.Sprintf("%dKiB", queue>>10), func(t *testing.T) {
			t.Parallel()
			const senders, duration = 4, 10 * time.Second
			w, shared := newWorld(1), &link{rate: 100 * megabit, queue: queue}
			var publishers []*publisher
			for range senders {
				p := newPublisher(t, w, 1)
				p.subscribers[0].down, p.subscribers[0].socket = shared, 2048/senders
				p.publish(endless)
				publishers = append(publishers, p)
				w.run(w.within(10 * ms))
			}
			w.run(duration)
			var shares []float64
			total, repair := 0.0, 0.0
			for _, p := range publishers {
				share := onWire(p.subscribers[0].bytes) / duration.Seconds() / shared.rate
				shares, total, repair = append(shares, share), total+share, repair+p.repairShare()/senders
			}
			t.Logf("shares %.2f, in all %.2f, %.1f%% repair", shares, total, 100*repair)
			if total < 0.8 || repair > 0.1 || slices.Min(shares) < 0.05 {
				t.Error("want 80% in all, 5% each, and under 10% repair")
			}
			for _, p := range publishers {
				p.complete(5 * time.Second)
			}
		})
	}
}

func TestRandomLossIsNotCongestion(t *testing.T) {
	for _, loss := range []float64{0.01, 0.03, 0.1, 0.2} {
		for _, receivers := range []int{1, 3, 12} {
			t.Run(fmt.Sprintf("%.0f%%/%d", 100*loss, receivers), func(t *testing.T) {
				p := simulate(t, receivers)
				p.uplink = 100 * megabit
				for _, s := range p.subscribers {
					s.down.loss, s.up.loss = loss, loss
				}
				p.publish(endless)
				share := p.goodput(p.subscribers[0], 3*time.Second) / p.uplink
				// The cost if each receiver had its own repairs, and none were wasted.
				cost := float64(receivers) * loss / (1 - loss)
				t.Logf("%.0f%% of the link, %.0f%% repair; with ideal unicast repair %.0f%% and %.0f%%",
					100*share, 100*p.repairShare(), 100/(1+cost), 100*cost)
				if share < 0.85/(1+cost) {
					t.Error("want 85% of the ideal")
				}
				p.complete(5 * time.Second)
			})
		}
	}
}

// reportLoss has a receiver report losing some of the last count datagrams.
func (p *publisher) reportLoss(r *remote[int], count Seq, lost uint64) {
	r.path.highest = p.sender.next - count
	p.sender.OnReport(p.now, r.id, &Report{Term: r.call.Term, Next: r.next, Highest: p.sender.next, Lost: r.path.lost + lost})
}

func TestLossDuringAStallSetsNoCeiling(t *testing.T) {
	p := newPublisher(t, newWorld(1), 2)
	frozen := p.subscribers[0]
	p.publish(100)
	p.run(time.Second)
	frozen.freeze(time.Minute)
	p.publish(2000)
	p.run(StallLimit + time.Second)
	r := p.sender.byID[frozen.id]
	if p.reportLoss(r, 2000, 1900); r.path.base != 0 {
		t.Errorf("its overflowing socket set a ceiling of %.0f datagrams a second", r.path.base)
	}
}

func TestLateReportAfterABurstSetsNoCeiling(t *testing.T) {
	p := newPublisher(t, newWorld(1), 1)
	p.publish(1000)
	p.run(time.Second)
	r := p.sender.byID[p.subscribers[0].id]
	r.path.began, r.path.next = p.sender.pacer.sent, p.sender.next // its last sample also came after the burst
	if p.reportLoss(r, sampleSize, 16); r.path.base != 0 {
		t.Errorf("a burst at a gigabit left a ceiling of %.0f datagrams a second", r.path.base)
	}
}
