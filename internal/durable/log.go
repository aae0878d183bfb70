package durable

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// A logID names the log of one stream of one run. So a directory that is restored
// from a backup never reuses a position.
type logID struct {
	Epoch  wire.Epoch  `json:"epoch"`
	Stream wire.Stream `json:"stream"`
}

// The kinds of key in the table of cursors.
const (
	keyRead   = 'r' // how far this peer's subscriptions have a log
	keyCopied = 'c' // how far this peer has been given a copy of it
	keyLost   = 'l' // by group: when the newest message that has been trimmed was sent
	keyGap    = 'g' // by subscription: it has yet to be told of a gap
)

func (id logID) key(kind byte) []byte {
	return append(append([]byte{kind}, id.Epoch[:]...), byte(id.Stream))
}

func numberKey(kind byte, n uint64) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, n) }

func (t *Topics) setNumber(key []byte, n uint64) {
	t.Store.Set(localstore.Cursors, key, binary.BigEndian.AppendUint64(nil, n))
}

// number returns zero for a missing key. A failed read stops the store, so nothing
// that follows from it is ever committed.
func (t *Topics) number(key []byte) uint64 {
	if value, _, _ := t.Store.Get(localstore.Cursors, key); len(value) == 8 {
		return binary.BigEndian.Uint64(value)
	}
	return 0
}

// A log is messages in the order of their positions. It has holes where messages
// that nobody is owed have been trimmed.
type log struct {
	*Topics
	id      logID
	born    time.Duration // on its sender's clock, which orders that sender's runs
	foreign bool          // it is a copy of another peer's
	blocks  []*block
	last    uint64
	copied  uint64 // how far another peer has it on disk
}

type block struct {
	*localstore.Block
	log *log

	first, last uint64
	newest      time.Duration
	thinned     bool // past retention: it is kept only for its debts
	debts       map[uint64]*debt

	unstored []wire.Item
	closed   bool
}

// A debt is the messages of one block that one subscription has not confirmed.
type debt struct {
	from, last   uint64
	count, bytes int
}

func (t *Topics) log(id logID, born time.Duration, foreign bool) *log {
	l := t.logs[id]
	if l == nil {
		l = &log{Topics: t, id: id, born: born, foreign: foreign}
		t.logs[id] = l
	}
	return l
}

// ordered lists the logs with each sender's runs in order, and expedited streams first.
func (t *Topics) ordered() []*log {
	return slices.SortedFunc(maps.Values(t.logs), func(a, b *log) int {
		return cmp.Or(cmp.Compare(b.id.Stream&1, a.id.Stream&1), cmp.Compare(a.born, b.born))
	})
}

func position(item wire.Item) uint64 { return wire.Position(item.Serial()) }

// append adds an item that the log may keep.
func (l *log) append(item wire.Item) *block {
	if len(l.blocks) == 0 || l.blocks[len(l.blocks)-1].closed {
		l.blocks = append(l.blocks, l.newBlock())
		l.announce()
	}
	b := l.blocks[len(l.blocks)-1]
	b.add(item)
	l.last, l.retained = b.last, l.retained+int64(len(item))
	return b
}

func (l *log) newBlock() *block {
	b := &block{log: l, debts: map[uint64]*debt{}}
	b.Block = l.Store.NewBlock(localstore.Logs, b)
	return b
}

func (b *block) add(item wire.Item) {
	if b.last = position(item); b.Len() == 0 {
		b.first = b.last
	}
	b.Append(item, false)
	b.newest, b.unstored = max(b.newest, item.Times().Stored), append(b.unstored, item)
	b.closed = b.Len() == wire.BlockItems || b.Size() >= wire.BlockBytes
}

// items yields the block's first count items, or none if the store has failed.
func (b *block) items(count int) func(yield func(wire.Item) bool) {
	return func(yield func(wire.Item) bool) {
		for i := range count {
			var item wire.Item
			var err error
			if stored := b.Len() - len(b.unstored); i >= stored {
				item = b.unstored[i-stored]
			} else {
				item, err = b.Item(i)
			}
			if err != nil || !yield(item) {
				return
			}
		}
	}
}

func (b *block) owe(subscription uint64, item wire.Item) {
	d, a := b.debts[subscription], b.log.accounts[subscription]
	if d == nil {
		d = &debt{from: position(item)}
		b.debts[subscription] = d
	}
	d.last, d.count, d.bytes = position(item), d.count+1, d.bytes+len(item)
	a.count, a.bytes = a.count+1, a.bytes+int64(len(item))
	b.Touch()
}

func (b *block) forgive(subscription uint64) {
	if d := b.debts[subscription]; d != nil {
		a := b.log.accounts[subscription]
		a.count, a.bytes = a.count-int64(d.count), a.bytes-int64(d.bytes)
		delete(b.debts, subscription)
		b.Touch()
	}
}

// owed lists the subscriptions that have not confirmed something up to a position.
func (l *log) owed(through uint64) (accounts []*account) {
	for _, b := range l.blocks {
		for id, d := range b.debts {
			if a := l.accounts[id]; d.from <= through && !slices.Contains(accounts, a) {
				accounts = append(accounts, a)
			}
		}
	}
	return accounts
}

