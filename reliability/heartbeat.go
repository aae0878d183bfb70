package reliability

import (
	"slices"
	"time"

	"example.com/hubless/internal/wire"
)

const (
	// Heartbeats follow the last data at firstBeat, then back off to slowestBeat,
	// for as long as any receiver owes an answer.
	firstBeat   = 4 * time.Millisecond
	slowestBeat = 40 * time.Millisecond

	// A receiver that is in nobody's way is asked for its position this rarely.
	idleCall = 100 * time.Millisecond

	// Calls, and so their answers, share one budget however many receivers there are.
	callSpacing = 250 * time.Microsecond
	callBurst   = 256
)

// A beatSchedule times heartbeats and rations calls.
type beatSchedule struct {
	due, last Time
	interval  time.Duration
	callsPaid Time // the calls so far have used up the budget until then
	turn      int  // where the next round of calls starts, so that all get one
}

func (b *beatSchedule) hurry() { b.due, b.interval = 0, 0 }

func (b *beatSchedule) dataSent(now Time) {
	if now-b.last > idleCall+slowestBeat {
		b.last = now // the stream was at rest
	}
	b.due, b.interval = min(now+firstBeat, b.last+idleCall), firstBeat
}

func (b *beatSchedule) beatSent(now Time) {
	b.interval = min(max(2*b.interval, firstBeat), slowestBeat)
	b.due, b.last = now+b.interval, now
}

func (b *beatSchedule) mayCall(now Time) bool {
	b.callsPaid = max(b.callsPaid, now-callBurst*callSpacing)
	if b.callsPaid >= now {
		return false
	}
	b.callsPaid += callSpacing
	return true
}

// beat sends a heartbeat if one is due, calling the receivers that owe a report.
func (s *Sender[ID]) beat(now Time, demand Demand) {
	if now < s.beats.due || !slices.ContainsFunc(s.receivers, s.owes) {
		return
	}
	s.beats.beatSent(now)
	heartbeat := Heartbeat{
		Oldest: s.oldest, Next: s.next, Clock: now, RoundTrip: s.roundTrip, Receivers: len(s.receivers),
		Blocked: s.blocked, OthersWaiting: s.blocked && s.othersWaiting(demand), Final: s.final,
	}
	var calls []wire.Call
	for range s.receivers {
		r := s.receivers[s.beats.turn%len(s.receivers)]
		if s.wantsCall(now, r) {
			if !s.beats.mayCall(now) {
				break
			}
			r.calledAt, calls = now, append(calls, r.call)
			if r.unheard >= idleCall { // perhaps multicast does not reach it
				direct := heartbeat
				direct.Direct, direct.Calls = true, []wire.Call{r.call}
				s.out.Heartbeats = append(s.out.Heartbeats, Addressed[ID, Heartbeat]{r.id, direct})
			}
		}
		s.beats.turn++
	}
	for first := true; first || len(calls) > 0; first = false {
		count := min(len(calls), wire.MaxCalls)
		heartbeat.Calls, calls = calls[:count], calls[count:]
		s.out.Heartbeats = append(s.out.Heartbeats, Addressed[ID, Heartbeat]{Packet: heartbeat})
	}
}

func (s *Sender[ID]) wantsCall(now Time, r *remote[ID]) bool {
	urgent := !r.started || s.blockedBy(r) || r.next < s.confirmTo || s.final
	if s.owes(r) && urgent && !r.loose {
		return true
	}
	// A blocked sender also needs to know whether the others have run dry.
	return (s.owes(r) || s.blocked) && now-max(r.calledAt, r.heardAt) >= idleCall
}

// othersWaiting reports whether waiting for a slow consumer costs anyone but
// the sender. With mixed records, the one who waits may not have had any yet.
func (s *Sender[ID]) othersWaiting(demand Demand) bool {
	return demand.Starved || s.Starved() ||
		demand.Mixed && slices.ContainsFunc(s.receivers, func(r *remote[ID]) bool { return !r.loose && r.idle })
}
