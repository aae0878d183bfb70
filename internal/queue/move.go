package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// A move is messages of one block, on their way to another holder.
//
// The source first stores that the block goes to that holder and no other, and
// sends each priority's blocks in order. The holder stores the messages together
// with the last Ref, so it knows a repeat even after they have been consumed.
type move struct {
	Queue    string        `json:"queue"`
	Priority int           `json:"priority"`
	Epoch    wire.Epoch    `json:"epoch"` // a restored directory repeats Refs, but under a new epoch
	Clock    time.Duration `json:"clock"`
	Refs     []wire.Ref    `json:"refs"`
	// Attempts has an entry, by position, for each message that may have been delivered.
	Attempts map[int]int `json:"attempts,omitempty"`
}

type moved struct {
	Holds   int64  `json:"holds"` // how many the queue has there
	Refusal string `json:"refusal,omitempty"`
}

const retryMoveEvery = 500 * time.Millisecond

func (q *queue) startMoving() {
	if q.mover != nil {
		link.Nudge(q.mover)
	} else if q.mustMove() && q.Store.Err() == nil {
		q.mover = make(chan struct{}, 1)
		q.Go(q.move)
	}
}

// mustMove is also true of a queue that waits to hear that its keeper has none left.
func (q *queue) mustMove() bool {
	return q.via != wire.ID{} || q.count > 0 && (q.target() != wire.ID{} ||
		slices.ContainsFunc(q.levels[:], func(level []*block) bool { return len(level) > 0 && level[0].moving() }))
}

func (q *queue) move() {
	var complainedAt time.Time
	for wake := q.mover; q.Life.Err() == nil; {
		q.Store.Lock()
		if !q.mustMove() || q.Store.Err() != nil {
			q.mover = nil
			q.Store.Unlock()
			return
		}
		step := q.nextMove()
		q.Store.Unlock()

		if step == nil {
			q.Sleep(retryMoveEvery, wake)
		} else if err := step(); errors.Is(err, errHolding) {
			q.Sleep(retryMoveEvery, wake)
		} else if err != nil {
			if refusal, ok := errors.AsType[refusal](err); ok && time.Since(complainedAt) > time.Minute {
				complainedAt = time.Now()
				q.Trouble(fmt.Errorf("messages for %q wait here, because their next holder refuses them: %s", q.name, string(refusal)))
			}
			q.Sleep(retryMoveEvery, nil)
		}
	}
}

type refusal string

func (r refusal) Error() string { return string(r) }

var errHolding = errors.New("the keeper still has messages")

// nextMove returns what to do next without the lock, or nil.
func (q *queue) nextMove() func() error {
	for priority := len(q.levels) - 1; priority >= 0; priority-- {
		at := slices.IndexFunc(q.levels[priority], func(b *block) bool { return b.live > 0 })
		if at < 0 {
			continue
		}
		b := q.levels[priority][at]
		to := b.movingTo
		if !b.moving() {
			to = q.target()
		}
		switch peer := q.Directory.Find(to); {
		case peer == nil:
		case b.moving():
			if step := b.shipment(peer); step != nil {
				return step
			}
		case b.leases > 0:
			q.recall()
		default:
			b.movingTo = to
			b.conceal()
			b.Touch()
			return q.commit()
		}
	}
	if peer := q.Directory.Find(q.via); peer != nil && q.count == 0 {
		return func() error { return q.askKeeper(peer) }
	}
	return nil
}

func (q *queue) commit() func() error {
	commit := q.Store.Commit(localstore.Now)
	return func() error { return commit.Wait(q.Life) }
}

// shipment returns the step that moves what a block has on disk, or nil.
func (b *block) shipment(to *wire.Card) func() error {
	q := b.queue
	m := move{Queue: q.name, Priority: b.priority, Epoch: b.epoch, Attempts: map[int]int{}}
	var items []byte
	var sizes []int
	for i := range b.Durable() {
		if b.acked.Has(i) {
			continue
		}
		item := b.item(i)
		if item == nil {
			return nil
		}
		if b.suspect.Has(i) {
			m.Attempts[len(m.Refs)] = b.retries[i].attempts
		}
		m.Refs, items, sizes = append(m.Refs, b.ref(i)), append(items, item...), append(sizes, len(item))
	}
	if len(items) == 0 {
		return nil
	}
	return func() error {
		if _, err := q.call(to, &m, items); err != nil {
			return err
		}
		q.Store.Lock()
		for n, ref := range m.Refs {
			b.ack(int(ref%wire.BlockItems), sizes[n])
		}
		step := func() error { return nil }
		if b.epoch != q.Self.Epoch { // the holder remembers only the last few epochs
			step = q.commit()
		}
		q.Store.Unlock()
		return step()
	}
}

