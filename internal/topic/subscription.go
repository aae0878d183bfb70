package topic

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
	"example.com/hubless/selector"
)

// Options are the settings of one subscription.
type Options struct {
	// NoLocal leaves out this peer's own messages.
	NoLocal bool
	// Selector leaves out the messages that it does not match.
	Selector *selector.Selector
	// Buffer is how many bytes may wait before senders are held back.
	Buffer int
}

// A Subscription buffers the messages that match a pattern, for one consumer.
//
// It holds its own copies of their records, undecoded, so what a consumer does
// to a message reaches no other.
type Subscription struct {
	engine  *Engine
	pattern api.Destination
	options Options
	tap     *Subscription // the buffer that it feeds in place of its own; itself for a Tap
	record  uint64        // these two under Engine.subscribing
	groups  []int

	full, busy atomic.Bool
	recalled   atomic.Bool // a listener is to return the batch that it has borrowed
	arrived    chan struct{}
	ended      chan struct{}

	mu                 sync.Mutex
	queues             [10]queue // by priority
	occupied           uint16    // a bit for each queue that is not empty
	size               int
	sleepers           int           // receivers waiting on arrived
	roomMade           chan struct{} // closed when no longer full; nil if no sender waits
	listeners          int
	lent               bool // a listener has borrowed a batch
	borrowed           int  // its priority
	spare              *wire.Reader
	isEnded, discarded bool
	pace
}

// A batch is records from one sender, or a gap in them.
type batch struct {
	records     []byte
	cost        int
	from        *wire.Card
	clockOffset time.Duration
	gap         *api.GapError
	reader      *wire.Reader // once begun
}

// batchOverhead is charged for each batch, so that tiny ones cannot exceed the buffer.
const batchOverhead = 96

type queue struct {
	batches []batch
	head    int
}

// A delivery is records of one priority, on their way into a subscription.
type delivery struct {
	records         []byte
	count, priority int
	from            *wire.Card
	clockOffset     time.Duration
	keep            bool // the records need not be copied
	uninvited       bool // the sender had no credit for them
}

type putResult int

const (
	putDone   putResult = iota
	putTight            // and the buffer is over half full
	putCutOff           // dropped, because the consumer is cut loose
)

func newSubscription(e *Engine, pattern api.Destination, options Options) *Subscription {
	return &Subscription{
		engine: e, pattern: pattern, options: options,
		arrived: make(chan struct{}, 1), ended: make(chan struct{}),
	}
}

func (s *Subscription) put(d delivery) putResult {
	if s.options.Selector != nil {
		if d.records, d.count = selected(d, s.options.Selector); d.count == 0 {
			return putDone
		}
	} else if !d.keep {
		d.records = bytes.Clone(d.records)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isEnded {
		return putDone
	}
	if s.refuses(d.uninvited) {
		return s.drop(d.from)
	}
	s.engine.Counters.Received.Add(uint64(d.count))
	s.push(d.priority, batch{records: d.records, from: d.from, clockOffset: d.clockOffset})
	if s.size > s.options.Buffer/2 {
		return putTight
	}
	return putDone
}

// selected copies the messages that match into new records.
func selected(d delivery, by *selector.Selector) (records []byte, count int) {
	var r wire.Reader
	m, last := &r.Message, 0
	m.ID.Origin = d.from.Epoch
	for rest := d.records; len(rest) > 0; rest = rest[wire.RecordSize(rest):] {
		if r.Open(rest[:wire.RecordSize(rest)]) != nil {
			continue
		}
		for extend := false; r.More() && r.Next() == nil; {
			if !by.Matches(m) {
				continue
			}
			stamp := wire.Stamp{Serial: m.ID.Serial, Timestamp: m.Timestamp.UnixMicro(), Deadline: r.Deadline}
			if extend {
				records, extend = wire.ExtendRecord(records, last, m, stamp)
			}
			if !extend {
				last, records, extend = len(records), wire.AppendMessage(records, m.Destination, m, stamp), true
			}
			count++
		}
	}
	return records, count
}

func (s *Subscription) putGap(from *wire.Card, priority int, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queues[s.level(priority)]
	last := len(q.batches) - 1
	switch {
	case s.isEnded || last >= 0 && q.batches[last].gap != nil && q.batches[last].from == from:
	case s.refuses(false):
		s.drop(from)
	default:
		s.push(priority, batch{from: from, gap: s.engine.gapError(from, s, reason)})
	}
}

func (s *Subscription) push(priority int, b batch) {
	b.cost, priority = len(b.records)+batchOverhead, s.level(priority)
	q := &s.queues[priority]
	if q.head > len(q.batches)/2 && len(q.batches) == cap(q.batches) {
		kept := copy(q.batches, q.batches[q.head:])
		clear(q.batches[kept:])
		q.batches, q.head = q.batches[:kept], 0
	}
	q.batches = append(q.batches, b)
	if s.lent && priority > s.borrowed {
		s.recalled.Store(true)
	}
	s.occupied |= 1 << priority
	s.resize(b.cost)
	s.watch()
	s.signal()
}

func (s *Subscription) pop(priority int) {
	q := &s.queues[priority]
	cost := q.batches[q.head].cost
	s.spare = q.batches[q.head].reader
	q.batches[q.head] = batch{}
	if q.head++; q.head == len(q.batches) {
		q.batches, q.head = q.batches[:0], 0
		s.occupied &^= 1 << priority
	}
	s.freed += cost
	s.resize(-cost)
}

// unpop puts back a batch that was taken from the front.
func (s *Subscription) unpop(priority int, b batch) {
	q := &s.queues[priority]
	q.batches = slices.Insert(q.batches, q.head, b)
	s.occupied |= 1 << priority
	s.freed -= b.cost
	s.resize(b.cost)
	s.watch()
	s.signal()
}

func (s *Subscription) signal() {
	if s.sleepers > 0 {
		select {
		case s.arrived <- struct{}{}:
		default:
		}
	}
}

// Taken counts what has been received, to show whether a consumer makes progress.
func (s *Subscription) Taken() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}

// end lets receivers return ErrClosed once the buffer is empty.
func (s *Subscription) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isEnded {
		s.isEnded = true
		close(s.ended)
		s.resize(0)
	}
}

func (s *Subscription) discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues, s.occupied, s.discarded = [len(s.queues)]queue{}, 0, true
	s.recalled.Store(true)
	s.resize(-s.size)
}
