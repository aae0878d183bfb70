package localstore

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tidyDelay is how long after a commit the janitor makes its round.
	tidyDelay = time.Second
	// minGarbage is the least that is worth a compaction, while there is room.
	minGarbage = 64 << 10
	// nearBlocks is how far apart the IDs may be that one compaction covers.
	nearBlocks = 256
	// logFiles is the most logs that Pebble keeps: one in use and three for reuse.
	logFiles = 4
)

// garbage is a deleted block that still takes up space.
type garbage struct {
	table Table
	id    uint64
	size  int
}

// weight counts the keys too, so that empty blocks add up.
func weight(blocks []garbage) (bytes int) {
	for _, g := range blocks {
		bytes += g.size + 64
	}
	return bytes
}

// A janitor gives space back, which Pebble alone does only as more is written.
// It sleeps while the store is idle.
type janitor struct {
	d          *database
	wake       signal
	cancel     context.CancelFunc
	done       chan struct{}
	tableBytes atomic.Int64 // in Pebble's files of keys, at the last round
	pressed    atomic.Bool  // the disk is nearly full
	logged     int64        // bytes written since the logs were last shed

	mu       sync.Mutex
	garbage  []garbage
	weight   int
	sweeping bool  // a sweep is under way, or one from the last run is owed
	written  int64 // since the last round
}

func (j *janitor) start(d *database, littered bool) {
	ctx, cancel := context.WithCancel(context.Background())
	j.d, j.wake, j.cancel, j.done, j.sweeping = d, newSignal(), cancel, make(chan struct{}), littered
	j.wake.raise()
	go func() {
		defer close(j.done)
		for everything := littered; ; everything = false {
			select {
			case <-j.wake:
			case <-ctx.Done():
				return
			}
			select {
			case <-time.After(tidyDelay):
			case <-ctx.Done():
				return
			}
			_ = d.call(func() error {
				if err := j.round(ctx, everything); ctx.Err() == nil {
					return err
				}
				return nil
			})
		}
	}()
}

func (j *janitor) stop() {
	if j.cancel == nil {
		return
	}
	if j.d.panicked.Load() {
		j.cancel() // waiting could hang
		return
	}
	// Pebble panics if it is given a turn for a compaction that was cancelled.
	j.d.compactions.Unregister()
	j.cancel()
	<-j.done
}

// press asks for all the space that can be had.
func (j *janitor) press() {
	j.pressed.Store(true)
	j.wake.raise()
}

// littered reports whether a sweep is owed, once those blocks are deleted too.
func (j *janitor) littered(deleted []garbage) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sweeping || j.weight+weight(deleted) >= minGarbage
}

func (j *janitor) committed(bytes int64, deleted []garbage) {
	j.mu.Lock()
	j.written += bytes
	j.garbage = append(j.garbage, deleted...)
	j.weight += weight(deleted)
	j.mu.Unlock()
	j.wake.raise()
}

func (j *janitor) round(ctx context.Context, everything bool) error {
	d, pressed := j.d, j.pressed.Swap(false)
	var blocks []garbage
	j.mu.Lock()
	written := j.written
	j.written = 0
	if pressed || j.weight >= minGarbage {
		blocks, j.garbage, j.weight, j.sweeping = j.garbage, nil, 0, true
	}
	j.mu.Unlock()

	_ = d.commits.Sync() // the guard keeps the error
	if err := j.sweep(ctx, blocks, everything); err != nil {
		return err
	}
	j.mu.Lock()
	j.sweeping = false
	j.mu.Unlock()
	j.tableBytes.Store(d.pebble.Metrics().Total().TablesSize)

	quiet := d.memtable / 16
	if j.logged += written; j.logged < max(quiet, minGarbage) {
		return nil
	}
	if written >= quiet && !pressed {
		j.wake.raise() // to notice when it falls quiet
		return nil
	}
	j.logged = 0
	return j.shedLogs()
}

// sweep compacts the keys of deleted blocks, which frees their values.
func (j *janitor) sweep(ctx context.Context, blocks []garbage, everything bool) error {
	db := j.d.pebble
	if everything {
		return db.Compact(ctx, []byte{runPrefix}, []byte{0xff}, false)
	}
	slices.SortFunc(blocks, func(a, b garbage) int {
		return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.id, b.id))
	})
	for len(blocks) > 0 {
		first, n := blocks[0], 1
		for n < len(blocks) && blocks[n].table == first.table && blocks[n].id-blocks[n-1].id <= nearBlocks {
			n++
		}
		if err := db.Compact(ctx, first.table.runKey(first.id, 0), first.table.runKey(blocks[n-1].id+1, 0), false); err != nil {
			return err
		}
		blocks = blocks[n:]
	}
	return nil
}

// shedLogs replaces each log that Pebble keeps for reuse with an empty one.
func (j *janitor) shedLogs() error {
	j.d.fs.shedding.Store(true)
	defer j.d.fs.shedding.Store(false)
	for range logFiles {
		if err := j.d.pebble.Flush(); err != nil {
			return err
		}
	}
	return nil
}
