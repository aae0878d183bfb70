package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

const (
	// takeLimit is how long a peer without a directory waits for a live consumer
	// or store that takes nothing, before it reports that.
	takeLimit = 30 * time.Second
	// A closing peer with a directory lets its consumers go on for as long as, at
	// their pace, they would finish within lingerLimit.
	lingerLimit = 30 * time.Second
	lingerStep  = time.Second
)

// target is the peer that the queue's messages are to move to, or zero.
func (q *queue) target() wire.ID {
	switch q.policy.Home {
	case wire.ID{}:
		return q.via
	case q.Self.ID:
		return wire.ID{}
	}
	return q.policy.Home
}

func (q *queue) setVia(via wire.ID) {
	if q.via = via; via == (wire.ID{}) {
		q.Store.Delete(localstore.Routes, []byte(q.name))
	} else {
		q.Store.Set(localstore.Routes, []byte(q.name), via[:])
	}
	q.stir()
}

// reviewRoute says so, once, when messages wait for a keeper that is not there.
func (q *queue) reviewRoute() {
	if q.count == 0 || q.via == (wire.ID{}) || q.target() != q.via || q.outlet() {
		q.stranded = 0
	} else if q.stranded += tendEvery; q.stranded == stallLimit {
		q.Trouble(fmt.Errorf("%w: messages for %s wait for the keeper that has earlier ones, which is not reachable: "+
			"start it, or if it is gone for good, declare a home for them", api.ErrUnattended, q.label()))
	}
}

// handOver starts moving the messages to a keeper, if they may go and there is one.
func (q *queue) handOver() {
	if q.target() != (wire.ID{}) || q.Self.Keeper || q.owned() || q.policy.Home != (wire.ID{}) {
		return
	}
	if keeper := q.Directory.Keeper(); keeper != nil {
		q.setVia(keeper.ID)
	}
}

// reviewCustody is for a peer without a directory, whose messages end with it. So
// it does not wait for a keeper that has gone, even to keep their order.
func (q *queue) reviewCustody() {
	if q.via != (wire.ID{}) && q.Directory.Find(q.via) == nil {
		q.setVia(wire.ID{})
	}
	if !q.Directory.Attended(q.name) {
		q.handOver()
	}
}

// findCustody refuses a message that a peer without a directory could give to nobody.
func (q *queue) findCustody(mode api.DeliveryMode) error {
	if q.reviewCustody(); mode == api.Persistent {
		q.handOver()
	}
	switch {
	case mode == api.Transient || q.outlet() && (mode != api.Persistent || q.target() != wire.ID{}):
		return nil
	case q.policy.Home != wire.ID{}:
		return fmt.Errorf("%w: the home of %s, %q, is not reachable, and this peer has no directory to wait in: "+
			"start the home, or give this peer a directory", api.ErrUnattended, q.label(), q.policy.HomeName)
	case mode == api.Persistent:
		return fmt.Errorf("%w: a persistent message for %s needs a disk: give this peer a directory, or run a keeper", api.ErrUnattended, q.label())
	}
	return fmt.Errorf("%w: %s has no consumer now, and this peer has no directory to keep the message in: "+
		"give it one, start a consumer, or run a keeper", api.ErrUnattended, q.label())
}

// outlet reports whether a live peer would take the queue's messages.
func (q *queue) outlet() bool {
	if target := q.target(); target != (wire.ID{}) {
		return q.Directory.Find(target) != nil
	}
	return q.Directory.Attended(q.name)
}

// Flush waits until consumers or other peers' stores have taken what this peer
// holds now. It is for a peer without a directory.
func (h *Holder) Flush(ctx context.Context) error {
	if left := h.awaitTaken(ctx, takeLimit, func(*queue, int64) bool { return true }); len(left) > 0 {
		err := fmt.Errorf("%w: nobody has taken some messages for %v, and they end with this peer: "+
			"give it a directory, run a keeper, or send them again", api.ErrUnconfirmed, left)
		if ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
		return err
	}
	return nil
}

