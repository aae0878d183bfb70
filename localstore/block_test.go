package localstore

import (
	"bytes"
	"testing"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

func TestBlocksSurviveReopening(t *testing.T) {
	onBoth(t, func(t *testing.T, config Config) {
		s := open(t, config)
		var small, large, gone *Block
		owner := &counter{value: 7}
		must(t, commit(s, func() {
			small = fill(s.NewBlock(Queues, owner), 3, 30, true)
			fill(s.NewBlock(Logs, &counter{}), 1, 30, true)
			large = fill(s.NewBlock(Queues, &counter{}), 100, 1024, false)
			gone = fill(s.NewBlock(Queues, &counter{}), 100, 1024, false)
			equal(t, "watermark before the commit", small.Durable(), 0)
		}))
		must(t, commit(s, func() {
			equal(t, "watermark", small.Durable(), 3)
			fill(large, 100, 1024, true)
			must(t, verify(large))
			gone.Delete()
			owner.value = 8
			small.Touch()
			small.Touch()
		}))
		equal(t, "owner", *owner, counter{value: 8, collected: 2, stored: 2})
		must(t, s.Close())

		s = open(t, config)
		blocks, err := restoreAll(s, Queues)
		must(t, err)
		equal(t, "blocks", len(blocks), 2)
		equal(t, "first ID", blocks[0].ID(), small.ID())
		equal(t, "metadata", blocks[0].owner.(*counter).value, 8)
		equal(t, "length", blocks[1].Durable(), 200)
		must(t, commit(s, func() {
			must(t, verify(fill(blocks[1], 1, 50, false)))
			if id := s.NewBlock(Logs, nil).ID(); id <= gone.ID() {
				t.Errorf("ID %d is used again", id)
			}
		}))
	})
}

func runs(t *testing.T, s *Store) (n int) {
	t.Helper()
	must(t, s.db.scan([]byte{runPrefix}, []byte{0xff}, func(_, _ []byte) error { n++; return nil }))
	return n
}

func TestDeleteLeavesNoRuns(t *testing.T) {
	s := open(t, Config{Disk: NewDisk(1)})
	for _, commits := range []int{1, tinyBlock, tinyBlock + 1} {
		var b *Block
		locked(s, func() { b = s.NewBlock(Queues, &counter{}) })
		for range commits {
			must(t, commit(s, func() { fill(b, 1, 30, false) }))
		}
		equal(t, "runs", runs(t, s), commits)
		must(t, commit(s, func() {
			fill(b, 1, 30, false).Delete()
			_, err := b.Item(0)
			wantError(t, err, api.ErrNotFound)
		}))
		equal(t, "runs after deleting", runs(t, s), 0)
	}
}

func TestBlockDeletedInItsFirstCommitWritesNothing(t *testing.T) {
	disk := NewDisk(1)
	s := open(t, Config{Disk: disk})
	owner := &counter{}
	must(t, commit(s, func() {
		fill(s.NewBlock(Queues, owner), 5, 100, true).Delete()
		s.Set(Marks, nil, nil)
	}))
	equal(t, "item on disk", disk.Flip([]byte("<item ")), false)
	equal(t, "owner", *owner, counter{})
}

func TestCacheKeepsItsBudget(t *testing.T) {
	s := open(t, Config{Dir: t.TempDir()})
	var blocks []*Block
	var kept []byte
	held := func() (bytes int) {
		for _, b := range blocks {
			for _, item := range b.items {
				bytes += len(item) + itemOverhead
			}
		}
		return bytes
	}
	for i := range 40 {
		must(t, commit(s, func() {
			blocks = append(blocks, fill(s.NewBlock(Queues, nil), 1024, 1024, i != 39))
			if i == 0 {
				kept, _ = blocks[0].Item(5)
			}
		}))
	}
	locked(s, func() {
		equal(t, "items kept of a hot block", len(blocks[38].items), 1024)
		equal(t, "items kept of a cold block", len(blocks[39].items), 0)
		for _, b := range blocks {
			if held() != s.cache.bytes || held() > cacheBytes {
				t.Fatalf("%d bytes are in memory, and the cache counts %d", held(), s.cache.bytes)
			}
			must(t, verify(b))
		}
	})
	equal(t, "evicted item is intact", bytes.Equal(kept, item(blocks[0].ID(), 5, 1024)), true)
}

func TestLargestItem(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	s := open(t, config)
	must(t, commit(s, func() { fill(s.NewBlock(Queues, nil), 1, wire.MaxRecordSize, false) }))
	must(t, s.Close())
	blocks, err := restoreAll(open(t, config), Queues)
	must(t, err)
	equal(t, "size", blocks[0].Size(), wire.MaxRecordSize)
}

func TestMissingRunFailsTheStore(t *testing.T) {
	for lost := range 3 {
		s := open(t, Config{Disk: NewDisk(1)})
		var b *Block
		locked(s, func() { b = s.NewBlock(Queues, nil) })
		for range 3 {
			must(t, commit(s, func() { fill(b, 2, 30, false) }))
		}
		must(t, commit(s, func() { s.write(write{kind: deleteKey, key: Queues.runKey(b.ID(), 2*lost)}) }))
		locked(s, func() { wantError(t, verify(b), api.ErrDamaged, api.ErrStoreFailed) })
		wantError(t, s.Err(), api.ErrDamaged)
	}
}

func TestItemWithoutItsLengthIsNotStored(t *testing.T) {
	disk := NewDisk(1)
	s := open(t, Config{Disk: disk})
	wantError(t, commit(s, func() { s.NewBlock(Queues, nil).Append([]byte("no record"), false) }), api.ErrStoreFailed)
	equal(t, "item on disk", disk.Flip([]byte("no record")), false)
}
