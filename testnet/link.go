package testnet

import (
	"time"

	"example.com/hubless/multicast"
)

const (
	// minDelay is the default delay, and the delay within a host. Were it zero,
	// two busy peers could keep virtual time from ever advancing.
	minDelay = 50 * time.Microsecond
	// reorderSpan is the longest that a reordered datagram is held back, beyond
	// the link's delay.
	reorderSpan = time.Millisecond

	packetHeaders = 28 // IPv4 and UDP
	frameHeaders  = 42 // with Ethernet

	// bufferOverhead is what Linux counts against a receive buffer for a
	// datagram, on top of its payload.
	bufferOverhead = 832
)

// A Link joins a host to the switch. The zero value is fast and faultless.
//
// Delay and faults apply to what the host receives from other hosts, so each
// member of a group loses different datagrams. Traffic within a host suffers
// none of them. Streams feel only Delay and Bandwidth.
type Link struct {
	// Delay is how long anything from another host takes to arrive, apart from
	// queueing. The default is 50 µs.
	Delay time.Duration
	// Jitter is the most that is added to Delay at random. It keeps order.
	Jitter time.Duration
	// Loss, Duplicate and Reorder are the shares of datagrams, from 0 to 1, that
	// are dropped, that arrive twice, and that are held back by up to Delay plus
	// a millisecond while later ones pass.
	Loss, Duplicate, Reorder float64
	// Bandwidth is in bits per second, each way; 0 is unlimited. A datagram
	// counts with 42 bytes of headers. A stream is held to the bandwidth, but
	// does not compete for it.
	Bandwidth int64
	// Queue is how many bytes the switch holds for the host while the link is
	// busy, 256 KiB by default. It drops what comes on top.
	Queue int
	// ReceiveBuffer is the size in bytes of each socket's buffer, 4 MiB by
	// default. It fills, overflows and decides an endpoint's Capacity as on
	// Linux. A change affects only later endpoints.
	ReceiveBuffer int
	// MTU is the largest IP packet, 1,500 bytes by default. The host fragments
	// larger ones that it sends, and never gets larger ones sent to it.
	MTU int
	// NoMulticast keeps multicast from crossing the link, either way.
	NoMulticast bool
}

func (l Link) withDefaults() Link {
	l.Delay = positiveOr(l.Delay, minDelay)
	l.Queue = positiveOr(l.Queue, 256<<10)
	l.ReceiveBuffer = positiveOr(l.ReceiveBuffer, 4<<20)
	l.MTU = positiveOr(l.MTU, 1500)
	return l
}

func positiveOr[T int | time.Duration](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}

// timeFor returns how long the link takes to carry a number of bytes.
func (l *Link) timeFor(bytes int) time.Duration {
	if l.Bandwidth <= 0 {
		return 0
	}
	return time.Duration(float64(bytes) * 8 * float64(time.Second) / float64(l.Bandwidth))
}

// bufferLimit is the room in a socket: Linux doubles what was asked for.
func (l *Link) bufferLimit() int { return 2 * l.ReceiveBuffer }

// capacity leaves out the quarter of a buffer that Linux may be slow to free.
func (l *Link) capacity() int {
	return max(1, l.bufferLimit()/4*3/(multicast.MaxDatagram+bufferOverhead))
}

// A lane is one direction of a link, which carries one thing at a time.
type lane struct {
	freeAt time.Duration // when all that is queued will have crossed
}

// backlog returns how long the lane stays busy.
func (l *lane) backlog(now time.Duration) time.Duration { return max(0, l.freeAt-now) }

// add queues something that takes d to cross, and returns when it will have.
func (l *lane) add(now, d time.Duration) time.Duration {
	l.freeAt = max(l.freeAt, now) + d
	return l.freeAt
}
