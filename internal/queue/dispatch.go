package queue

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/selector"
)

// An attachment is one consumer of one queue, or one browser.
type attachment struct {
	client *client
	id     uint64
	queue  *queue
	filter *selector.Selector
	browse bool

	credit, bytes int64
	ticket        uint64    // to answer once it has been given all that it can take
	fenced        bool      // it has settled a lease that had ended, since the last OpConfirm
	recalled      bool      // since its last lease
	resetAt       time.Time // likewise

	// Nothing before its cursors is for it, until a release moves one back. What
	// its selector has rejected is not read again even then.
	cursors  [10]wire.Ref
	rejected map[*block]*wire.Bits
	leases   map[wire.Ref]lease
}

type lease struct {
	block          *block
	size, attempts int // attempts before this one
}

// dispatchEffort is how many bytes one dispatch may read, so that a long search
// does not keep the lock. Each message counts for at least messageEffort.
const (
	dispatchEffort = 4 << 20
	messageEffort  = 1 << 10
)

// dispatch gives messages to the attachments that have credit, in turn.
func (q *queue) dispatch() {
	if q.unfinished = false; len(q.attachments) == 0 {
		return
	}
	d := dispatcher{queue: q, now: q.Store.Now(), effort: dispatchEffort}
	for idle := 0; idle < len(q.attachments); {
		q.turn = (q.turn + 1) % len(q.attachments)
		if idle++; d.serve(q.attachments[q.turn]) {
			idle = 0
		}
	}
	if q.unfinished = d.effort <= 0; q.unfinished {
		link.Nudge(q.wake)
	}
}

type dispatcher struct {
	*queue
	now    time.Duration
	effort int
}

type outcome int

const (
	nothing outcome = iota
	pending         // there may be something, soon
	served
)

// serve reports whether it gave the attachment a message.
func (d *dispatcher) serve(a *attachment) bool {
	result := nothing
	paused := !a.browse && (d.leaving || d.target() != wire.ID{} || d.now < d.heldUntil)
	if a.credit > 0 && a.bytes > 0 && !paused {
		for priority := len(d.levels) - 1; priority >= 0 && result == nothing; priority-- {
			result = d.search(a, priority)
		}
		if a.browse && result == nothing {
			a.credit = 0
			a.client.Send(&wire.LeaseFrame{Op: wire.OpEnd, Attachment: a.id})
		}
	}
	if a.ticket != 0 && result == nothing {
		a.client.answer(a.ticket, 0, "")
		a.ticket = 0
	}
	return result == served
}

func (d *dispatcher) search(a *attachment, priority int) outcome {
	for cursor := &a.cursors[priority]; len(d.levels[priority]) > 0; {
		level := d.levels[priority]
		at, _ := slices.BinarySearchFunc(level, uint64(*cursor/wire.BlockItems), func(b *block, id uint64) int { return cmp.Compare(b.ID(), id) })
		if at == len(level) {
			break
		}
		b := level[at]
		*cursor = max(*cursor, b.ref(0))
		i := a.candidate(b, int(*cursor%wire.BlockItems))
		if i >= b.Durable() {
			if *cursor = max(*cursor, b.ref(b.Durable())); b.Durable() < b.Len() || !b.closed {
				break
			}
			*cursor = b.ref(wire.BlockItems)
			continue
		}
		if d.effort <= 0 {
			return pending
		}
		*cursor = b.ref(i)
		result := d.offer(a, b, i)
		if result != pending {
			*cursor++
		}
		if result == served && !a.browse && a.filter == nil && at+1 < len(level) && !level[at+1].moving() {
			level[at+1].expose() // ahead of need
		}
		if result != nothing {
			return result
		}
	}
	return nothing
}

// candidate returns the first message from an index on that may be for the attachment.
func (a *attachment) candidate(b *block, from int) int {
	if b.moving() && !a.browse {
		return wire.BlockItems
	}
	rejected := a.rejected[b]
	for word := from / 64; word < len(b.acked); word, from = word+1, 0 {
		taken := b.acked[word] | (1<<(from%64) - 1)
		if !a.browse {
			taken |= b.leased[word] | b.delayed[word]
		}
		if rejected != nil {
			taken |= rejected[word]
		}
		if ^taken != 0 {
			return word*64 + bits.TrailingZeros64(^taken)
		}
	}
	return wire.BlockItems
}

func (d *dispatcher) offer(a *attachment, b *block, i int) outcome {
	item := b.item(i)
	if item == nil {
		return pending
	}
	effort := max(len(item), messageEffort)
	d.effort -= effort
	attempts := b.retries[i].attempts
	switch {
	case a.browse && (item.IsGap() || item.Times().Expired(d.now)):
		return nothing
	case !a.browse && d.retire(b, i, item, d.now):
		return nothing
	case !d.wants(a, item, attempts):
		if !a.browse {
			if a.rejected[b] == nil {
				a.rejected[b] = new(wire.Bits)
			}
			a.rejected[b].Set(i)
		}
		return nothing
	case a.browse:
	case !b.leasable:
		b.expose()
		d.effort += effort // the commit resumes the dispatch; trying before that would spin
		return pending
	default:
		b.leased.Set(i)
		b.leases++
		a.recalled, a.resetAt = false, time.Time{}
		a.leases[b.ref(i)] = lease{b, len(item), attempts}
	}
	a.credit, a.bytes = a.credit-1, a.bytes-int64(len(item))
	a.client.Send(&wire.LeaseFrame{
		Op: wire.OpDeliver, Attachment: a.id, Refs: []wire.Ref{b.ref(i)}, Clock: d.now,
		Count: uint64(attempts), Redelivered: b.suspect.Has(i), Data: item,
	})
	return served
}

func (d *dispatcher) wants(a *attachment, item wire.Item, attempts int) bool {
	if a.filter == nil || item.IsGap() {
		return true
	}
	d.reader.Message.DeliveryCount = attempts + 1
	return d.reader.ReadItem(item) == nil && a.filter.Matches(&d.reader.Message)
}

// end takes back a lease, if the attachment has it. That is the fence: only the
// consumer that holds a message can settle it.
func (a *attachment) end(ref wire.Ref) (l lease, index int, held bool) {
	if l, held = a.leases[ref]; held {
		index = int(ref % wire.BlockItems)
		delete(a.leases, ref)
		l.block.leased.Clear(index)
		l.block.leases--
	}
	return l, index, held
}

// reoffer makes a message that has come back the next for every consumer.
func (b *block) reoffer(i int) {
	for _, a := range b.queue.attachments {
		if !a.browse {
			a.cursors[b.priority] = min(a.cursors[b.priority], b.ref(i))
		}
		if rejected := a.rejected[b]; rejected != nil {
			rejected.Clear(i) // its delivery count has changed
		}
	}
}
