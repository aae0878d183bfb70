package queue

import (
	"net"
	"slices"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
	"example.com/hubless/selector"
)

// A client is the connection of one consuming peer, which may be this one.
type client struct {
	*link.Duplex
	holder      *Holder
	attachments map[uint64]*attachment
}

// Serve speaks the lease protocol until the connection ends, or is silent for a
// non-zero silence. It takes the lock itself.
func (h *Holder) Serve(conn net.Conn, silence time.Duration) {
	c := &client{Duplex: link.NewDuplex(), holder: h, attachments: map[uint64]*attachment{}}
	h.Store.Lock()
	if h.clients[c] = struct{}{}; !h.started || h.leaving {
		c.End()
	}
	h.Store.Unlock()

	c.Run(conn, silence, func(f *wire.LeaseFrame) {
		h.Store.Lock()
		defer h.Store.Unlock()
		if _, served := h.clients[c]; served && h.started && h.Store.Err() == nil {
			c.handle(f)
		}
	})

	h.Store.Lock()
	defer h.Store.Unlock()
	c.lose()
}

func (c *client) lose() {
	delete(c.holder.clients, c)
	for _, a := range c.attachments {
		// A closing peer does not stay to see the leases run out.
		a.queue.keepMarks = a.queue.keepMarks || c.holder.leaving && len(a.leases) > 0
		a.revoke()
		a.detach()
	}
	c.End()
}

// revoke takes back all the leases, not knowing what the consumer has done with them.
func (a *attachment) revoke() {
	for ref := range a.leases {
		if l, i, _ := a.end(ref); l.block.retries[i].attempts > l.attempts {
			l.block.fail(i, l.attempts+1, "its consumer was lost")
		} else if !l.block.gone {
			l.block.suspect.Set(i)
			l.block.Touch()
			l.block.reoffer(i)
		}
	}
}

func (c *client) answer(ticket uint64, count int64, failure string) {
	if ticket != 0 {
		c.Send(&wire.LeaseFrame{Op: wire.OpDone, Ticket: ticket, Count: uint64(count), Name: failure})
	}
}

func (c *client) handle(f *wire.LeaseFrame) {
	h, a := c.holder, c.attachments[f.Attachment]
	var count int64
	var failure string
	switch {
	case f.Op == wire.OpPing:
	case f.Op == wire.OpPurge:
		if q := h.queues[f.Name]; q != nil {
			count = q.purge()
		}
	case f.Op == wire.OpAttach || f.Op == wire.OpBrowse:
		failure = c.attach(f)
	case a == nil:
		failure = "the consumer is not attached"
	case f.Op == wire.OpCredit:
		a.credit, a.bytes = a.credit+int64(f.Count), a.bytes+int64(f.Bytes)
		if f.Ticket != 0 {
			c.answer(a.ticket, 0, "")
			a.ticket = f.Ticket
		}
		a.queue.dispatch()
		return
	case f.Op == wire.OpConfirm:
		if a.fenced {
			failure, a.fenced = leaseEnded, false
		}
	default:
		failure = a.settle(f)
	}
	if ticket := f.Ticket; f.Durable {
		h.Store.After(func() { c.answer(ticket, count, failure) })
		h.Store.Commit(localstore.Soon)
	} else {
		c.answer(ticket, count, failure)
	}
}

func (c *client) attach(f *wire.LeaseFrame) (failure string) {
	filter, err := selector.Compile(string(f.Data))
	if err != nil {
		return err.Error()
	}
	q := c.holder.queue(f.Name)
	a := &attachment{
		client: c, id: f.Attachment, queue: q, filter: filter, browse: f.Op == wire.OpBrowse,
		rejected: map[*block]*wire.Bits{}, leases: map[wire.Ref]lease{},
	}
	c.attachments[a.id], q.attachments = a, append(q.attachments, a)
	return ""
}

func (a *attachment) detach() {
	q := a.queue
	a.client.answer(a.ticket, 0, "")
	delete(a.client.attachments, a.id)
	if q.attachments = slices.DeleteFunc(q.attachments, func(other *attachment) bool { return other == a }); len(q.attachments) == 0 && !q.keepMarks {
		for b := range q.each {
			b.conceal()
		}
	}
	q.stir()
}

const leaseEnded = "the lease had ended"

// settle does what a consumer says of its leases.
func (a *attachment) settle(f *wire.LeaseFrame) (failure string) {
	refs := f.Refs
	if f.Op == wire.OpReset || f.Op == wire.OpDetach {
		refs = a.leasesBut(f.Refs)
		a.credit, a.bytes, a.resetAt = 0, 0, time.Now()
	}
	var note []byte
	for _, ref := range refs {
		l, held := a.leases[ref]
		b, i := l.block, int(ref%wire.BlockItems)
		if !held {
			failure, a.fenced = leaseEnded, true
			continue
		}
		if f.Op != wire.OpBegin {
			a.end(ref)
		}
		switch {
		case b.gone:
		case f.Op == wire.OpAck:
			b.ack(i, l.size)
		case f.Op == wire.OpBegin:
			b.setRetry(i, retry{attempts: l.attempts + 1})
			b.Touch()
		case f.Op == wire.OpFail:
			b.fail(i, l.attempts+1, string(f.Data))
		default:
			b.reoffer(i)
		}
		if f.Ticket != 0 && !f.Durable && (f.Op == wire.OpAck || f.Op == wire.OpBegin) {
			note = appendNote(note, ref, b.retries[i].attempts)
		}
	}
	if len(note) > 0 {
		if err := a.queue.Store.Note(note); err != nil {
			failure = err.Error()
		}
	}
	if f.Op == wire.OpDetach {
		a.detach()
	} else if f.Op != wire.OpAck && f.Op != wire.OpBegin || a.queue.target() != (wire.ID{}) {
		a.queue.stir()
	}
	return failure
}

func (a *attachment) leasesBut(kept []wire.Ref) (refs []wire.Ref) {
	slices.Sort(kept)
	for ref := range a.leases {
		if _, keep := slices.BinarySearch(kept, ref); !keep {
			refs = append(refs, ref)
		}
	}
	return refs
}

// recall asks the consumers to return what they have only prefetched. What their
// applications have, it takes back a while after they have done so.
func (q *queue) recall() {
	for _, a := range q.attachments {
		switch {
		case len(a.leases) == 0:
		case !a.recalled:
			a.recalled = true
			a.client.Send(&wire.LeaseFrame{Op: wire.OpRecall, Attachment: a.id})
		case !a.resetAt.IsZero() && time.Since(a.resetAt) >= lingerStep:
			a.revoke()
		}
	}
}

// A note outlives a crash of the process without waiting for fsync. It holds, for
// each message, its attempts so far, or zero if it is acknowledged.
func appendNote(note []byte, ref wire.Ref, attempts int) []byte {
	return wire.AppendFields(note, new(uint64(ref)), &attempts)
}

func (h *Holder) replay(note []byte) {
	for len(note) > 0 {
		var ref uint64
		var attempts int
		var err error
		if note, err = wire.ReadFields(note, &ref, &attempts); err != nil {
			return
		}
		b, i := h.blocks[ref/wire.BlockItems], int(ref%wire.BlockItems)
		switch {
		case b == nil || i >= b.Durable() || b.acked.Has(i):
		case attempts == 0:
			b.ack(i, len(b.item(i)))
		case attempts > b.retries[i].attempts:
			b.setRetry(i, retry{attempts: attempts})
			b.Touch()
		}
	}
}
