package durable

import (
	"math"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
)

// A part is a stretch of one log, as it travels to a subscriber or a keeper. Its
// items follow the frame that holds it.
type part struct {
	Log  logID         `json:"log"`
	Born time.Duration `json:"born"`
	// From is where each subscription's debt starts. Nothing else up to Through is owed.
	From    map[uint64]uint64 `json:"from,omitempty"`
	Through uint64            `json:"through"`
	Count   int               `json:"count"`
}

type cursor struct {
	Log      logID  `json:"log"`
	Position uint64 `json:"position"`
}

// A shipment is parts, and what goes with them.
type shipment struct {
	Clock time.Duration `json:"clock"`
	Parts []part        `json:"parts,omitempty"`
	Gaps  []uint64      `json:"gaps,omitempty"` // subscriptions that were learnt of too late
	items []byte
	// weight is what the items take once stored: a subscriber keeps one for each subscription.
	weight int
}

// One shipment at a time, of about shipmentSize, paces a catch-up.
const (
	shipmentSize  = 2 << 20
	shipmentParts = 1024
)

func (s *shipment) full() bool { return s.weight >= shipmentSize || len(s.Parts) >= shipmentParts }

// roomFor is how much room a shipment's items need. One large message may pass shipmentSize.
func roomFor(items []wire.Item) (size int) {
	for _, item := range items {
		size += len(item)
	}
	return max(size, shipmentSize)
}

// load adds what a block has on disk after a position. With an owner, that is only
// what the owner's subscriptions take. It stops when the shipment is full.
func (s *shipment) load(b *block, after uint64, owner wire.ID) {
	l, all := b.log, owner == wire.ID{}
	p := part{Log: l.id, Born: l.born, From: map[uint64]uint64{}}
	first := uint64(math.MaxUint64)
	for id, d := range b.debts {
		if all || l.accounts[id].Owner == owner {
			p.From[id], first = d.from, min(first, d.from)
		}
	}
	if !all {
		after = first - 1
	}
	if b.last <= after {
		return
	}
	count := b.Durable()
	if b.thinned {
		count = b.Len() // a rewritten block's items are on disk in the old one
	}
	for item := range b.items(count) {
		if p.Through = position(item); p.Through <= after {
			continue
		}
		copies := 1
		if !all {
			copies = l.countTakers(&p, item)
		}
		if copies > 0 {
			s.items, s.weight, p.Count = append(s.items, item...), s.weight+copies*len(item), p.Count+1
		}
		if s.full() {
			break
		}
	}
	if b.thinned && !s.full() && l.Store.Err() == nil {
		p.Through = b.last
	}
	if p.Through > after {
		s.Parts = append(s.Parts, p)
	}
}

func (t *Topics) countTakers(p *part, item wire.Item) (count int) {
	for range t.takers(p, item) {
		count++
	}
	return count
}

// each passes on each part with its items, which it moves to this store's clock.
// It reports false, having done nothing, if they do not add up.
func (s *shipment) each(items []wire.Item, now time.Duration, take func(*part, []wire.Item)) bool {
	count := 0
	for _, p := range s.Parts {
		if count += p.Count; p.Count < 0 || count > len(items) {
			return false
		}
	}
	for _, item := range items {
		item.Rebase(now - s.Clock)
	}
	for i := range s.Parts {
		p := &s.Parts[i]
		take(p, items[:p.Count])
		items = items[p.Count:]
	}
	return true
}

// A fetch confirms what a subscriber has on disk, and may ask for more.
type fetch struct {
	Digest  uint64   `json:"digest"` // of the subscriber's subscriptions
	Cursors []cursor `json:"cursors,omitempty"`
	Gaps    []uint64 `json:"gaps,omitempty"`
	Want    bool     `json:"want,omitempty"`
}

type fetched struct {
	shipment
	// Stale says that the holder knows other subscriptions than the subscriber has.
	Stale bool `json:"stale,omitempty"`
	// Elsewhere lists logs that must first be fetched from a keeper.
	Elsewhere []logID `json:"elsewhere,omitempty"`
	// End says that nothing else on disk is owed.
	End bool `json:"end,omitempty"`
}

// ServeFetch is the link.Handler for a subscriber's call. It takes the lock itself.
func (t *Topics) ServeFetch(conn *link.Conn) (reusable bool) {
	var request fetch
	if wire.ReadFrame(conn, &request) != nil || !conn.Peer.Stored() {
		return false
	}
	owner := conn.Peer.ID
	var reply fetched
	t.Store.Lock()
	if reply.Stale = request.Digest != t.Catalog.DigestOf(owner); !reply.Stale {
		t.confirm(owner, &request)
		if request.Want {
			t.collect(owner, &reply)
		}
	}
	ok := t.started && t.Store.Err() == nil
	t.Store.Unlock()
	reply.Clock = t.Store.Now()
	return ok && wire.WriteBulk(conn, &reply, reply.items) == nil
}

func (t *Topics) confirm(owner wire.ID, request *fetch) {
	paid := false
	for _, c := range request.Cursors {
		l := t.logs[c.Log]
		if l == nil {
			continue
		}
		for _, b := range l.blocks {
			for id, d := range b.debts {
				if t.accounts[id].Owner != owner || d.from > c.Position {
					continue
				}
				if d.from, paid = c.Position+1, true; d.last <= c.Position {
					b.forgive(id)
				}
			}
		}
		if !t.Store.Persistent() {
			for _, a := range t.accounts {
				if a.Owner == owner && a.handed[c.Log] <= c.Position {
					delete(a.handed, c.Log)
				}
			}
		}
	}
	for _, id := range request.Gaps {
		if a := t.accounts[id]; a != nil && a.Owner == owner {
			t.setGap(a, false)
		}
	}
	if paid {
		t.advance()
	}
}

func (t *Topics) collect(owner wire.ID, reply *fetched) {
	elsewhere := map[logID]bool{}
	for id, a := range t.accounts {
		if a.Owner == owner {
			if a.gap {
				reply.Gaps = append(reply.Gaps, id)
			}
			for log := range a.handed {
				elsewhere[log] = true
			}
		}
	}
	for _, l := range t.ordered() {
		if elsewhere[l.id] {
			reply.Elsewhere = append(reply.Elsewhere, l.id)
			continue
		}
		for _, b := range l.blocks {
			if len(b.debts) == 0 {
				continue
			}
			if reply.load(b, 0, owner); reply.full() {
				return
			}
		}
	}
	reply.End = len(reply.Elsewhere) == 0
}
