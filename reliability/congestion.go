package reliability

import (
	"math"
	"time"
)

// A path is what a sender has learnt of the way to one receiver.
//
// Only loss well above the path's usual share counts as congestion, and sets a
// ceiling on the rate. Loss that stays the same under that ceiling, with no queue
// to explain it, is random: it becomes the usual share, and the ceiling goes.
type path struct {
	// Where the current sample began.
	began         odometer
	next, highest Seq // the sender's and the receiver's
	lost          uint64

	// The shortest round trips: ever, and in the current sample.
	fastest, sampleFastest time.Duration
	queued                 bool // a queue stood all through the last sample

	recent  float64 // the share lost lately, whatever the cause
	random  float64 // the share lost regardless of rate
	samples float64 // how many random is the mean of
	last    float64 // the share in the last sample, if that was congested

	ceiling
}

const (
	sampleSize     = 128
	sampleLosses   = 32 // this many end a sample early
	maxSamples     = 16
	congestedShare = 0.02
	// maxRandomShare stops senders that share a path from excusing each other's excess.
	maxRandomShare = 0.5
	// A delay in which standingQueue datagrams are sent is taken for a queue.
	standingQueue = 2

	// On congestion the rate falls to backOffShare of what got through, but in
	// one step to no less than deepestCut of what was sent.
	backOffShare = 0.9
	deepestCut   = 0.125
)

func (p *path) timed(roundTrip time.Duration) {
	p.fastest, p.sampleFastest = min(p.fastest, roundTrip), min(p.sampleFastest, roundTrip)
}

// sample takes in a report, and once it has seen enough, judges the path.
func (s *Sender[ID]) sample(now Time, r *remote[ID], report *Report) {
	p := &r.path
	if r.loose && !r.dragging {
		p.setAtSeq = s.next // it has stalled and been overrun, which says nothing about its path
	}
	from := p.highest
	count, lost := float64(report.Highest-min(from, report.Highest)), float64(report.Lost-min(p.lost, report.Lost))
	// A receiver drops all until it is called, and what was sent before its last
	// ceiling says nothing about the present rate.
	fresh := r.started && from >= p.setAtSeq
	if report.Highest < from || fresh && (count == 0 || count < sampleSize && lost < sampleLosses) {
		return
	}
	// As far as the sender ran ahead of the receiver, it was only filling a queue.
	offered := s.pacer.sent.rateSince(p.began) * count / max(float64(s.next-p.next), count)
	// A sender that was mostly at rest meanwhile has measured no rate to cut.
	rested := !s.waiting && float64(s.next-p.next) < count/2
	queued := (p.sampleFastest-p.fastest).Seconds()*offered > standingQueue
	p.began, p.next, p.highest, p.lost, p.sampleFastest = s.pacer.sent, s.next, report.Highest, report.Lost, Never
	if !fresh {
		return
	}
	share := min(lost/count, 1)
	if p.queued = queued; !p.congested(share, count) || rested {
		return
	}

	rate := min(offered, p.rateAt(now)) * max(backOffShare*(1-share)/(1-p.random), deepestCut)
	if from < s.pacer.cutAtSeq {
		rate = max(rate, s.pacer.rate) // one cut a round, however many receivers call for it
	} else {
		s.pacer.cutAtSeq = s.next
	}
	p.ceiling = newCeiling(now, s.next, rate)
	s.setPace(now)
}

// congested learns from the share that was lost of count datagrams.
func (p *path) congested(share, count float64) bool {
	last := p.last
	p.recent, p.last = p.recent+(share-p.recent)/4, 0
	uncured := last > 0 && share-p.random > (last-p.random)/4 && math.Abs(share-last) <= 1.5*noise(last, count)
	margin := congestedShare + noise(p.random, count)
	if p.queued && p.base > 0 && p.random < congestedShare/2 {
		margin = congestedShare // a clean path with a known bottleneck gets no benefit of the doubt
	}
	switch {
	case uncured && !p.queued && (share <= maxRandomShare || share == 1): // 1: only unicast reaches it
		p.random, p.samples, p.ceiling = (share+last)/2, 2, ceiling{}
	case share > p.random+margin:
		p.last = share
	case !p.queued || p.random > congestedShare:
		// Behind a queue, mild congestion could creep in as the usual share.
		p.samples = min(p.samples+1, maxSamples)
		p.random += (share - p.random) / p.samples
	}
	return p.last > 0
}

// noise is how far chance may move a share of loss among count datagrams.
func noise(share, count float64) float64 { return 3 * math.Sqrt(max(share*(1-share), 0.02)/count) }

// A ceiling is the most datagrams a second that a path is thought to carry. The
// zero ceiling is no limit.
//
// It stays near its base for a while before it climbs ever faster, as CUBIC's
// window does (RFC 9438).
type ceiling struct {
	base     float64
	doubling time.Duration
	setAt    Time
	setAtSeq Seq
}

const (
	minRate     = 50
	unpacedRate = 4e6
)

func newCeiling(now Time, next Seq, rate float64) ceiling {
	rate = max(rate, minRate)
	// A slow path needs longer to yield the samples that would stop the climb.
	doubling := time.Duration(24 * sampleSize / rate * float64(time.Second))
	return ceiling{base: rate, doubling: min(max(doubling, 400*time.Millisecond), 4*time.Second), setAt: now, setAtSeq: next}
}

func (c *ceiling) rateAt(now Time) float64 {
	if c.base == 0 {
		return unpacedRate
	}
	age := float64(now-c.setAt) / float64(c.doubling)
	return min(c.base*math.Exp2(age*age), unpacedRate)
}
