package queue

import (
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// A queue is the messages that this peer holds under one name.
type queue struct {
	*Holder
	name   string
	policy catalog.Policy

	levels       [10][]*block // by priority, oldest first
	count, bytes int64        // of what is not acknowledged
	taken        int64        // how many have left
	nextExpiry   time.Duration
	progressed   chan struct{} // closed when one leaves; nil if nobody waits

	attachments []*attachment
	turn        int
	heldUntil   time.Duration // leases from before a crash may stand until then
	keepMarks   bool          // leases may outlast this run
	unfinished  bool          // dispatch has more to do

	via   wire.ID // the peer that it has handed messages to, until that has none left
	mover chan struct{}

	feed feedPace

	withdraw                      func() // its record in the directory
	idleFor, stranded, unattended time.Duration
}

func (h *Holder) queue(name string) *queue {
	q := h.queues[name]
	if q == nil {
		q = &queue{Holder: h, name: name}
		q.readPolicy()
		h.queues[name] = q
	}
	return q
}

func (q *queue) readPolicy() {
	var destination api.Destination
	if s, _ := q.catalog.Of(q.name); s != nil {
		destination = api.Topic(s.Topic)
	} else if d, err := api.ParseDestination(q.name); err == nil && d.IsQueue() {
		destination = d
	}
	if q.policy = q.catalog.PolicyFor(destination); catalog.IsOwned(q.name) {
		q.policy.Home = wire.ID{}
	}
}

// label names the queue for people.
func (q *queue) label() string {
	if s, _ := q.catalog.Of(q.name); s != nil {
		return fmt.Sprintf("the subscription %q", s.Name)
	} else if catalog.IsFeed(q.name) {
		return fmt.Sprintf("the subscription %q", catalog.FeedName(q.name))
	}
	return fmt.Sprintf("%q", q.name)
}

func (q *queue) quotaError() error {
	return fmt.Errorf("%w: %d bytes wait here for %s: consume or remove them, or declare a larger quota", api.ErrQuota, q.bytes, q.label())
}

// add appends an item to the last block of its priority, or to a new one.
func (q *queue) add(item wire.Item) (b *block, index int) {
	priority, target := item.Priority(), q.target()
	level := q.levels[priority]
	if len(level) > 0 {
		b = level[len(level)-1]
	}
	if b == nil || b.closed || b.moving() && b.movingTo != target {
		previous := b
		b = &block{queue: q, priority: priority, epoch: q.Self.Epoch}
		b.Block = q.Store.NewBlock(localstore.Queues, b)
		q.enter(b)
		// Marks made now share the commit of the first item.
		if target != (wire.ID{}) && (previous == nil || previous.movingTo == target) && q.Directory.Find(target) != nil {
			b.movingTo = target
		} else if len(q.attachments) > 0 && len(level) < 2 {
			b.expose()
		}
		if previous != nil {
			previous.close()
		}
	}
	index = b.Len()
	b.Append(item, len(level) < 8 && (len(q.attachments) > 0 || b.moving()))
	b.tally(1, len(item))
	b.expireBy(item.Times().Deadline)
	b.fresh, b.closed = true, b.Len() == wire.BlockItems || b.Size() >= wire.BlockBytes
	q.announce()
	return b, index
}

func (q *queue) enter(b *block) {
	q.levels[b.priority], q.blocks[b.ID()] = append(q.levels[b.priority], b), b
}

// announce lets consumers know that there is something here.
func (q *queue) announce() {
	if q.idleFor = 0; q.withdraw == nil && q.started && !catalog.IsOwned(q.name) {
		q.withdraw = q.Directory.Publish(wire.Role{Holds: q.name})
	}
}

// stir does whatever a change of the queue or its circumstances allows.
func (q *queue) stir() {
	if !q.started {
		return
	}
	if q.count > 0 {
		q.announce()
	}
	q.startMoving()
	q.dispatch()
}

// each yields the blocks, the highest priority first. They may be dropped meanwhile.
func (q *queue) each(yield func(*block) bool) {
	for priority := len(q.levels) - 1; priority >= 0; priority-- {
		for _, b := range slices.Clone(q.levels[priority]) {
			if !b.gone && !yield(b) {
				return
			}
		}
	}
}

func (q *queue) progress() <-chan struct{} {
	if q.progressed == nil {
		q.progressed = make(chan struct{})
	}
	return q.progressed
}

func (q *queue) advance() {
	if q.progressed != nil {
		close(q.progressed)
		q.progressed = nil
	}
}

// purge removes what is not leased, and returns how many that was.
func (q *queue) purge() int64 {
	before := q.count
	for b := range q.each {
		if b.leases == 0 {
			b.drop()
			continue
		}
		for i := range b.Durable() {
			if b.acked.Has(i) || b.leased.Has(i) {
				continue
			}
			if item := b.item(i); item != nil {
				b.ack(i, len(item))
			}
		}
	}
	return before - q.count
}
