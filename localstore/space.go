package localstore

import (
	"cmp"
	"fmt"

	"example.com/hubless/api"
)

// Space is the bytes that the store could hold: its quota if it has one, or
// else its size plus the free space, both at Open. It needs no lock.
func (s *Store) Space() int64 { return cmp.Or(s.config.Quota, s.space) }

// Room returns nil if items of that many bytes may be appended. Otherwise its
// error matches [api.ErrQuota], [api.ErrDiskFull], [api.ErrStoreFailed] or
// [api.ErrClosed]. The first two pass when blocks are deleted.
func (s *Store) Room(bytes int) error { return s.room(bytes, int64(bytes)) }

// RoomForBatch is Room for messages that another peer sends together. They may
// pass the quota of a store that is at most half full, or they might never fit.
func (s *Store) RoomForBatch(bytes int) error {
	return s.room(bytes, min(int64(bytes), s.config.Quota/2))
}

func (s *Store) room(bytes int, ofQuota int64) error {
	if err := s.usable(); err != nil {
		return err
	}
	if quota := s.config.Quota; quota > 0 && ofQuota > quota-s.state.Bytes {
		return fmt.Errorf("%w: the store holds %d of its %d bytes, and %d more do not fit: consume messages or raise the quota",
			api.ErrQuota, s.state.Bytes, quota, bytes)
	}
	if s.db == nil {
		return nil
	}
	// Whatever is written takes room twice for a while: in the log and in a table.
	need := s.db.reserve() + 2*int64(bytes+s.open.bytes+s.writing)
	if s.open.sampled && s.open.wanted && need <= s.free {
		return nil
	}
	s.free, s.open.sampled = s.db.fs.free(s.db.dir), true
	if err := s.Err(); err != nil || need <= s.free {
		return err
	}
	s.db.janitor.press()
	return fmt.Errorf("%w: %q has %d bytes free, and needs %d to take %d more and keep working: consume messages or free some space",
		api.ErrDiskFull, s.config.Dir, s.free, need, bytes)
}

// memtableSize fits Pebble's unit of work, and so the reserve, to the disk.
func memtableSize(space int64, simulated bool) int64 {
	most := int64(12 << 20) // a crowded commit must take less than half, or it forces a flush
	if simulated {
		most = 512 << 10 // many run at once, and their capacity may shrink
	}
	return max(256<<10, min(space/32, most))
}

// reserve is the free space that Pebble may need to work off what it has been
// given: logs, flushes, rewriting one file of values, and compacting all keys.
func (d *database) reserve() int64 {
	return 5*d.memtable + d.unflushed.Load() + d.janitor.tableBytes.Load()
}
