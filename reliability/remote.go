package reliability

import (
	"time"

	"example.com/hubless/internal/wire"
)

// A remote is a sender's view of one receiver.
type remote[ID comparable] struct {
	id   ID
	call wire.Call

	// From its reports.
	started, finished   bool
	next, limit         Seq
	full, starved, idle bool
	drops               uint64
	droppedAt           Time
	roundTrip           time.Duration
	path                path

	calledAt, heardAt Time
	standing
}

// owes reports whether the sender is waiting for something from r.
func (s *Sender[ID]) owes(r *remote[ID]) bool {
	if !r.started {
		return r.call.Gap || r.next < s.next || !s.Empty()
	}
	return r.next < s.next || s.blockedBy(r) || s.final && !r.finished || r.heardAt < s.surveyedAt
}

func (s *Sender[ID]) blockedBy(r *remote[ID]) bool {
	return !r.loose && !s.Empty() && r.limit <= s.next
}

// OnReport takes in a receiver's report. Poll acts on it.
func (s *Sender[ID]) OnReport(now Time, from ID, report *Report) {
	r := s.byID[from]
	if r == nil || report.Term != r.call.Term || report.Next < r.next || report.Highest > s.next {
		return
	}
	advanced := report.Next > r.next
	if report.Next < s.oldest || advanced && r.next < s.oldest || report.Drops > r.drops {
		r.missed = true
	}
	if report.Drops > r.drops {
		if r.drops == 0 || now-r.droppedAt > StallLimit { // once for each spell
			s.notify(r, Dropping)
		}
		r.drops, r.droppedAt = report.Drops, now
	}
	if report.Echo <= now {
		r.roundTrip = smooth(r.roundTrip, now-report.Echo)
		s.roundTrip = smooth(s.roundTrip, now-report.Echo)
		r.path.timed(now - report.Echo)
	}
	s.sample(now, r, report)

	r.started, r.finished = true, r.finished || report.Finished
	r.next, r.limit = report.Next, max(r.limit, report.Limit)
	r.full, r.starved, r.idle = report.Full, report.Starved, report.Idle
	r.heardAt, r.unheard = now, 0
	if advanced || r.next == s.next {
		r.stalled = 0
		s.readmit(now, r)
	}

	if !r.dragging || !s.busy(now) {
		s.request(now, r, report)
	}
}

func smooth(average, sample time.Duration) time.Duration {
	if average == 0 {
		return sample
	}
	return average + (sample-average)/4
}