// askKeeper stops going by way of a keeper once it has nothing that could be overtaken.
func (q *queue) askKeeper(keeper *wire.Card) error {
	q.Store.Lock()
	taken, wake := q.taken, q.mover
	q.Store.Unlock()
	select { // one at a time, so that many queues share one link
	case q.asking <- struct{}{}:
		defer func() { <-q.asking }()
	case <-wake:
		return nil
	}
	holds, err := q.call(keeper, &move{Queue: q.name}, nil)
	q.Store.Lock()
	defer q.Store.Unlock()
	if err == nil && holds == 0 && q.count == 0 && q.taken == taken {
		q.setVia(wire.ID{})
	} else if err == nil && q.count == 0 {
		return errHolding
	}
	return err
}

func (h *Holder) call(to *wire.Card, m *move, items []byte) (holds int64, err error) {
	ctx, cancel := context.WithTimeout(h.Life, link.Patience(len(items)))
	defer cancel()
	var reply moved
	err = h.Links.Call(ctx, to, link.Move, func(conn *link.Conn) error {
		m.Clock = h.Store.Now()
		if err := wire.WriteBulk(conn, m, items); err != nil {
			return err
		}
		return wire.ReadFrame(conn, &reply)
	})
	if err == nil && reply.Refusal != "" {
		err = refusal(reply.Refusal)
	}
	return reply.Holds, err
}

// ServeMove is the link.Handler for the other end of a move. It takes the lock itself.
func (h *Holder) ServeMove(conn *link.Conn) (reusable bool) {
	var m move
	items, err := wire.ReadBulk(conn, &m)
	if err != nil || len(items) != len(m.Refs) {
		return false
	}
	key := fmt.Sprint(conn.Peer.ID, "/", m.Priority, "/", m.Queue)
	if !conn.Peer.Stored() {
		key = fmt.Sprint(volatileMark, conn.Peer.Epoch, "/", m.Priority, "/", m.Queue)
	}

	var reply moved
	h.Store.Lock()
	if !h.started || h.closing || h.arriving[key] || !h.Store.Persistent() {
		h.Store.Unlock()
		return false
	}
	var commit *localstore.Commit
	if len(items) > 0 {
		if err := h.receive(key, &m, items); err != nil {
			reply.Refusal = err.Error()
		}
		h.arriving[key] = true // until the mark can be read back
		h.Store.After(func() { delete(h.arriving, key) })
		commit = h.Store.Commit(localstore.Now)
	}
	if q := h.queues[m.Queue]; q != nil {
		reply.Holds = q.count
	}
	h.Store.Unlock()
	return (commit == nil || commit.Wait(h.Life) == nil) && wire.WriteFrame(conn, reply) == nil
}

// A mark is how far one source has moved one priority of one queue here.
type mark struct {
	Epochs []epochMark   `json:"epochs"` // the latest last
	At     time.Duration `json:"at"`
}

type epochMark struct {
	Epoch wire.Epoch `json:"epoch"`
	Next  wire.Ref   `json:"next"`
}

const (
	maxEpochs = 16
	// The marks of a source without a directory are dropped after volatileMarkLife.
	volatileMark     = "~"
	volatileMarkLife = 7 * 24 * time.Hour
)

func (h *Holder) receive(key string, m *move, items []wire.Item) error {
	var k mark
	value, found, err := h.Store.Get(localstore.Marks, []byte(key))
	if found {
		err = json.Unmarshal(value, &k)
	}
	if err != nil {
		return err
	}
	last := epochMark{Epoch: m.Epoch}
	k.Epochs = slices.DeleteFunc(k.Epochs, func(e epochMark) bool {
		if e.Epoch == m.Epoch {
			last = e
		}
		return e.Epoch == m.Epoch
	})
	from, _ := slices.BinarySearch(m.Refs, last.Next)
	if from == len(items) {
		return nil
	}

	q, size := h.queue(m.Queue), 0
	for _, item := range items[from:] {
		size += len(item)
	}
	if q.count > 0 && q.bytes+int64(size) > q.policy.Quota {
		return q.quotaError()
	}
	if err := h.Store.RoomForBatch(size); err != nil {
		return err
	}
	k.At = h.Store.Now()
	for n := from; n < len(items); n++ {
		items[n].Rebase(k.At - m.Clock)
		b, i := q.add(items[n])
		if attempts, suspect := m.Attempts[n]; attempts > 0 {
			b.setRetry(i, retry{attempts: attempts})
		} else if suspect {
			b.suspect.Set(i)
		}
	}
	last.Next = m.Refs[len(m.Refs)-1] + 1
	k.Epochs = append(k.Epochs[max(0, len(k.Epochs)-maxEpochs+1):], last)
	value, _ = json.Marshal(k) // it has nothing that cannot be encoded
	h.Store.Set(localstore.Marks, []byte(key), value)
	return nil
}

func (h *Holder) pruneMarks(now time.Duration) {
	// A failure stops the store, which reports it.
	_ = h.Store.Scan(localstore.Marks, func(key, value []byte) error {
		var k mark
		if string(key[:1]) == volatileMark && json.Unmarshal(value, &k) == nil && now-k.At > volatileMarkLife {
			h.Store.Delete(localstore.Marks, key)
		}
		return nil
	})
}
