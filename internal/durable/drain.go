package durable

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/hubless/api"
)

// patience is how long a flush or a closing peer waits for others that make no progress.
const patience = 4 * time.Second

// Flush waits until what was sent has been multicast. Without a directory, it
// also waits until the durable subscribers or a keeper have stored it.
func (t *Topics) Flush(ctx context.Context) error { return t.flush(ctx, false) }

// Drain is Flush for a closing peer, which also lets live subscribers catch up,
// gives a keeper what is owed to the rest, and confirms what it has stored itself.
func (t *Topics) Drain(ctx context.Context) error { return t.flush(ctx, true) }

func (t *Topics) flush(ctx context.Context, closing bool) error {
	t.Store.Lock()
	defer t.Store.Unlock()
	if !t.started {
		return nil
	}
	sent := t.logged
	t.await(ctx, 0, func() bool { return t.logged-t.unpublished >= sent })
	if t.logged-t.unpublished < sent {
		return fmt.Errorf("%w: stopped waiting: %w", api.ErrUnconfirmed, context.Cause(ctx))
	}
	if !closing && t.Store.Persistent() {
		return nil
	}

	ends := map[*log]uint64{}
	for _, l := range t.logs {
		if !l.foreign {
			ends[l] = l.last
		}
	}
	var owed []*account
	review := func(stuck bool) (done bool) {
		var present bool
		owed, present = t.outstanding(ends)
		if len(owed) > 0 && (stuck || slices.ContainsFunc(owed, t.isAway)) {
			t.copyToKeeper()
		}
		return (!present || stuck) && !t.copying(ends) && (!closing || stuck || t.confirmed())
	}
	if !t.await(ctx, patience, func() bool { return review(false) }) {
		t.await(ctx, patience, func() bool { return review(true) })
	}
	if t.Store.Persistent() || len(owed) == 0 {
		return nil
	}
	return fmt.Errorf("%w: the durable subscription %q of %q has not stored some messages, and they end with this peer: "+
		"give it a directory, run a keeper, or send them again", api.ErrUnconfirmed, owed[0].Name, owed[0].OwnerName)
}

// await reports whether done came true before ctx ended, or before a non-zero
// limit passed without progress. It releases the lock while it waits.
func (t *Topics) await(ctx context.Context, limit time.Duration, done func() bool) bool {
	for steps, movedAt := t.steps, time.Now(); !done(); {
		if t.steps != steps {
			steps, movedAt = t.steps, time.Now()
		}
		if ctx.Err() != nil || t.Life.Err() != nil || limit != 0 && time.Since(movedAt) > limit {
			return false
		}
		progress := t.progress()
		t.Store.Unlock()
		t.Sleep(20*time.Millisecond, progress)
		t.Store.Lock()
	}
	return true
}

func (t *Topics) isAway(a *account) bool { return t.Directory.Find(a.Owner) == nil }

// outstanding lists the subscriptions that lack something that only this peer has,
// and reports whether any of them is live.
func (t *Topics) outstanding(ends map[*log]uint64) (owed []*account, present bool) {
	for l, end := range ends {
		if l.copied < end {
			owed = append(owed, l.owed(end)...)
		}
	}
	return owed, slices.ContainsFunc(owed, func(a *account) bool { return !t.isAway(a) })
}

// copying reports whether a live keeper or home has yet to get something.
func (t *Topics) copying(ends map[*log]uint64) bool {
	for id, c := range t.copies {
		for l, end := range ends {
			if len(l.blocks) > 0 && c.has[l.id] < min(end, l.blocks[len(l.blocks)-1].last) && t.Directory.Find(id) != nil {
				return true
			}
		}
	}
	return false
}

// confirmed reports whether the holders have been told all that this peer has stored.
func (t *Topics) confirmed() bool {
	for _, s := range t.sources {
		if !s.settled() && s.live {
			return false
		}
	}
	return true
}
