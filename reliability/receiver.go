package reliability

import (
	"math/rand/v2"
	"time"

	"example.com/hubless/internal/wire"
)

// A Receiver is one receiving end of one stream.
//
// Invariant: everything before next has gone to the sink, as records or as a
// gap, and each datagram in [next, highest) is either held or being asked for.
type Receiver struct {
	ticket uint64
	random *rand.Rand
	term   uint64 // zero until the sender's first call

	next, highest Seq
	held          ring[awaited]
	spare         stock
	records       assembler

	final, abandoned   bool
	overtaken          bool // a heartbeat was set aside, and no new data has come since
	heardAt, resumedAt Time // the last packet, and the last one after a pause
	sender             senderView
	naks               nakSchedule
	feedback           feedback
}

// awaited is a datagram behind a hole, or a hole if it has no bytes.
type awaited struct {
	segment Segment
	askAt   Time
	asked   uint8
}

// senderView is what the sender last said of itself.
type senderView struct {
	clockOffset   time.Duration // our clock less its clock, with the delay on the way
	roundTrip     time.Duration
	receivers     int
	heldUpAt      Time // when it last waited for our consumers
	othersWaiting bool
}

// NewReceiver returns a receiver that ignores everything until a heartbeat
// calls its ticket.
func NewReceiver(ticket uint64, random *rand.Rand, sink Sink) *Receiver {
	return &Receiver{
		ticket: ticket, random: random, records: assembler{sink: sink},
		naks: nakSchedule{due: Never}, sender: senderView{heldUpAt: -time.Hour},
	}
}

// Started reports whether the sender has called this receiver.
func (r *Receiver) Started() bool { return r.term != 0 }

// ClockOffset turns a time on the sender's clock into one on the receiver's. It
// errs late, by the delay of the newest datagram.
func (r *Receiver) ClockOffset() time.Duration { return r.sender.clockOffset }

// HoldsUp reports whether the sender is waiting for this receiver's consumers,
// and whether other consumers are idle because of it.
func (r *Receiver) HoldsUp(now Time) (sender, others bool) {
	sender = now-r.sender.heldUpAt < 8*slowestBeat
	return sender, sender && r.sender.othersWaiting
}

// Overdrawn reports whether the sender has gone past the credit it was given.
func (r *Receiver) Overdrawn() bool { return r.highest > r.feedback.limit }

// OnData takes in a datagram, and reports whether it was new. It does not keep
// the segment's bytes.
func (r *Receiver) OnData(now Time, seq Seq, segment *Segment) bool {
	if !r.Started() || seq < r.next || seq > maxSeq {
		return false
	}
	if seq-r.next >= span {
		r.skipTo(seq, Overrun)
	}
	r.hear(now)
	r.abandoned = false
	if seq >= r.highest {
		r.sender.clockOffset, r.overtaken = now-segment.Clock, false
		r.expect(now, seq)
		r.highest++
		if seq == r.next {
			r.records.add(segment)
			r.next++
			r.feedback.received++
			return true
		}
		r.held.reserve(r.next, r.highest)
	} else if slot := r.held.at(seq); slot.segment.Bytes != nil {
		return false
	} else if slot.asked == 0 && r.feedback.lost > 0 {
		r.feedback.lost-- // it was only late
	}
	r.feedback.received++
	r.held.at(seq).segment = Segment{First: segment.First, Bytes: append(r.spare.get(), segment.Bytes...)}
	r.release()
	return true
}

// OnHeartbeat takes in a heartbeat.
func (r *Receiver) OnHeartbeat(now Time, h *Heartbeat) {
	called := false
	for _, call := range h.Calls {
		if call.Ticket == r.ticket && call.Term >= r.term {
			r.begin(call)
			r.feedback.owed, called = true, true
		}
	}
	if !r.Started() || h.Next < r.highest {
		return
	}
	if r.hear(now); h.Direct && h.Next-r.highest > 2*firstCredit && now-r.resumedAt < overtakingDelay {
		// After a pause, the data may be waiting in the other socket. Taking it for lost
		// would slow the sender, and granting credit past it would overflow that socket.
		r.overtaken = true
		return
	}
	// An end that is only overheard may come from a sender that has given us up.
	r.abandoned, r.final = false, r.final || h.Final && called
	r.sender.clockOffset, r.sender.roundTrip, r.sender.receivers = now-h.Clock, h.RoundTrip, h.Receivers
	if h.Blocked && r.feedback.full && r.feedback.limit <= h.Next {
		r.sender.heldUpAt, r.sender.othersWaiting = now, h.OthersWaiting
	}
	if oldest := max(h.Oldest, h.Next-min(h.Next, span)); r.next < oldest {
		r.skipTo(oldest, Overrun)
	}
	if h.Direct {
		now += overtakingDelay
	}
	r.expect(now, h.Next)
}

// hear notes a packet, and whether a pause came before it.
func (r *Receiver) hear(now Time) {
	if now-r.heardAt >= idleCall && !r.overtaken {
		r.resumedAt = now
	}
	r.heardAt = now
}

// begin moves to the start of a new term.
func (r *Receiver) begin(call wire.Call) {
	if call.Term == r.term {
		return
	}
	switch {
	case !r.Started():
		r.next, r.highest = call.Start, call.Start
	case r.next < call.Start:
		r.skipTo(call.Start, Excluded)
		call.Gap = false
	}
	if call.Gap {
		r.records.flush()
		r.records.sink.Gap(Excluded)
	}
	r.term, r.feedback = call.Term, feedback{limit: call.Start + firstCredit}
}

// Abandon is for a sender that has gone. Unless the stream was finished, it
// passes on what is held and reports a gap, since even the last heartbeat may
// have been followed by more. Should the sender return, the stream goes on.
func (r *Receiver) Abandon() {
	if !r.Started() || r.abandoned || r.finished() {
		return
	}
	r.abandoned = true
	if r.records.flush(); r.next < r.highest || r.records.large != nil || len(r.records.buffer) > 0 {
		r.feedback.forfeits++ // or the sender would take our new position for a confirmation
	}
	r.skipTo(r.highest, SenderLost)
	r.records.interrupt()
	r.records.sink.Gap(SenderLost)
	r.held, r.spare, r.records.buffer = ring[awaited]{}, nil, nil
}

func (r *Receiver) finished() bool { return r.final && r.next == r.highest }

// release passes on the held datagrams that no hole precedes.
func (r *Receiver) release() {
	for ; r.next < r.highest && r.held.at(r.next).segment.Bytes != nil; r.next++ {
		slot := r.held.at(r.next)
		r.records.add(&slot.segment)
		r.spare.put(slot.segment.Bytes)
		*slot = awaited{}
	}
}

// skipTo gives up the holes before target, and passes on what is held between them.
func (r *Receiver) skipTo(target Seq, cause Cause) {
	for r.next < target {
		r.records.interrupt()
		r.records.sink.Gap(cause)
		for ; r.next < min(r.highest, target) && r.held.at(r.next).segment.Bytes == nil; r.next++ {
			*r.held.at(r.next) = awaited{}
		}
		if r.next == r.highest {
			r.next, r.highest = target, target
		}
		r.release()
	}
	r.feedback.owed = true
}
