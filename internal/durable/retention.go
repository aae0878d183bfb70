package durable

import (
	"cmp"
	"slices"
	"time"

	"example.com/hubless/internal/wire"
)

// MaxRetained bounds the bytes of the logs that are kept for their age alone.
const MaxRetained = 256 << 20

const tendEvery = 250 * time.Millisecond

func (t *Topics) tend() {
	for {
		changed := t.Directory.Watch()
		t.Store.Lock()
		t.trim()
		t.advertise()
		t.findHolders()
		t.Store.Unlock()
		if !t.Sleep(10*time.Millisecond, nil) || !t.Sleep(tendEvery, changed) {
			return
		}
	}
}

// announce lets durable subscribers know that there are logs here.
func (t *Topics) announce() {
	if t.withdraw == nil && t.started {
		t.withdraw = t.Directory.Publish(wire.Role{Logs: true})
	}
}

// advertise renews the announcement when there is something that will not be multicast.
func (t *Topics) advertise() {
	if t.news && t.withdraw != nil {
		t.withdraw()
		t.withdraw = nil
	}
	if t.news || len(t.logs) > 0 {
		t.announce()
	}
	t.news = false
}

// trim deletes what is past retention and owed to nobody, the oldest first.
func (t *Topics) trim() {
	before, limit := t.Store.Now()-t.Retention, min(MaxRetained, t.Store.Space()/8)
	if !t.Store.Persistent() {
		before, limit = t.Store.Now()-time.Second, 0
	} else if t.Store.Room(wire.BlockBytes) != nil {
		limit = 0 // the room is better spent on new messages
	}
	var candidates []*block
	for id, l := range t.logs {
		for _, b := range l.blocks {
			if len(b.unstored) == 0 && (b.thinned && len(b.debts) == 0 || !b.thinned && (b.newest < before || t.retained > limit && b.closed)) {
				candidates = append(candidates, b)
			} else if !t.Store.Persistent() && b.thinned {
				candidates = append(candidates, b)
			}
		}
		if len(l.blocks) == 0 && id.Epoch != t.Self.Epoch {
			delete(t.logs, id)
		}
	}
	slices.SortFunc(candidates, func(a, b *block) int { return cmp.Compare(a.newest, b.newest) })
	for _, b := range candidates {
		if b.thinned || b.newest < before || t.retained > limit {
			b.retire()
		}
	}
}

// retire takes a block out of retention, and keeps of it only what is owed.
func (b *block) retire() {
	l := b.log
	if !l.Store.Persistent() && len(l.copies) > 0 {
		if l.copied < b.last && (len(b.debts) > 0 || l.Store.Now()-b.newest < time.Minute) {
			return // it may be a persistent message's only copy
		}
		for id, d := range b.debts { // memory is short, and a keeper has them
			a := l.accounts[id]
			if a.handed == nil {
				a.handed = map[logID]uint64{}
			}
			a.handed[l.id] = max(a.handed[l.id], d.last)
			b.forgive(id)
		}
		l.advance()
	}
	owed := 0
	for _, d := range b.debts {
		owed += d.bytes
	}
	if !b.thinned {
		b.thinned, b.closed, l.retained = true, true, l.retained-int64(b.Size())
		b.Touch()
		l.lose(l.id.Stream.Group(), b.newest)
		if owed > 0 && owed < b.Size()/2 {
			b.rewrite()
		}
	}
	if owed == 0 {
		b.Delete()
		l.blocks = slices.DeleteFunc(l.blocks, func(other *block) bool { return other == b })
	}
}

// rewrite replaces a block with one that has only what is owed, so that an
// abandoned subscription does not keep other topics' messages on disk.
func (b *block) rewrite() {
	l := b.log
	thin := l.newBlock()
	for item := range b.items(b.Len()) {
		if l.reader.ReadItem(item) != nil {
			continue
		}
		for id, d := range b.debts {
			if position(item) >= d.from && l.takes(l.accounts[id].Subscription) {
				thin.add(slices.Clone(item))
				break
			}
		}
	}
	thin.debts, thin.first, thin.last, thin.newest, thin.thinned, thin.closed = b.debts, b.first, b.last, b.newest, true, true
	thin.Touch()
	l.blocks[slices.Index(l.blocks, b)] = thin
	b.Delete()
}

// lose notes that a subscription made before some time may not get all of a group.
func (t *Topics) lose(group int, at time.Duration) {
	if at > t.lostAt[group] {
		t.lostAt[group] = at
		t.setNumber(numberKey(keyLost, uint64(group)), uint64(at))
	}
}
