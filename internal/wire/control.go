package wire

import (
	"encoding/binary"
	"time"
)

// Limits that keep a Heartbeat or Report inside the smallest usable datagram.
const (
	MaxCalls  = 40
	MaxRanges = 128
)

// A Heartbeat tells the receivers of a stream where the sender stands.
type Heartbeat struct {
	Oldest, Next Seq           // the sender can repair exactly [Oldest, Next)
	Clock        time.Duration // the sender's clock
	RoundTrip    time.Duration // to a typical receiver
	Receivers    int

	Blocked       bool // it has more to send, and no credit
	OthersWaiting bool // and meanwhile some consumer has nothing to do
	Final         bool // nothing will follow Next
	Direct        bool // sent by unicast, so it may overtake data

	Calls []Call
}

// A Call asks one receiver for a Report, and tells it where its part of the
// stream starts.
type Call struct {
	// Ticket was drawn at random by the receiver, so a recording cannot hold it.
	Ticket uint64
	// Term rises each time that the sender takes a receiver on.
	Term  uint64
	Start Seq
	// Gap says that the receiver missed messages before Start.
	Gap bool
}

// Append encodes the heartbeat after b.
func (h *Heartbeat) Append(b []byte) []byte {
	b = append(b, packFlags(h.Blocked, h.OthersWaiting, h.Final, h.Direct))
	b = appendNumbers(b, uint64(h.Oldest), uint64(h.Next), uint64(h.Clock),
		uint64(h.RoundTrip), uint64(h.Receivers), uint64(len(h.Calls)))
	for _, call := range h.Calls {
		b = binary.LittleEndian.AppendUint64(b, call.Ticket)
		b = append(appendNumbers(b, call.Term, uint64(call.Start)), packFlags(call.Gap))
	}
	return b
}

// Decode replaces h with the heartbeat in b, reusing its memory.
func (h *Heartbeat) Decode(b []byte) error {
	c := cursor{rest: b}
	unpackFlags(c.byte(), &h.Blocked, &h.OthersWaiting, &h.Final, &h.Direct)
	h.Oldest, h.Next, h.Clock, h.RoundTrip = c.seq(), c.seq(), c.duration(), c.duration()
	h.Receivers = int(c.count(1 << 20))
	h.Calls = h.Calls[:0]
	for range c.count(MaxCalls) {
		h.Calls = append(h.Calls, Call{Ticket: c.fixed(), Term: c.number(), Start: c.seq(), Gap: c.byte()&1 != 0})
	}
	c.bad = c.bad || h.Oldest > h.Next
	return c.err()
}

// A Range is the datagrams [From, To).
type Range struct{ From, To Seq }

// A Report tells a sender where one receiver of its stream stands.
type Report struct {
	Sender Epoch
	Term   uint64

	Next    Seq           // it needs nothing before Next
	Highest Seq           // it knows of everything before Highest
	Limit   Seq           // it has room for everything before Limit
	Lost    uint64        // how many datagrams did not come at the first try
	Drops   uint64        // how often it has given up messages of this stream
	Echo    time.Duration // the last sender's clock it saw, plus the time since

	Full     bool // its consumers are what holds Limit back
	Starved  bool // a consumer of this stream has nothing to do
	Idle     bool // a consumer on this group has nothing to do
	Finished bool // it has all of a Final stream

	Missing []Range // the NAK: ascending, from Next on
}

// Append encodes the report after b.
func (r *Report) Append(b []byte) []byte {
	b = append(append(b, r.Sender[:]...), packFlags(r.Full, r.Starved, r.Idle, r.Finished))
	b = appendNumbers(b, r.Term, uint64(r.Next), uint64(r.Highest), uint64(r.Limit),
		r.Lost, r.Drops, uint64(r.Echo), uint64(len(r.Missing)))
	at := r.Next
	for _, missing := range r.Missing {
		b = appendNumbers(b, uint64(missing.From-at), uint64(missing.To-missing.From))
		at = missing.To
	}
	return b
}

// Decode replaces r with the report in b, reusing its memory.
func (r *Report) Decode(b []byte) error {
	c := cursor{rest: b}
	copy(r.Sender[:], c.take(uint64(len(r.Sender))))
	unpackFlags(c.byte(), &r.Full, &r.Starved, &r.Idle, &r.Finished)
	r.Term, r.Next, r.Highest, r.Limit = c.number(), c.seq(), c.seq(), c.seq()
	r.Lost, r.Drops, r.Echo = c.number(), c.number(), c.duration()
	r.Missing = r.Missing[:0]
	at := r.Next
	for range c.count(MaxRanges) {
		from := at + Seq(c.count(1<<20))
		at = from + Seq(c.count(1<<20))
		r.Missing = append(r.Missing, Range{from, at})
	}
	c.bad = c.bad || at > r.Highest
	return c.err()
}
