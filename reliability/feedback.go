package reliability

import "time"

// Room is what a receiver's owner can take, and how its consumers are doing.
type Room struct {
	// Socket is this stream's share of the socket buffer, in datagrams.
	Socket int
	// Consumers is how many more datagrams the fullest consumer can buffer.
	Consumers int
	// Starved and Idle say that a consumer of this stream, or any consumer on
	// its group, has nothing to do.
	Starved, Idle bool
	// Drops counts the times that a consumer was too slow for this stream.
	Drops uint64
}

// Reply is what a Receiver wants transmitted. It is valid until the next Poll.
type Reply struct {
	// Report, unless nil, goes to the sender once its Sender field is filled in.
	Report *Report
	// ToGroup says that it also goes to the group, to suppress equal NAKs.
	ToGroup bool
	Wake    Time
}

// feedback is what a receiver has told its sender, and has yet to.
type feedback struct {
	owed           bool
	limit          Seq // credit once given is never taken back
	full           bool
	received, lost uint64
	forfeits       uint64 // how often it gave up part of the stream of its own accord
	sentAt         Time
	report         Report
}

// creditSpacing, times the size of a crowd, is the least time between one
// receiver's grants of credit. So their total rate does not grow with the crowd.
const creditSpacing = 100 * time.Microsecond

// Poll passes on all complete records, and does what is due. It asks for room
// only then, since those records take some.
func (r *Receiver) Poll(now Time, measure func() Room) Reply {
	if !r.Started() {
		return Reply{Wake: Never}
	}
	r.records.flush()
	room, f := measure(), &r.feedback
	room.Drops += f.forfeits

	// The window opens gradually, so that a first burst cannot swamp a slow path.
	window := Seq(min(uint64(max(room.Socket, 1)), 2*firstCredit+f.received))
	forNetwork, forConsumers := min(r.highest+window, r.next+span), r.next+Seq(max(room.Consumers, 0))
	limit := max(f.limit, min(forNetwork, forConsumers))
	f.full = forConsumers < forNetwork

	creditAt := Never
	// Behind a slow link, calls are stuck in its queue. So progress is told unasked.
	if grant := limit - f.limit; grant >= max(window/4, 1) || grant > 0 && now-f.sentAt >= 2*idleCall {
		creditAt = f.sentAt
		if r.inCrowd() {
			creditAt += time.Duration(r.sender.receivers) * creditSpacing
		}
	}
	missing := r.missing(now, f.report.Missing[:0])
	if !f.owed && now < creditAt && len(missing) == 0 {
		return Reply{Wake: min(creditAt, r.naks.at())}
	}

	f.owed, f.limit, f.sentAt = false, limit, now
	f.report = Report{
		Term: r.term, Next: r.next, Highest: r.highest, Limit: limit,
		Lost: f.lost, Drops: room.Drops, Echo: max(now-r.sender.clockOffset, 0),
		Full: f.full, Starved: room.Starved, Idle: room.Idle, Finished: r.finished(),
		Missing: missing,
	}
	return Reply{Report: &f.report, ToGroup: len(missing) > 0 && r.inCrowd(), Wake: r.naks.at()}
}

// Trim frees the memory that a stream at rest does not need.
func (r *Receiver) Trim() {
	if r.next == r.highest {
		r.held, r.spare = ring[awaited]{}, nil
	}
	if len(r.records.buffer) == 0 {
		r.records.buffer = nil
	}
}