// awaitTaken waits for the messages held now to go, while their queue has an outlet,
// has made progress within patience, and is worth waiting for given how many went
// in the last lingerStep. It names the queues in which some are left.
func (h *Holder) awaitTaken(ctx context.Context, patience time.Duration, worth func(q *queue, went int64) bool) (left []string) {
	h.Store.Lock()
	var waits []*takeWait
	for _, q := range h.queues {
		w := &takeWait{queue: q, taken: q.taken, stepAt: time.Now(), movedAt: time.Now()}
		for b := range q.each {
			w.ends = append(w.ends, blockEnd{b, b.Len()})
		}
		waits = append(waits, w)
	}
	for len(waits) > 0 {
		waits = slices.DeleteFunc(waits, func(w *takeWait) bool {
			if w.done() {
				return true
			}
			giveUp := ctx.Err() != nil || h.Life.Err() != nil || !w.goOn(patience, worth)
			if giveUp {
				left = append(left, w.label())
			}
			return giveUp
		})
		if len(waits) > 0 {
			progress := waits[0].progress()
			h.Store.Unlock()
			h.Sleep(50*time.Millisecond, progress)
			h.Store.Lock()
		}
	}
	h.Store.Unlock()
	slices.Sort(left)
	return left
}

type takeWait struct {
	*queue
	ends            []blockEnd
	taken           int64
	stepAt, movedAt time.Time
	hurriedAt       time.Time
}

type blockEnd struct {
	block *block
	count int
}

func (w *takeWait) done() bool {
	for ; len(w.ends) > 0; w.ends = w.ends[1:] {
		for end := &w.ends[0]; end.count > 0 && !end.block.gone; end.count-- {
			if !end.block.acked.Has(end.count - 1) {
				return false
			}
		}
	}
	return true
}

func (w *takeWait) goOn(patience time.Duration, worth func(*queue, int64) bool) bool {
	if !w.Store.Persistent() && time.Since(w.hurriedAt) >= 20*time.Millisecond {
		// Nothing here outlasts the peer, so waiting for the next Receive would protect nothing.
		w.hurriedAt = time.Now()
		for _, a := range w.attachments {
			a.client.Send(&wire.LeaseFrame{Op: wire.OpHurry, Attachment: a.id})
		}
		w.reviewCustody()
	}
	if !w.outlet() {
		return false
	}
	if time.Since(w.stepAt) < lingerStep {
		return true
	}
	went := w.queue.taken - w.taken
	if w.taken, w.stepAt = w.queue.taken, time.Now(); went > 0 {
		w.movedAt = w.stepAt
	}
	return time.Since(w.movedAt) < patience && worth(w.queue, went)
}

// Refuse ends sending. It takes the lock itself.
func (h *Holder) Refuse() {
	h.Store.Lock()
	defer h.Store.Unlock()
	h.closing = true
}

// Drain hands what waits to a keeper, or else lets consumers take it, and then
// ends the leases. Leftovers are an error only without a directory.
func (h *Holder) Drain(ctx context.Context) (err error) {
	h.Store.Lock()
	for _, q := range h.queues {
		if q.count > 0 && h.started {
			q.handOver()
		}
	}
	h.Store.Unlock()
	if !h.Store.Persistent() {
		err = h.Flush(ctx)
	} else if h.started {
		h.awaitTaken(ctx, stallLimit, func(q *queue, went int64) bool {
			return q.target() != wire.ID{} || q.count <= went*int64(lingerLimit/lingerStep)
		})
	}
	h.endLeases(ctx)
	return err
}

// endLeases gives consumers a moment to return or acknowledge what they have, so
// that it is not marked as redelivered.
func (h *Holder) endLeases(ctx context.Context) {
	h.Store.Lock()
	defer h.Store.Unlock()
	h.leaving = true
	leased := func() (some bool) {
		for c := range h.clients {
			for _, a := range c.attachments {
				a.queue.recall()
				some = some || len(a.leases) > 0
			}
		}
		return some
	}
	for began := time.Now(); leased() && time.Since(began) < wire.LeaseTerm && ctx.Err() == nil; {
		h.Store.Unlock()
		time.Sleep(2 * time.Millisecond)
		h.Store.Lock()
	}
	// Acknowledgments that wait for this commit are answered before the links end.
	commit := h.Store.Commit(localstore.Now)
	h.Store.Unlock()
	_ = commit.Wait(ctx) // a failure is reported by the store
	h.Store.Lock()
	for c := range h.clients {
		c.lose()
	}
}
