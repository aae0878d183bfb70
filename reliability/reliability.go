// Package reliability turns lossy multicast into ordered streams of records:
// sequencing, NAKs, repair, and flow and congestion control.
//
// A [Sender] and its [Receiver]s are state machines. They do no I/O, read no
// clock, draw only on the randomness that they are given, and are not safe for
// concurrent use. A driver passes in what arrived, calls Poll, transmits what
// Poll returns, and calls it again no later than the time that Poll names.
package reliability

import (
	"math"
	"time"

	"example.com/hubless/internal/wire"
)

// Time is a reading of one peer's monotonic clock.
type Time = time.Duration

// Never is the wake-up time of a machine that has nothing to do.
const Never Time = math.MaxInt64

// The packets that the machines exchange.
type (
	// Seq numbers the datagrams of a stream, from zero.
	Seq = wire.Seq
	// Segment is the payload of a data datagram.
	Segment = wire.Segment
	// Heartbeat goes from a sender to its receivers.
	Heartbeat = wire.Heartbeat
	// Report goes from a receiver to a sender, and carries the NAKs.
	Report = wire.Report
)

// StallLimit is how long a sender waits for a receiver that makes no progress.
const StallLimit = 4 * time.Second

const (
	// span is how many datagrams a sender keeps for repair, and so how many a
	// receiver holds behind a hole.
	span = 8192

	// maxSeq is beyond the reach of any real stream, and keeps sums from wrapping.
	maxSeq = 1 << 62

	// firstCredit may be sent before a receiver has answered, so a first message
	// waits for nobody, except a receiver that has yet to hear of a gap.
	firstCredit = 32

	// With more receivers than crowd, feedback is spaced out and NAKs are
	// multicast for suppression. With fewer, the delay would cost more than it saves.
	crowd = 8
)
