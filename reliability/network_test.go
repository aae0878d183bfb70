package reliability

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/hubless/internal/wire"
)

const (
	ms      = time.Millisecond
	megabit = 1e6
	gigabit = 1e9

	segmentSize = 1422
	// framing is what a datagram takes on an Ethernet beside its header and payload.
	framing = 82
)

// A world is a clock, a source of chance, and the nodes that take turns on them.
type world struct {
	now    Time
	random *rand.Rand
	agenda agenda
	trace  uint64 // a hash of every packet that was sent, and when
}

func newWorld(seed uint64) *world {
	return &world{now: time.Second, random: rand.New(rand.NewPCG(seed, 0))}
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// runUntil reports whether done came true within limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	end := w.now + limit
	for turns := 0; !done(); turns++ {
		n := w.agenda[0]
		if n.due > end {
			w.now = end
			return false
		}
		if n.due > w.now {
			w.now, turns = n.due, 0
		} else if turns > 100_000 {
			panic("a machine asks to be polled again and again while no time passes")
		}
		n.due = max(n.turn(), w.now)
		heap.Fix(&w.agenda, n.index)
	}
	return true
}

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

// within draws a duration from [0, d].
func (w *world) within(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d) + 1))
}

// record adds a packet to the trace. The bytes of records follow from their place.
func (w *world) record(p *packet) {
	const prime = 1099511628211
	w.trace = (w.trace ^ uint64(w.now)) * prime
	for _, b := range p.bytes[:min(len(p.bytes), 64)] {
		w.trace = (w.trace ^ uint64(b)) * prime
	}
}

// A packet is an encoded datagram. Receivers are numbered from 1; 0 is the
// sender in from, and the group in to.
type packet struct {
	from, to int
	bytes    []byte
	repair   bool
}

func (p *packet) size() int { return len(p.bytes) + framing }

func (p *packet) open() (header wire.Header, payload []byte) {
	must(header.Decode(p.bytes))
	return header, p.bytes[wire.HeaderSize:]
}

func encode(kind wire.Kind, payload func([]byte) []byte) []byte {
	b := make([]byte, wire.HeaderSize, 96)
	(&wire.Header{Kind: kind}).Put(b)
	return payload(b)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func timeToSend(bytes int, bitsPerSecond float64) time.Duration {
	return time.Duration(float64(bytes) * 8e9 / bitsPerSecond)
}

// A link carries packets one way.
type link struct {
	rate  float64 // bits a second; zero for no limit
	queue int     // the bytes that may wait for that rate
	delay time.Duration
	faults

	freeAt Time
}

type faults struct {
	loss, duplication, reordering float64
	jitter                        time.Duration // how late a reordered packet may be
	drop                          func(*packet) bool
}

func (l *link) carry(w *world, p *packet, to *node) {
	at := w.now
	if l.rate > 0 {
		if l.freeAt-w.now > timeToSend(l.queue, l.rate) {
			return
		}
		l.freeAt = max(l.freeAt, w.now) + timeToSend(p.size(), l.rate)
		at = l.freeAt
	}
	if w.chance(l.loss) || l.drop != nil && l.drop(p) {
		return
	}
	if at += l.delay; w.chance(l.reordering) {
		at += w.within(l.jitter)
	}
	to.expect(at, p)
	if w.chance(l.duplication) {
		to.expect(at+w.within(l.jitter), p)
	}
}

// readDelay is how long a socket's reader takes to wake, and so gathers a batch.
const readDelay = 50 * time.Microsecond

// A node is a process with a socket.
type node struct {
	*world
	turn  func() (next Time)
	due   Time
	index int // in the agenda

	socket      int // how many datagrams its buffer holds
	frozenUntil Time
	inbound     []arrival // in order of time
}

type arrival struct {
	at Time
	*packet
}

func (w *world) start(n *node, turn func() Time) {
	n.world, n.turn, n.due, n.socket = w, turn, Never, 2048
	heap.Push(&w.agenda, n)
}

// wake gives the node a turn no later than at.
func (n *node) wake(at Time) {
	if at = max(at, n.frozenUntil); at < n.due {
		n.due = at
		heap.Fix(&n.agenda, n.index)
	}
}

func (n *node) freeze(d time.Duration) { n.frozenUntil = max(n.frozenUntil, n.now+d) }

func (n *node) expect(at Time, p *packet) {
	i := len(n.inbound)
	for i > 0 && n.inbound[i-1].at > at {
		i--
	}
	n.inbound = slices.Insert(n.inbound, i, arrival{at, p})
	n.wake(at + readDelay)
}

// read passes on what has arrived since the last read and fitted in the socket.
func (n *node) read(handle func(*packet)) (count int) {
	for ; count < len(n.inbound) && n.inbound[count].at <= n.now; count++ {
		if count < n.socket {
			handle(n.inbound[count].packet)
		}
	}
	n.inbound = slices.Delete(n.inbound, 0, count)
	return count
}

func (n *node) nextRead() Time {
	if len(n.inbound) == 0 {
		return Never
	}
	return n.inbound[0].at + readDelay
}

// An agenda is a heap of nodes, by the time of their next turn.
type agenda []*node

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }
func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *agenda) Push(n any) {
	n.(*node).index = len(*a)
	*a = append(*a, n.(*node))
}

func (a *agenda) Pop() any { panic("nodes never leave the agenda") }
