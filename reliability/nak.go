package reliability

import (
	"math"
	"time"

	"example.com/hubless/internal/wire"
)

const (
	// reorderDelay is how long a hole may be mere reordering.
	reorderDelay = 500 * time.Microsecond
	// overtakingDelay is how long data may trail a heartbeat that came by unicast.
	overtakingDelay = 20 * time.Millisecond
	// nakSpacing gathers a busy stream's holes into few NAKs.
	nakSpacing = 4 * time.Millisecond
	// crowdBackOff is the longest random wait before a NAK in a crowd.
	crowdBackOff = 20 * time.Millisecond
	maxNAKRetry  = 250 * time.Millisecond
	// maxSuppressions lets a crowd sit out a slow repair, while others' retries
	// cannot silence a receiver for good.
	maxSuppressions = 6
)

// A nakSchedule says when a receiver next looks for holes to ask for.
type nakSchedule struct {
	due, notBefore Time
}

func (n *nakSchedule) at() Time { return max(n.due, n.notBefore) }

// expect notes that everything before upTo has been sent.
func (r *Receiver) expect(now Time, upTo Seq) {
	if upTo <= r.highest {
		return
	}
	r.held.reserve(r.next, upTo)
	askAt := now + reorderDelay + r.backOff()
	r.feedback.lost += uint64(upTo - r.highest)
	for ; r.highest < upTo; r.highest++ {
		r.held.at(r.highest).askAt = askAt
	}
	r.naks.due = min(r.naks.due, askAt)
}

func (r *Receiver) inCrowd() bool { return r.sender.receivers > crowd }

// backOff draws from the truncated exponential distribution of RFC 5401, under
// which few of a crowd are early, so that their NAKs suppress the rest.
func (r *Receiver) backOff() time.Duration {
	if !r.inCrowd() {
		return 0
	}
	lambda := math.Log(float64(r.sender.receivers)) + 1
	return time.Duration(float64(crowdBackOff) / lambda * math.Log1p(r.random.Float64()*math.Expm1(lambda)))
}

// postpone gives a repair that has been asked for the time to come.
func (r *Receiver) postpone(now Time, hole *awaited, backOff time.Duration) {
	wait := max(2*r.sender.roundTrip, nakSpacing) << (min(hole.asked, 12) / 2)
	hole.askAt = now + min(wait, maxNAKRetry) + backOff
	hole.asked = min(hole.asked, 12) + 1
}

// Overhear takes in another receiver's NAK, and holds back ours for the same datagrams.
func (r *Receiver) Overhear(now Time, report *Report) {
	backOff := r.backOff()
	for _, missing := range report.Missing {
		for seq := max(missing.From, r.next); seq < min(missing.To, r.highest); seq++ {
			if slot := r.held.at(seq); slot.segment.Bytes == nil && slot.asked < maxSuppressions {
				r.postpone(now, slot, backOff)
			}
		}
	}
}

// missing appends the holes that it is time to ask for.
func (r *Receiver) missing(now Time, ranges []wire.Range) []wire.Range {
	if r.next == r.highest {
		r.naks.due = Never
	}
	if now < r.naks.at() {
		return ranges
	}
	r.naks.due = Never
	backOff := r.backOff()
	for seq := r.next; seq < r.highest; seq++ {
		slot := r.held.at(seq)
		if slot.segment.Bytes != nil {
			continue
		}
		if slot.askAt <= now {
			if last := len(ranges) - 1; last >= 0 && ranges[last].To == seq {
				ranges[last].To++
			} else if len(ranges) < wire.MaxRanges {
				ranges = append(ranges, wire.Range{From: seq, To: seq + 1})
			} else {
				r.naks.due = now
				break
			}
			r.postpone(now, slot, backOff)
		}
		r.naks.due = min(r.naks.due, slot.askAt)
	}
	if len(ranges) > 0 {
		r.naks.notBefore = now + max(nakSpacing, time.Duration(r.sender.receivers)*callSpacing)
	}
	return ranges
}
