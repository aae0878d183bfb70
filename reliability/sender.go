package reliability

import (
	"slices"
	"time"

	"example.com/hubless/internal/wire"
)

// SenderConfig fits a Sender to its link and its encryption.
type SenderConfig struct {
	// SegmentSize is how many bytes of the stream one datagram carries.
	SegmentSize int
	// Headroom is left free at the start of each datagram, for Seal.
	Headroom int
	// Seal turns headroom and an encoded Segment into a datagram, in place.
	Seal func(Seq, []byte) []byte
}

// A Sender is the sending end of one stream, to receivers named by an ID.
//
// Invariant: it holds exactly the datagrams in [oldest, next), and every
// receiver that is not cut loose needs only those. A heartbeat gives both ends,
// so no receiver waits for a repair that cannot come.
type Sender[ID comparable] struct {
	config SenderConfig

	unsent   []byte // loaded and not yet cut into datagrams
	boundary int    // where in unsent the next record starts

	oldest, next Seq
	window       ring[sent[ID]]
	spare        stock
	wanted       []Seq // repairs to send

	receivers []*remote[ID]
	byID      map[ID]*remote[ID]
	terms     uint64

	confirmTo  Seq
	final      bool
	blocked    bool // for lack of credit
	waiting    bool // the last Poll left data unsent
	busyAt     Time // when that was last so
	surveyedAt Time
	sentAt     Time
	roundTrip  time.Duration

	pacer  pacer
	beats  beatSchedule
	judged judgement
	out    Output[ID]
	events []Event[ID]
}

// Demand is what the driver knows of the stream's users.
type Demand struct {
	// Backlog says that more records wait to be loaded.
	Backlog bool
	// Mixed says that the waiting records are not all for the same consumers.
	Mixed bool
	// Starved says that a consumer beside the sender has nothing to do.
	Starved bool
}

// Output is what a Sender wants transmitted, in the order of its fields. It is
// valid until the next Poll.
type Output[ID comparable] struct {
	Heartbeats []Addressed[ID, Heartbeat]
	Repairs    []Addressed[ID, []byte]
	Data       [][]byte // to the group
	Events     []Event[ID]
	Wake       Time
}

// Addressed is a packet for one receiver, or for the group if To is the zero ID.
type Addressed[ID comparable, T any] struct {
	To     ID
	Packet T
}

// maxBurst bounds one Poll's datagrams of each kind: two offload batches.
const maxBurst = 88

// NewSender returns a sender with no receivers.
func NewSender[ID comparable](config SenderConfig) *Sender[ID] {
	return &Sender[ID]{config: config, byID: map[ID]*remote[ID]{}, busyAt: -time.Hour, pacer: pacer{rate: unpacedRate}}
}

// Add takes on a receiver from the next datagram on, in place of any with that
// ID. If gap is set, it is told that it has missed something.
func (s *Sender[ID]) Add(id ID, ticket uint64, gap bool) {
	s.Remove(id)
	s.terms++
	r := &remote[ID]{
		id:   id,
		call: wire.Call{Ticket: ticket, Term: s.terms, Start: s.next, Gap: gap},
		next: s.next, limit: s.next + firstCredit,
		calledAt: -time.Hour,
		path:     path{fastest: Never, sampleFastest: Never},
	}
	if gap {
		r.limit = s.next // or data could reach it before the news of the gap
	}
	s.receivers, s.byID[id] = append(s.receivers, r), r
	s.beats.hurry()
}

// Remove stops serving a receiver, and reports whether it had confirmed all that
// was loaded for it.
func (s *Sender[ID]) Remove(id ID) (confirmed bool) {
	r := s.byID[id]
	if r == nil {
		return true
	}
	delete(s.byID, id)
	s.receivers = slices.DeleteFunc(s.receivers, func(other *remote[ID]) bool { return other == r })
	return r.next == s.next && s.Empty() && !r.missed && (r.started || !r.call.Gap)
}

// Empty reports whether all that was loaded has been sent at least once.
func (s *Sender[ID]) Empty() bool { return len(s.unsent) == 0 }

// Load gives an Empty sender whole records, which it reads until it is Empty again.
func (s *Sender[ID]) Load(records []byte) {
	s.unsent, s.boundary = records, 0
	if slices.ContainsFunc(s.receivers, func(r *remote[ID]) bool { return r.calledAt < 0 }) {
		s.beats.hurry() // a receiver drops data until it has been called
	}
}

// Confirm asks the receivers to confirm promptly all that has been sent, and
// returns the position to pass to Confirmed.
func (s *Sender[ID]) Confirm() Seq {
	s.confirmTo = s.next
	s.beats.hurry()
	return s.next
}

