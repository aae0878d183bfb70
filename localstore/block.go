package localstore

import (
	"container/list"
	"encoding/binary"
	"fmt"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

// tinyBlock is the most items that are deleted key by key. Every read has to
// sort the recent range deletions, so they are kept for blocks that earn them.
const tinyBlock = 16

// An Owner keeps metadata with a block. The committer calls it under the lock.
type Owner interface {
	// AppendMeta appends the metadata, when a commit collects the touched block.
	AppendMeta([]byte) []byte
	// Stored is called when that commit is durable, even if the block has been
	// deleted since.
	Stored()
}

// A Block is a list of items that grows at its end and is deleted as a whole.
// Its methods need the store's lock.
//
// Invariant: first <= durable <= collected <= length, and until the block is
// deleted, items holds exactly those in [first, length). So what is not in
// memory is on disk, and ends where a run ends.
type Block struct {
	store *Store
	owner Owner
	table Table
	id    uint64

	length    int
	collected int // items that commits have taken
	durable   int
	size      int

	first  int
	items  [][]byte
	spare  []byte        // room for the next items
	held   int           // the memory that items take
	cached *list.Element // nil unless the cache counts held

	recorded bool // a commit has taken its metadata
	touched  bool // the open commit will collect it
	storing  bool // the owner is owed a call of Stored
	deleted  bool
}

// NewBlock makes an empty block, which is stored once it is touched.
func (s *Store) NewBlock(t Table, owner Owner) *Block {
	s.state.NextBlock++
	return &Block{store: s, owner: owner, table: t, id: s.state.NextBlock - 1}
}

// Blocks gives restore each stored block of a table, with its metadata, in the
// order of their IDs. Call it once for each table, before making blocks in it.
func (s *Store) Blocks(t Table, restore func(b *Block, meta []byte) (Owner, error)) error {
	return s.Scan(t, func(key, value []byte) (err error) {
		length, n := binary.Uvarint(value)
		size, m := binary.Uvarint(value[max(n, 0):])
		if len(key) != 8 || n <= 0 || m <= 0 {
			return s.fault.check(damaged(s.config.Dir, fmt.Errorf("the record of block %x is malformed", key)))
		}
		b := &Block{store: s, table: t, id: binary.BigEndian.Uint64(key), length: int(length), size: int(size), recorded: true}
		b.first, b.durable, b.collected = b.length, b.length, b.length
		b.owner, err = restore(b, value[n+m:])
		return err
	})
}

// ID rises with each block of the store, and is never used again.
func (b *Block) ID() uint64 { return b.id }

// Len is the number of items.
func (b *Block) Len() int { return b.length }

// Durable is the number of items that are safely on disk.
func (b *Block) Durable() int { return b.durable }

// Size is the bytes in all items.
func (b *Block) Size() int { return b.size }

// Append adds a copy of item, which must be a whole record of package wire.
// If hot, it stays in the cache, because it will be read soon.
func (b *Block) Append(item []byte, hot bool) {
	s := b.store
	if b.Touch(); b.deleted || s.stopped != nil {
		return
	}
	if len(item) < wire.RecordHeaderSize || wire.RecordSize(item) != len(item) {
		// Stored, it would make the rest of its run unreadable.
		_ = s.fault.check(fmt.Errorf("an item of %d bytes does not start with its length", len(item)))
		return
	}
	b.keep(item)
	b.length++
	b.size += len(item)
	s.state.Bytes += int64(len(item))
	s.open.bytes += len(item)
	if s.db != nil && (hot || b.cached != nil) {
		s.cache.use(b)
	}
}

// Item returns an item, reading the block from disk if need be. The bytes never
// change, and may be kept after unlocking.
func (b *Block) Item(i int) ([]byte, error) {
	if b.deleted || i < 0 || i >= b.length {
		if err := b.store.usable(); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("item %d of block %d: %w", i, b.id, api.ErrNotFound)
	}
	if i < b.first {
		if err := b.load(); err != nil {
			return nil, err
		}
	} else if b.cached != nil {
		b.store.cache.use(b)
	}
	return b.items[i-b.first], nil
}

// Touch makes the open commit store the owner's metadata.
func (b *Block) Touch() {
	if s := b.store; !b.touched && !b.deleted && s.want() {
		b.touched = true
		s.open.touched = append(s.open.touched, b)
	}
}

// Delete removes the block, in the open commit.
func (b *Block) Delete() {
	s := b.store
	if b.deleted || !s.want() {
		return
	}
	b.deleted = true
	s.state.Bytes -= int64(b.size)
	s.cache.remove(b)
	b.items, b.spare = nil, nil
	if !b.recorded {
		return
	}
	s.write(write{kind: deleteKey, key: b.table.blockKey(b.id)})
	if b.collected > tinyBlock {
		s.write(write{kind: deleteRange, key: b.table.runKey(b.id, 0), value: b.table.runKey(b.id+1, 0)})
	} else {
		for i := range b.collected {
			s.write(write{kind: deleteKey, key: b.table.runKey(b.id, i)})
		}
	}
	s.open.garbage = append(s.open.garbage, garbage{b.table, b.id, b.size})
}

// collect writes the new items and the metadata to the open commit. The items
// are not copied here, so the lock is held only briefly.
func (b *Block) collect() {
	s := b.store
	if b.deleted {
		return
	}
	value := binary.AppendUvarint(make([]byte, 0, 64), uint64(b.length))
	value = binary.AppendUvarint(value, uint64(b.size))
	if b.owner != nil {
		value, b.storing = b.owner.AppendMeta(value), true
	}
	if s.db != nil && !b.deleted {
		b.recorded = true
		s.write(write{kind: setKey, key: b.table.blockKey(b.id), value: value})
		if b.collected < b.length {
			s.write(write{kind: setRun, key: b.table.runKey(b.id, b.collected), items: b.items[b.collected-b.first:]})
		}
	}
	b.collected, b.touched = b.length, false
}
