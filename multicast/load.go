package multicast

import "time"

const (
	// gatherFor is how long a busy socket's traffic is left to gather into one batch.
	gatherFor = time.Millisecond
	// busyRate, in bytes a second, is where waking for each datagram begins to
	// cost much of a core. No latency is traded away below it.
	busyRate   = 40e6
	loadPeriod = 10 * time.Millisecond
)

// A Load measures a flow of bytes, to tell when it pays to handle it in batches.
// The zero value is idle. It is not safe for concurrent use.
type Load struct {
	since time.Time
	bytes int
	rate  float64 // in the last full period
}

// Add counts bytes that have just passed.
func (l *Load) Add(bytes int) {
	l.bytes += bytes
	if elapsed := time.Since(l.since); elapsed >= loadPeriod {
		*l = Load{since: time.Now(), rate: float64(l.bytes) / elapsed.Seconds()}
	}
}

// Busy reports whether the flow is heavy.
func (l *Load) Busy() bool { return l.rate >= busyRate }

// fits reports whether what gathers in gatherFor fits well into a socket's capacity.
func (l *Load) fits(capacity int) bool {
	return l.rate*gatherFor.Seconds() < float64(capacity*MaxDatagram)/3
}