// Confirmed reports whether every receiver that is not cut loose has passed position.
func (s *Sender[ID]) Confirmed(position Seq) bool {
	return !slices.ContainsFunc(s.receivers, func(r *remote[ID]) bool { return !r.loose && r.next < position })
}

// Unconfirmed returns the receivers that have not passed position, or have
// missed something since the last call.
func (s *Sender[ID]) Unconfirmed(position Seq) (ids []ID) {
	for _, r := range s.receivers {
		if r.missed || r.next < position {
			ids = append(ids, r.id)
		}
		r.missed = false
	}
	return ids
}

// Finish tells the receivers that nothing follows. The sender must be Empty.
func (s *Sender[ID]) Finish() {
	s.final = true
	s.beats.hurry()
}

// Finished reports whether every receiver that is not cut loose knows of the end.
func (s *Sender[ID]) Finished() bool {
	return !slices.ContainsFunc(s.receivers, func(r *remote[ID]) bool { return !r.loose && s.owes(r) })
}

// Starved reports whether some receiver's consumer of this stream has nothing to do.
func (s *Sender[ID]) Starved() bool {
	return slices.ContainsFunc(s.receivers, func(r *remote[ID]) bool { return !r.loose && r.starved })
}

// Survey asks the receivers for fresh reports, which a stream at rest otherwise
// does not, so that Starved is up to date.
func (s *Sender[ID]) Survey(now Time) { s.surveyedAt = now }

// Poll does all that is due.
func (s *Sender[ID]) Poll(now Time, demand Demand) *Output[ID] {
	out := &s.out
	out.Heartbeats, out.Repairs, out.Data = out.Heartbeats[:0], out.Repairs[:0], out.Data[:0]

	s.judge(now)
	credit := s.slide()
	s.beat(now, demand)
	allowed := s.pacer.allowance(now)
	s.repair(now, min(allowed, maxBurst))
	s.cut(now, min(credit, allowed-len(out.Repairs), maxBurst))
	s.pacer.spend(now, len(out.Repairs)+len(out.Data))

	s.blocked = !s.Empty() && len(out.Data) == credit
	if s.waiting = !s.Empty() || demand.Backlog; s.waiting {
		s.busyAt = now
	}
	out.Events, s.events = s.events, out.Events[:0]
	out.Wake = s.wake(now)
	return out
}

func (s *Sender[ID]) wake(now Time) Time {
	const keepSpareFor = 2 * time.Second
	wake := Never
	if len(s.wanted) > 0 || !s.Empty() && !s.blocked {
		wake = s.pacer.readyAt(now)
	}
	switch {
	case slices.ContainsFunc(s.receivers, s.owes):
		return min(wake, s.beats.due)
	case now-s.sentAt < keepSpareFor:
		return min(wake, s.sentAt+keepSpareFor)
	}
	if s.slide(); s.oldest == s.next {
		s.spare, s.window = nil, ring[sent[ID]]{}
	}
	return wake
}

// slide frees what no receiver needs, and returns how many new datagrams the
// slowest one has room for.
func (s *Sender[ID]) slide() (credit int) {
	keep, limit := s.next, s.next+span
	for _, r := range s.receivers {
		if !r.loose {
			keep, limit = min(keep, r.next), min(limit, r.limit, r.next+span)
		} else {
			keep = min(keep, max(r.next, s.next-min(s.next, span)))
		}
	}
	for ; s.oldest < keep; s.oldest++ {
		slot := s.window.at(s.oldest)
		s.spare.put(slot.datagram)
		*slot = sent[ID]{}
	}
	return int(max(limit, s.next) - s.next)
}

// cut turns up to count segments of the loaded records into datagrams.
func (s *Sender[ID]) cut(now Time, count int) {
	for ; count > 0 && !s.Empty(); count-- {
		size := min(len(s.unsent), s.config.SegmentSize)
		segment := Segment{First: wire.NoRecord, Clock: now, Bytes: s.unsent[:size]}
		if s.boundary < size {
			segment.First = s.boundary
		}
		for s.boundary < size {
			s.boundary += wire.RecordSize(s.unsent[s.boundary:])
		}
		s.unsent, s.boundary = s.unsent[size:], s.boundary-size

		datagram := s.config.Seal(s.next, segment.Append(s.spare.get()[:s.config.Headroom]))
		s.window.reserve(s.oldest, s.next+1)
		s.window.at(s.next).datagram = datagram
		s.next++
		s.out.Data = append(s.out.Data, datagram)
	}
	if s.Empty() {
		s.unsent = nil
	}
	if len(s.out.Data) > 0 {
		s.sentAt = now
		s.beats.dataSent(now)
	}
}
