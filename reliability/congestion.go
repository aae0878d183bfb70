package reliability

import (
	"math"
	"time"
)

// A lossMeter tells congestion from random loss on the path to one receiver.
//
// Random loss stays the same when the sender slows down, and congestion does
// not. So only loss well above the path's usual share counts as congestion, and
// loss that slowing down did not cure becomes the usual share.
type lossMeter struct {
	// Where the current sample began.
	at      Time
	highest Seq
	lost    uint64

	recent float64 // the share lost lately, whatever the cause
	random float64 // the share lost regardless of rate
	last   float64 // the share in the last sample, if that was congested
}

const (
	sampleSize     = 128
	sampleLosses   = 32 // this many end a sample early
	congestedShare = 0.04
	maxRandomShare = 0.5
)

// sample takes in a report. Once it has seen enough, it returns the datagrams a
// second that got through, and whether the path is congested. What was sent
// before slowedAt says nothing about the present rate.
func (m *lossMeter) sample(now Time, report *Report, slowedAt Seq) (rate float64, congested bool) {
	if report.Highest < m.highest {
		return 0, false
	}
	from, elapsed := m.highest, now-m.at
	count, lost := float64(report.Highest-from), float64(report.Lost-min(m.lost, report.Lost))
	fresh := m.at > 0 && from >= slowedAt
	if fresh && (count < sampleSize && lost < sampleLosses || elapsed < time.Millisecond) {
		return 0, false
	}
	m.at, m.highest, m.lost = now, report.Highest, report.Lost
	if !fresh || count == 0 {
		return 0, false
	}

	share := min(lost/count, 1)
	rate = count * (1 - share) / elapsed.Seconds()
	m.recent += (share - m.recent) / 4
	noise := 3 * math.Sqrt(max(m.random, 0.02)/count)
	switch {
	case share <= m.random+congestedShare+noise:
		m.random, m.last = m.random+(share-m.random)/8, 0
	case m.last > 0 && math.Abs(share-m.last) < m.last/2 && share <= maxRandomShare:
		m.random, m.last = share, 0
	default:
		m.last = share
		return rate, true
	}
	return rate, false
}

// A pacer limits the sending rate after congestion, and at no other time: flow
// control and the sender's own link are the usual limits.
//
// The rate restarts just under what got through, and stays near it for a while
// before it climbs ever faster, as CUBIC's window does (RFC 9438).
type pacer struct {
	base        float64 // datagrams a second; zero when not pacing
	doubling    time.Duration
	slowedAt    Time
	slowedAtSeq Seq

	rate, tokens float64
	filledAt     Time
}

const (
	minRate      = 50
	unpacedRate  = 4e6
	backOffShare = 0.9
)

func (p *pacer) slow(now Time, next Seq, delivered float64) {
	base := delivered * backOffShare
	if p.base > 0 {
		base = min(base, p.rate*backOffShare)
	}
	base = max(base, minRate)
	// A slow path needs longer to yield the samples that would stop the climb.
	doubling := time.Duration(8 * sampleSize / base * float64(time.Second))
	*p = pacer{
		base: base, doubling: min(max(doubling, 400*time.Millisecond), 4*time.Second),
		slowedAt: now, slowedAtSeq: next, rate: base, filledAt: now,
	}
}

// allowance is how many datagrams may be sent now.
func (p *pacer) allowance(now Time) int {
	if p.base > 0 {
		age := float64(now-p.slowedAt) / float64(p.doubling)
		if p.rate = p.base * math.Exp2(age*age); p.rate > unpacedRate {
			p.base = 0
		}
	}
	if p.base == 0 {
		return math.MaxInt32
	}
	// Timers are good to about a millisecond, so the bucket holds two.
	p.tokens = min(p.tokens+p.rate*(now-p.filledAt).Seconds(), max(4, p.rate/500))
	p.filledAt = now
	return int(p.tokens)
}

func (p *pacer) spend(datagrams int) { p.tokens -= float64(datagrams) }

// readyAt is when the next datagram may be sent.
func (p *pacer) readyAt(now Time) Time {
	if p.base == 0 || p.tokens >= 1 {
		return now
	}
	return now + max(500*time.Microsecond, time.Duration((1-p.tokens)/p.rate*float64(time.Second)))
}
