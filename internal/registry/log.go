package registry

import (
	"cmp"
	"slices"

	"example.com/hubless/internal/wire"
)

// A log holds this peer's own records, as changes in version order.
//
// Invariant: changes holds every live record, and the tombstone of every record
// deleted after version floor. So a reader at floor or later can be brought up
// to date with a suffix, and an older one starts afresh.
type log struct {
	version, floor uint64
	changes        []wire.Record
	live           map[uint64]bool
}

// Version 1 is the empty set, so that having it differs from knowing nothing.
func newLog() log { return log{version: 1, live: map[uint64]bool{}} }

func (l *log) add(record wire.Record) (id uint64) {
	l.version++
	record.ID, record.Version = l.version, l.version
	l.changes, l.live[record.ID] = append(l.changes, record), true
	return record.ID
}

func (l *log) remove(id uint64) {
	l.version++
	l.changes = append(l.changes, wire.Record{ID: id, Version: l.version, Deleted: true})
	delete(l.live, id)
	if len(l.changes) > 3*len(l.live)+1024 {
		l.changes, l.floor = l.liveRecords(), l.version
	}
}

func (l *log) liveRecords() []wire.Record {
	return slices.DeleteFunc(slices.Clone(l.changes), func(r wire.Record) bool { return !l.live[r.ID] })
}

// since returns the update for a reader that has some version.
func (l *log) since(version uint64) wire.Update {
	if version == 0 || version < l.floor {
		return wire.Update{Version: l.version, Records: l.liveRecords()}
	}
	from, _ := slices.BinarySearchFunc(l.changes, version+1, func(r wire.Record, v uint64) int { return cmp.Compare(r.Version, v) })
	return wire.Update{Since: version, Version: l.version, Records: l.changes[from:]}
}

// A replica is a copy of another peer's records.
type replica struct {
	version uint64
	records map[uint64]wire.Record
}

// merge applies an update, and returns the records that came and went. Updates
// may arrive twice or out of order; one that leaves a hole is ignored.
func (r *replica) merge(update *wire.Update) (added, removed []wire.Record) {
	if update.Since > r.version || update.Version <= r.version {
		return nil, nil
	}
	if r.records == nil {
		r.records = map[uint64]wire.Record{}
	}
	lives := make(map[uint64]bool, len(update.Records))
	for _, record := range update.Records {
		lives[record.ID] = !record.Deleted
	}
	drop := func(id uint64) {
		if record, ok := r.records[id]; ok && !lives[id] {
			delete(r.records, id)
			removed = append(removed, record)
		}
	}
	if update.Since == 0 {
		for id := range r.records {
			drop(id)
		}
	}
	for _, record := range update.Records {
		if _, known := r.records[record.ID]; !known && lives[record.ID] {
			r.records[record.ID] = record
			added = append(added, record)
		}
		drop(record.ID)
	}
	r.version = update.Version
	return added, removed
}
