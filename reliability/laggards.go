package reliability

import (
	"slices"
	"time"
)

// An Event is news about one receiver.
type Event[ID comparable] struct {
	Receiver ID
	Kind     EventKind
	Loss     float64 // the share of datagrams that it has lately lost
}

// An EventKind says what became of a receiver.
type EventKind int

// The kinds of Event.
const (
	Silent   EventKind = iota // it has not answered for a while, and may be dead
	Lossy                     // it loses far more than the rest
	Stalled                   // it was cut loose for making no progress
	Dragging                  // it was cut loose for holding the rest far below their rate
	Dropping                  // it has cut loose one of its own consumers, or gave this sender up mid-stream
)

const (
	judgeEvery  = 20 * time.Millisecond
	silentAfter = 300 * time.Millisecond
	dragLimit   = 2 * time.Second

	// A receiver is lossy above lossyShare, and lossyFactor times the median.
	lossyShare  = 0.15
	lossyFactor = 3

	// A stream crawls below crawlRate datagrams a second. That wrongs a receiver
	// whose own path shows no queue, and no ceiling within crawlFactor of that pace.
	crawlRate   = 1000
	crawlFactor = 8
)

// standing is how a receiver has been treating the stream.
type standing struct {
	unheard, stalled time.Duration // how long it has owed a report, or progress
	drag             time.Duration // rises while it holds up the rest, and falls otherwise

	lossy    bool
	loose    bool // the sender does not wait for it
	dragging bool // nor repair for it while there is other work
	missed   bool // it has lost messages for good
}

// judgement is what judge keeps between calls.
type judgement struct {
	at     Time
	next   Seq
	rate   float64 // datagrams a second
	losses []float64
}

// judge cuts loose the receivers that stall or lag far behind the rest. One that
// only waits for its consumers is left alone: it judges those itself, and can
// cut one loose without the others.
func (s *Sender[ID]) judge(now Time) {
	j := &s.judged
	if now-j.at < judgeEvery {
		return
	}
	// Time in which the sender itself was idle or frozen counts against nobody.
	// A busy one may well have spent it in sending one burst on a slow link.
	elapsed, busyFor := min(now-j.at, 5*judgeEvery), min(now-j.at, dragLimit/4)
	j.rate += (float64(s.next-j.next)/(now-j.at).Seconds() - j.rate) / 8
	j.at, j.next = now, s.next

	s.markLossy()
	slows := func(r *remote[ID]) bool {
		return j.rate < crawlRate && (s.blockedBy(r) && !r.full || r.path.rateAt(now) < crawlRate)
	}
	var restWait, restCouldHurry bool
	for _, r := range s.receivers {
		if s.busy(now) && !r.loose && r.starved && !r.lossy && !slows(r) {
			restWait = true
			restCouldHurry = restCouldHurry || !r.path.queued && r.path.rateAt(now) > crawlFactor*j.rate
		}
	}

	for _, r := range s.receivers {
		if s.owes(r) {
			if r.unheard < silentAfter && r.unheard+elapsed >= silentAfter {
				s.notify(r, Silent)
			}
			r.unheard, r.stalled = r.unheard+elapsed, r.stalled+elapsed
		}
		if r.loose {
			continue
		}
		if (restWait && r.lossy || restCouldHurry && slows(r)) && r.unheard < silentAfter {
			r.drag += busyFor
		} else {
			r.drag = max(0, r.drag-elapsed)
		}
		switch {
		case r.stalled >= StallLimit:
			r.loose = true
			s.notify(r, Stalled)
		case r.drag >= dragLimit:
			r.loose, r.dragging, r.drag = true, true, dragLimit/2
			s.notify(r, Dragging)
		}
	}
	s.setPace(now)
}

// Suspect is for a receiver that has stalled on another stream. Unless it answers
// promptly, it is not waited for all over again.
func (s *Sender[ID]) Suspect(id ID) {
	if r := s.byID[id]; r != nil {
		r.stalled = max(r.stalled, StallLimit-2*idleCall)
	}
}

func (s *Sender[ID]) markLossy() {
	losses := s.judged.losses[:0]
	for _, r := range s.receivers {
		losses = append(losses, r.path.recent)
	}
	slices.Sort(losses)
	s.judged.losses = losses
	for _, r := range s.receivers {
		threshold := max(lossyShare, lossyFactor*losses[(len(losses)-1)/2])
		if r.lossy {
			r.lossy = r.path.recent > threshold*2/3
		} else if r.lossy = r.path.recent > threshold && r.path.random > lossyShare; r.lossy {
			s.notify(r, Lossy)
		}
	}
}

// readmit waits again for a loose receiver that has caught up. One that drags
// can always catch up by skipping, so it must also wait for a lull.
func (s *Sender[ID]) readmit(now Time, r *remote[ID]) {
	if r.loose && r.next >= s.oldest && s.next-r.next <= span/2 && (!r.dragging || !s.busy(now)) {
		r.loose, r.dragging = false, false
	}
}

// busy reports whether data has lately had to wait for the link or for credit.
func (s *Sender[ID]) busy(now Time) bool { return s.waiting || now-s.busyAt < 200*time.Millisecond }

func (s *Sender[ID]) notify(r *remote[ID], kind EventKind) {
	s.events = append(s.events, Event[ID]{r.id, kind, r.path.recent})
}
