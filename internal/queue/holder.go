// Package queue holds messages for consumers: the queues that were sent to on
// this peer or moved to it, and those of durable and shared subscriptions.
//
// Every message has exactly one holder, which leases it to one consumer at a time
// and has the last word on its acknowledgment. Nothing is leased before it is on
// disk, together with a mark that it may have been delivered.
//
// The store's lock guards all state here, so each step lands in one commit.
// Methods need it unless they take a context or say otherwise.
package queue

import (
	"context"
	"fmt"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

const (
	// MaxQueues is how many queues one peer may hold messages for at once.
	MaxQueues = 100_000
	// A peer without a directory holds back its senders while a queue has
	// volatileBacklog bytes, and refuses them once that has not moved for stallLimit.
	volatileBacklog = 16 << 20
	stallLimit      = 4 * time.Second
)

// A Holder is the queues of one peer.
type Holder struct {
	*catalog.Env
	catalog *catalog.Catalog

	queues   map[string]*queue
	blocks   map[uint64]*block
	clients  map[*client]struct{}
	delayed  delays
	arriving map[string]bool // moves that are not yet durable, by mark

	serial  uint64
	reader  wire.Reader
	scratch []byte

	wake    chan struct{} // for tend
	asking  chan struct{} // full while a queue asks its keeper
	started bool
	closing bool // to sends
	leaving bool // to consumers
}

// A Receipt says when a message is safe.
type Receipt struct {
	ID api.ID
	// Commit or Until, if there is anything to wait for.
	Commit *localstore.Commit
	Until  func(context.Context) error
}

// Load restores the queues from the store.
func Load(c *catalog.Catalog) (*Holder, error) {
	h := &Holder{
		Env: c.Env, catalog: c, wake: make(chan struct{}, 1), asking: make(chan struct{}, 1),
		queues: map[string]*queue{}, blocks: map[uint64]*block{}, clients: map[*client]struct{}{}, arriving: map[string]bool{},
	}
	if err := h.Store.Blocks(localstore.Queues, h.restore); err != nil {
		return nil, err
	}
	for _, note := range h.Store.Notes() {
		h.replay(note)
	}
	return h, h.Store.Scan(localstore.Routes, func(name, via []byte) error {
		copy(h.queue(string(name)).via[:], via)
		return nil
	})
}

// Start begins serving and forwarding, once the peer knows that it has no twin.
func (h *Holder) Start() {
	h.started = true
	for _, q := range h.queues {
		q.stir()
	}
	h.Go(h.tend)
}

// Send adds a valid message to the queue that is its destination.
func (h *Holder) Send(ctx context.Context, m *api.Message) (Receipt, error) {
	name := m.Destination.String()
	err := h.Enter(ctx, func() (Obstacle, error) { return h.Admit(name, len(m.Body), m.Mode) })
	if err != nil {
		return Receipt{}, err
	}
	defer h.Store.Unlock()
	if h.serial++; m.Mode == api.DefaultDelivery {
		m.Mode = api.Transient
	}
	receipt := Receipt{ID: api.ID{Origin: h.Self.Epoch, Serial: wire.QueuedSerial | h.serial}}
	if receipt.Until = h.Put(name, h.Seal(m, receipt.ID), m.Mode); m.Mode == api.Persistent && receipt.Until == nil {
		receipt.Commit = h.Store.Commit(localstore.Now)
	}
	return receipt, nil
}

// Seal gives a message the headers of a send, and encodes it. The item is valid
// until the next call.
func (h *Holder) Seal(m *api.Message, id api.ID) wire.Item {
	m.ID, m.Sender, m.Timestamp = id, h.Self.Name, time.Now()
	now := h.Store.Now()
	return h.Encode(m, wire.Times{Stored: now, Deadline: wire.Deadline(m, now)})
}

// Encode is Seal for a message that has its headers.
func (h *Holder) Encode(m *api.Message, times wire.Times) wire.Item {
	item := wire.AppendItem(h.scratch[:0], m, times)
	if cap(item) <= wire.BlockBytes {
		h.scratch = item
	}
	return item
}

// An Obstacle is something that a send waits for. The zero value is none.
type Obstacle struct {
	Gone <-chan struct{}
	// Stalled, unless nil, is the send's error if the wait is too long.
	Stalled error
}

// Enter waits until admit finds no obstacle, and returns holding the lock.
func (h *Holder) Enter(ctx context.Context, admit func() (Obstacle, error)) error {
	for {
		h.Store.Lock()
		obstacle, err := Obstacle{}, h.Store.Err()
		if crowded := h.Store.Crowded(); err == nil && h.closing {
			err = api.ErrClosed
		} else if err == nil && crowded != nil {
			obstacle.Gone = crowded.Done()
		} else if err == nil {
			obstacle, err = admit()
		}
		if err == nil && obstacle.Gone == nil {
			return nil
		}
		h.Store.Unlock()
		if err == nil {
			err = h.await(ctx, obstacle)
		}
		if err != nil {
			return err
		}
	}
}

func (h *Holder) await(ctx context.Context, obstacle Obstacle) error {
	var timeout <-chan time.Time
	if obstacle.Stalled != nil {
		timeout = time.After(stallLimit)
	}
	select {
	case <-obstacle.Gone:
		return nil
	case <-timeout:
		return obstacle.Stalled
	case <-ctx.Done():
		return ctx.Err()
	case <-h.Life.Done():
		return api.ErrClosed
	}
}

// Admit says whether a queue can take a message that is being sent.
func (h *Holder) Admit(name string, size int, mode api.DeliveryMode) (Obstacle, error) {
	if h.queues[name] == nil && len(h.queues) >= MaxQueues {
		return Obstacle{}, fmt.Errorf("%w: this peer holds messages for %d queues: consume or purge some", api.ErrLimit, MaxQueues)
	}
	q := h.queue(name)
	if catalog.IsFeed(name) {
		return q.admitToFeed(size)
	}
	if !h.Store.Persistent() {
		if err := q.findCustody(mode); err != nil {
			return Obstacle{}, err
		}
		if q.bytes >= min(volatileBacklog, q.policy.Quota) {
			return Obstacle{q.progress(), q.quotaError()}, nil
		}
	} else if q.bytes+int64(size) > q.policy.Quota {
		return Obstacle{}, q.quotaError()
	}
	return Obstacle{}, h.Store.Room(size)
}

// Put adds an item to a queue, whatever its quota. If the item is to be persistent
// and this peer has no directory, the result waits for it to reach one.
func (h *Holder) Put(name string, item wire.Item, mode api.DeliveryMode) func(context.Context) error {
	b, i := h.queue(name).add(item)
	if mode != api.Persistent || h.Store.Persistent() {
		return nil
	}
	return func(ctx context.Context) error {
		return h.Watch(ctx, b.queue.progress, func() bool { return b.gone || b.acked.Has(i) })
	}
}

// Watch waits until done, which it calls under the lock whenever the channel from
// changed is closed. It is for a peer without a directory that
// waits for another, so giving up leaves the outcome in doubt.
func (h *Holder) Watch(ctx context.Context, changed func() <-chan struct{}, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, takeLimit)
	defer cancel()
	for {
		h.Store.Lock()
		ok, wake := done(), changed()
		h.Store.Unlock()
		if ok {
			return nil
		}
		if err := h.await(ctx, Obstacle{Gone: wake}); err != nil {
			return fmt.Errorf("%w: no other peer has confirmed storing the message, and this one will go on trying until it closes: %w",
				api.ErrInDoubt, err)
		}
	}
}

// Reconsider applies a change of declarations to every queue.
func (h *Holder) Reconsider() {
	for _, q := range h.queues {
		q.readPolicy()
		q.stir()
	}
}

// Discard drops all the messages of a subscription that has ended.
func (h *Holder) Discard(name string) {
	if q := h.queues[name]; q != nil {
		for b := range q.each {
			b.drop()
		}
	}
}

// Holding is what waits in one queue, or for one subscription.
type Holding struct {
	Destination              api.Destination
	Subscription, Subscriber string
	Messages, Bytes          int64
}

// Holdings lists the queues that are not empty.
func (h *Holder) Holdings() (holdings []Holding) {
	for _, q := range h.queues {
		if q.count > 0 {
			holding := Holding{Destination: q.policy.Destination, Messages: q.count, Bytes: q.bytes}
			if s, _ := h.catalog.Of(q.name); s != nil {
				holding.Subscription, holding.Subscriber = s.Name, s.OwnerName
			} else if catalog.IsFeed(q.name) {
				holding.Subscription = catalog.FeedName(q.name)
			}
			holdings = append(holdings, holding)
		}
	}
	return holdings
}
