package reliability

import (
	"math"
	"time"
)

// A pacer limits the sending rate after congestion, and at no other time: flow
// control and the sender's own link are the usual limits.
type pacer struct {
	rate     float64 // datagrams a second, or unpacedRate
	tokens   float64
	filledAt Time
	spentAt  Time
	sent     odometer
	cutAtSeq Seq // the first datagram since the rate was last cut
}

// An odometer counts datagrams, new or repeated, and the time spent sending them.
type odometer struct {
	datagrams int64
	elapsed   time.Duration
}

// longestPause is all that an odometer counts of a pause, so that a sender at
// rest is not taken for a slow path.
const longestPause = time.Second / minRate

func (o odometer) rateSince(earlier odometer) float64 {
	return float64(o.datagrams-earlier.datagrams) / max(o.elapsed-earlier.elapsed, time.Millisecond).Seconds()
}

// setPace follows the lowest ceiling among the receivers that are waited for.
func (s *Sender[ID]) setPace(now Time) {
	s.pacer.rate = unpacedRate
	for _, r := range s.receivers {
		if !r.loose {
			s.pacer.rate = min(s.pacer.rate, r.path.rateAt(now))
		}
	}
}

// allowance is how many datagrams may be sent now.
func (p *pacer) allowance(now Time) int {
	// Timers are good to about a millisecond, so the bucket holds two.
	p.tokens = min(max(p.tokens, 0)+p.rate*(now-p.filledAt).Seconds(), max(4, p.rate/500))
	if p.filledAt = now; p.rate == unpacedRate {
		return math.MaxInt32
	}
	return int(p.tokens)
}

func (p *pacer) spend(now Time, datagrams int) {
	if datagrams > 0 {
		p.tokens -= float64(datagrams)
		p.sent.datagrams += int64(datagrams)
		p.sent.elapsed += min(now-p.spentAt, longestPause)
		p.spentAt = now
	}
}

// readyAt is when the next datagram may be sent.
func (p *pacer) readyAt(now Time) Time {
	if p.rate == unpacedRate || p.tokens >= 1 {
		return now
	}
	return now + max(500*time.Microsecond, time.Duration((1-p.tokens)/p.rate*float64(time.Second)))
}
