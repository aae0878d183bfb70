package queue

import (
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// A block is up to wire.BlockItems messages of one queue and priority. Their state
// is kept apart from them, in the block's metadata, and the block is deleted whole
// once all are acknowledged.
type block struct {
	*localstore.Block
	queue *queue

	// Stored.
	priority  int
	epoch     wire.Epoch // the run that wrote it; no later one appends
	movingTo  wire.ID    // once stored, only that peer may get its messages
	exposed   bool       // any of its messages may have been delivered
	live      int
	liveBytes int
	deadline  time.Duration // the earliest, or zero
	acked     wire.Bits
	suspect   wire.Bits // these may have been delivered
	retries   map[int]retry

	leased, delayed wire.Bits
	leases          int
	leasable        bool // exposed is on disk
	exposures       int
	fresh           bool // it has grown since it was last tended
	closed, gone    bool
}

// retry is the history of a message that has reached an application.
type retry struct {
	attempts  int
	notBefore time.Duration
}

func (b *block) fields(name *string) []wire.Field {
	return []wire.Field{name, &b.priority, &b.epoch, &b.movingTo, &b.exposed, &b.live, &b.liveBytes, &b.deadline, &b.acked, &b.suspect}
}

// AppendMeta implements localstore.Owner.
func (b *block) AppendMeta(meta []byte) []byte {
	meta = wire.AppendFields(meta, b.fields(&b.queue.name)...)
	for i, r := range b.retries {
		meta = wire.AppendFields(meta, &i, &r.attempts, &r.notBefore)
	}
	return meta
}

// Stored implements localstore.Owner.
func (b *block) Stored() { b.queue.stir() }

func (h *Holder) restore(stored *localstore.Block, meta []byte) (localstore.Owner, error) {
	b, name := &block{Block: stored, closed: true}, ""
	meta, err := wire.ReadFields(meta, b.fields(&name)...)
	for len(meta) > 0 && err == nil {
		var i int
		var r retry
		if meta, err = wire.ReadFields(meta, &i, &r.attempts, &r.notBefore); i < wire.BlockItems {
			b.setRetry(i, r)
		}
	}
	if err != nil || b.priority > 9 {
		return nil, fmt.Errorf("%w: the state of block %d cannot be read: restore the directory from a backup", api.ErrDamaged, stored.ID())
	}
	q := h.queue(name)
	b.queue, q.count, q.bytes = q, q.count+int64(b.live), q.bytes+int64(b.liveBytes)
	q.enter(b)
	b.expireBy(b.deadline)
	for i, r := range b.retries {
		b.delay(i, r.notBefore)
	}
	if b.exposed { // the last run ended with consumers attached
		for word := range b.suspect {
			b.suspect[word] = ^b.acked[word]
		}
		if b.exposed = false; b.live > 0 && !q.owned() {
			q.heldUntil = h.Store.Now() + wire.LeaseTerm
		}
	}
	return b, nil
}

func (b *block) ref(i int) wire.Ref { return wire.Ref(b.ID()*wire.BlockItems) + wire.Ref(i) }

func (b *block) moving() bool { return b.movingTo != wire.ID{} }

// item returns nil if the store has failed, which stops the peer.
func (b *block) item(i int) wire.Item {
	item, err := b.Item(i)
	if err != nil {
		return nil
	}
	return item
}

func (b *block) tally(count, bytes int) {
	q := b.queue
	b.live, b.liveBytes = b.live+count, b.liveBytes+bytes
	q.count, q.bytes = q.count+int64(count), q.bytes+int64(bytes)
	if count < 0 {
		q.taken -= int64(count)
		q.advance()
	}
}

// ack removes a message, for whatever reason.
func (b *block) ack(i, size int) {
	if b.gone || b.acked.Has(i) {
		return
	}
	b.acked.Set(i)
	b.suspect.Clear(i)
	delete(b.retries, i)
	b.tally(-1, -size)
	if b.Touch(); b.closed {
		b.close()
	}
}

// close ends appending, and deletes the block if nothing in it waits.
func (b *block) close() {
	if b.closed = true; b.live == 0 {
		b.drop()
	}
}

func (b *block) drop() {
	if b.gone {
		return
	}
	q := b.queue
	b.gone = true
	b.tally(-b.live, -b.liveBytes)
	b.Delete()
	delete(q.blocks, b.ID())
	if level := q.levels[b.priority]; level[0] == b {
		level[0], q.levels[b.priority] = nil, level[1:]
	} else {
		q.levels[b.priority] = slices.DeleteFunc(level, func(other *block) bool { return other == b })
	}
	for _, a := range q.attachments {
		delete(a.rejected, b)
	}
}

// expose stores the mark that lets the block's messages be leased.
func (b *block) expose() {
	if b.exposed {
		return
	}
	b.exposed = true
	b.exposures++
	b.Touch()
	exposure := b.exposures
	b.queue.Store.After(func() {
		b.leasable = b.exposed && b.exposures == exposure
		b.queue.dispatch()
	})
	b.queue.Store.Commit(localstore.Now)
}

// conceal undoes expose, when nothing is leased.
func (b *block) conceal() {
	if b.exposed {
		b.exposed, b.leasable = false, false
		b.Touch()
	}
}

func (b *block) expireBy(deadline time.Duration) {
	if deadline != 0 {
		b.deadline, b.queue.nextExpiry = earliest(b.deadline, deadline), earliest(b.queue.nextExpiry, deadline)
	}
}

// earliest takes zero for never.
func earliest(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (b *block) setRetry(i int, r retry) {
	if b.retries == nil {
		b.retries = map[int]retry{}
	}
	b.retries[i] = r
	b.suspect.Set(i)
}