func (t *Topics) closeAccount(id uint64) {
	if t.accounts[id] == nil {
		return
	}
	for _, l := range t.logs {
		for _, b := range l.blocks {
			b.forgive(id)
		}
	}
	t.setGap(t.accounts[id], false)
	delete(t.accounts, id)
	t.advance()
}

func (t *Topics) setGap(a *account, gap bool) {
	if a.gap == gap {
		return
	}
	if a.gap = gap; gap {
		t.setNumber(numberKey(keyGap, a.ID), 1)
		t.news = true
	} else {
		t.Store.Delete(localstore.Cursors, numberKey(keyGap, a.ID))
	}
}

// takes reports whether a subscription takes the message in t.reader.
func (t *Topics) takes(s *catalog.Subscription) bool {
	m := &t.reader.Message
	return slices.Contains(t.Catalog.Matching(m.Destination.Name()), s) && s.Filter.Matches(m)
}

const lateReason = "the sender learnt of this subscription only after its retention window had passed"

// backfill gives a subscription that this peer has just learnt of what was sent
// since it was made, or a gap if some of that is gone.
func (t *Topics) backfill(s *catalog.Subscription) {
	remote, groups := t.isRemote(s), t.Engine.Mapping.GroupsOf(s.Topic)
	if slices.ContainsFunc(groups, func(group int) bool { return t.lostAt[group] >= max(s.Since, 1) }) {
		if remote {
			t.setGap(t.accounts[s.ID], true)
		} else {
			t.putGap(s, t.Self.Name, lateReason)
		}
	}
	for _, l := range t.ordered() {
		if !slices.Contains(groups, l.id.Stream.Group()) || l.foreign && !remote {
			continue
		}
		for _, b := range l.blocks {
			if b.newest < s.Since {
				continue
			}
			for item := range b.items(b.Len()) {
				if item.Times().Stored < s.Since || t.reader.ReadItem(item) != nil || !t.takes(s) {
					continue
				}
				if remote {
					b.owe(s.ID, item)
					t.news = true
				} else {
					t.Holder.Put(s.Queue, item, api.Transient)
				}
			}
		}
	}
}

func (t *Topics) putGap(s *catalog.Subscription, sender, reason string) {
	gap := &api.GapError{Sender: sender, Destination: api.Topic(s.Topic), Reason: reason}
	t.Holder.Put(s.Queue, wire.GapItem(gap, t.Store.Now()), api.Transient)
}

func (b *block) fields(l *log, stream *int) []wire.Field {
	return []wire.Field{&l.id.Epoch, stream, &l.born, &l.foreign, &b.first, &b.last, &b.newest, &b.thinned}
}

// AppendMeta implements localstore.Owner.
func (b *block) AppendMeta(meta []byte) []byte {
	meta = wire.AppendFields(meta, b.fields(b.log, new(int(b.log.id.Stream)))...)
	for id, d := range b.debts {
		meta = wire.AppendFields(meta, &id, &d.from, &d.last, &d.count, &d.bytes)
	}
	return meta
}

// Stored implements localstore.Owner.
func (b *block) Stored() {
	count := len(b.unstored) - (b.Len() - b.Durable())
	if !b.log.foreign && !b.thinned {
		b.log.enqueue(b.unstored[:count])
	} else if b.log.foreign && count > 0 && len(b.debts) > 0 {
		b.log.news = true // only now, since a fetch gets nothing that is not on disk
	}
	b.unstored = slices.Clone(b.unstored[count:])
}

func (t *Topics) restore() error {
	err := t.Store.Blocks(localstore.Logs, func(stored *localstore.Block, meta []byte) (localstore.Owner, error) {
		b, l, stream := &block{Block: stored, debts: map[uint64]*debt{}, closed: true}, &log{}, 0
		meta, err := wire.ReadFields(meta, b.fields(l, &stream)...)
		for len(meta) > 0 && err == nil {
			id, d := uint64(0), &debt{}
			if meta, err = wire.ReadFields(meta, &id, &d.from, &d.last, &d.count, &d.bytes); t.accounts[id] != nil {
				a := t.accounts[id]
				b.debts[id], a.count, a.bytes = d, a.count+int64(d.count), a.bytes+int64(d.bytes)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%w: the state of block %d cannot be read: restore the directory from a backup", api.ErrDamaged, stored.ID())
		}
		b.log = t.log(logID{l.id.Epoch, wire.Stream(stream)}, l.born, l.foreign)
		if b.log.blocks, b.log.last = append(b.log.blocks, b), max(b.log.last, b.last); !b.thinned {
			t.retained += int64(b.Size())
		}
		return b, nil
	})
	for _, l := range t.logs {
		slices.SortFunc(l.blocks, func(a, b *block) int { return cmp.Compare(a.first, b.first) })
	}
	for group := range t.lostAt {
		t.lostAt[group] = time.Duration(t.number(numberKey(keyLost, uint64(group))))
	}
	for id, a := range t.accounts {
		a.gap = t.number(numberKey(keyGap, id)) != 0
	}
	return cmp.Or(err, t.Store.Err())
}
