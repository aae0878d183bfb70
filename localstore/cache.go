package localstore

import (
	"container/list"
	"encoding/binary"
	"fmt"
	"slices"

	"example.com/hubless/internal/wire"
)

const (
	cacheBytes = 24 << 20
	// itemOverhead is the slice that points at an item, with room to grow.
	itemOverhead = 32
	// chunkBytes is the most that is allocated at a time for small items.
	chunkBytes = 32 << 10
)

// A cache chooses the blocks that keep durable items in memory.
//
// Invariant: bytes is the sum of held over the blocks in recent, and is within
// cacheBytes unless there is only one.
type cache struct {
	recent list.List // of *Block, most recently used first
	bytes  int
}

func (c *cache) use(b *Block) {
	if b.cached == nil {
		b.cached = c.recent.PushFront(b)
		c.bytes += b.held
	} else {
		c.recent.MoveToFront(b.cached)
	}
	c.shrink(cacheBytes)
}

// shrink spares the most recent block, which is being read.
func (c *cache) shrink(budget int) {
	for c.bytes > budget && c.recent.Len() > 1 {
		oldest := c.recent.Back().Value.(*Block)
		c.remove(oldest)
		oldest.release()
	}
}

func (c *cache) remove(b *Block) {
	if b.cached != nil {
		c.recent.Remove(b.cached)
		c.bytes -= b.held
		b.cached = nil
	}
}

// hold counts an item that has come into memory.
func (b *Block) hold(item []byte) {
	b.held += len(item) + itemOverhead
	if b.cached != nil {
		b.store.cache.bytes += len(item) + itemOverhead
	}
}

// keep copies an item to the end of items. Chunks grow with what the block
// holds, so small blocks waste little.
func (b *Block) keep(item []byte) {
	var kept []byte
	if len(item) > chunkBytes/8 {
		kept = slices.Clone(item)
	} else {
		if len(item) > len(b.spare) {
			b.spare = slices.Grow([]byte(nil), max(len(item), min(b.held, chunkBytes)))
			b.spare = b.spare[:cap(b.spare)]
		}
		kept, b.spare = b.spare[:len(item)], b.spare[len(item):]
		copy(kept, item)
	}
	b.items = append(b.items, slices.Clip(kept))
	b.hold(item)
}

// release drops the durable items from memory, unless they are wanted there.
func (b *Block) release() {
	if b.cached != nil || b.deleted || b.store.db == nil || b.first == b.durable {
		return
	}
	// The committer may be reading the old slice, so it is left as it is.
	b.items = append([][]byte(nil), b.items[b.durable-b.first:]...)
	b.first, b.spare, b.held = b.durable, nil, 0
	for _, item := range b.items {
		b.hold(item)
	}
}

// load reads the items that are not in memory.
func (b *Block) load() error {
	s := b.store
	if err := s.usable(); err != nil {
		return err
	}
	items := make([][]byte, 0, b.length)
	missing := func() error {
		return s.fault.check(damaged(s.config.Dir, fmt.Errorf("item %d of block %d is missing", len(items), b.id)))
	}
	err := s.db.scan(b.table.runKey(b.id, 0), b.table.runKey(b.id, b.first), func(key, run []byte) error {
		if int(binary.BigEndian.Uint32(key[len(key)-4:])) != len(items) {
			return missing()
		}
		for len(run) > 0 {
			if len(run) < wire.RecordHeaderSize || wire.RecordSize(run) > len(run) {
				return missing()
			}
			size := wire.RecordSize(run)
			items, run = append(items, run[:size:size]), run[size:]
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(items) != b.first {
		return missing()
	}
	for _, item := range items {
		b.hold(item)
	}
	b.items, b.first = append(items, b.items...), 0
	s.cache.use(b)
	return nil
}
