package queue

import (
	"container/heap"
	"fmt"
	"strings"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
)

// The properties that a dead or expired message gains.
const (
	OriginProperty = "HublessOrigin"
	ReasonProperty = "HublessReason"
)

// fail takes back a message that reached an application, for another attempt or
// for the dead-letter queue.
func (b *block) fail(i, attempts int, reason string) {
	q := b.queue
	if b.gone || b.acked.Has(i) {
		return
	}
	if q.exhausted(attempts) {
		q.bury(b, i, q.policy.DeadLetters, fmt.Sprintf("%d attempts failed, the last because %s", attempts, reason))
		return
	}
	// The first retry is at once, so that a recovered session sees the same order.
	r := retry{attempts: attempts}
	if attempts > 1 {
		wait := q.policy.BackOff
		for n := 2; n < attempts && wait < q.policy.MaxBackOff; n++ {
			wait *= 2
		}
		r.notBefore = q.Store.Now() + min(wait, q.policy.MaxBackOff)
	}
	b.setRetry(i, r)
	b.Touch()
	b.delay(i, r.notBefore)
	b.reoffer(i)
}

// exhausted is never true in a queue that takes its own dead letters.
func (q *queue) exhausted(attempts int) bool {
	return attempts >= q.policy.MaxAttempts && q.policy.DeadLetters != q.policy.Destination
}

// retire removes a message that has expired or used up its attempts.
func (q *queue) retire(b *block, i int, item wire.Item, now time.Duration) bool {
	switch attempts := b.retries[i].attempts; {
	case item.Times().Expired(now):
		q.bury(b, i, q.policy.Expired, "it expired")
	case attempts > 0 && q.exhausted(attempts):
		q.bury(b, i, q.policy.DeadLetters, fmt.Sprintf("%d attempts failed, the last by ending its consumer's process", attempts))
	default:
		return false
	}
	return true
}

// bury moves a message to another queue in the same commit, or drops it if there
// is none. That queue's quota does not apply: the message is here already.
func (q *queue) bury(b *block, i int, to api.Destination, reason string) {
	item := b.item(i)
	if item == nil {
		return
	}
	var r wire.Reader
	if m := &r.Message; !to.IsZero() && !item.IsGap() && r.ReadItem(item) == nil {
		if s, _ := q.catalog.Of(q.name); s != nil {
			reason = fmt.Sprintf("%s, in %s", reason, q.label())
		}
		// Only a message with 64 KiB of properties has no room for these.
		_ = m.Properties.Set(OriginProperty, m.Destination.String())
		_ = m.Properties.Set(ReasonProperty, strings.ToValidUTF8(reason, "?"))
		m.Destination = to
		q.queue(to.String()).add(wire.AppendItem(nil, m, wire.Times{Stored: q.Store.Now()}))
	}
	b.ack(i, len(item))
}

// expire sweeps one block that may hold expired messages, and reports whether there was one.
func (q *queue) expire(now time.Duration) bool {
	if q.nextExpiry == 0 || q.nextExpiry > now {
		return false
	}
	q.nextExpiry = 0
	for _, level := range q.levels {
		for _, b := range level {
			if b.deadline != 0 && b.deadline <= now && !b.moving() && b.Durable() == b.Len() {
				b.sweep(now)
				q.nextExpiry = now
				return true
			}
			q.nextExpiry = earliest(q.nextExpiry, b.deadline)
		}
	}
	return false
}

func (b *block) sweep(now time.Duration) {
	count := b.Len()
	b.deadline = 0
	for i := 0; i < count && !b.gone; i++ {
		if b.acked.Has(i) {
			continue
		}
		item := b.item(i)
		if item == nil {
			return
		}
		if deadline := item.Times().Deadline; deadline != 0 && (b.leased.Has(i) || !b.queue.retire(b, i, item, now)) {
			b.expireBy(max(deadline, now+tendEvery))
		}
	}
}

// delays is a heap of the messages that are backing off.
type delays []delay

type delay struct {
	until time.Duration
	block *block
	index int
}

func (d delays) Len() int           { return len(d) }
func (d delays) Less(i, j int) bool { return d[i].until < d[j].until }
func (d delays) Swap(i, j int)      { d[i], d[j] = d[j], d[i] }
func (d *delays) Push(x any)        { *d = append(*d, x.(delay)) }

func (d *delays) Pop() any {
	last := (*d)[len(*d)-1]
	*d = (*d)[:len(*d)-1]
	return last
}

func (b *block) delay(i int, until time.Duration) {
	if h := b.queue.Holder; until > h.Store.Now() {
		b.delayed.Set(i)
		heap.Push(&h.delayed, delay{until, b, i})
		link.Nudge(h.wake)
	}
}

// wakeDelayed ends the back-offs that are over, and returns when the next one is.
func (h *Holder) wakeDelayed(now time.Duration) time.Duration {
	for len(h.delayed) > 0 {
		if h.delayed[0].until > now {
			return h.delayed[0].until
		}
		d := heap.Pop(&h.delayed).(delay)
		d.block.delayed.Clear(d.index)
		d.block.reoffer(d.index)
		d.block.queue.unfinished = true
	}
	return 0
}
