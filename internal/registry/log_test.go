package registry

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/hubless/internal/wire"
)

// A logModel is a log beside the plain history of when each record came and went.
type logModel struct {
	log
	ids  []uint64 // of the live records
	born map[uint64]wire.Record
	died map[uint64]uint64
}

func (m *logModel) change(random *rand.Rand) {
	if random.IntN(24) >= len(m.ids) {
		ticket := random.Uint64()
		id := m.add(wire.Record{Ticket: ticket})
		m.ids, m.born[id] = append(m.ids, id), wire.Record{ID: id, Version: m.version, Ticket: ticket}
		return
	}
	i := random.IntN(len(m.ids))
	m.remove(m.ids[i])
	m.died[m.ids[i]] = m.version
	m.ids = slices.Delete(m.ids, i, i+1)
}

func (m *logModel) at(version uint64) map[uint64]wire.Record {
	records := map[uint64]wire.Record{}
	for id, record := range m.born {
		if died := m.died[id]; record.Version <= version && (died == 0 || died > version) {
			records[id] = record
		}
	}
	return records
}

// A replicaModel is a replica beside what its merges have announced.
type replicaModel struct {
	replica
	announced map[uint64]wire.Record
}

func (r *replicaModel) mergeChecked(t *testing.T, source *logModel, update *wire.Update) {
	t.Helper()
	want := r.version
	if update.Since <= r.version {
		want = max(want, update.Version)
	}
	added, removed := r.merge(update)
	for _, record := range removed {
		if r.announced[record.ID] != record {
			t.Fatalf("removed %+v, which it never added", record)
		}
		delete(r.announced, record.ID)
	}
	for _, record := range added {
		if _, twice := r.announced[record.ID]; twice || slices.Contains(removed, record) {
			t.Fatalf("added %+v again", record)
		}
		r.announced[record.ID] = record
	}
	if records := source.at(want); r.version != want || !maps.Equal(r.records, records) || !maps.Equal(r.announced, records) {
		t.Fatalf("at version %d it holds %v and announced %v; want version %d and %v", r.version, r.records, r.announced, want, records)
	}
}

func TestReplicaFollowsLogThroughStaleAndRepeatedUpdates(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		source := &logModel{log: newLog(), born: map[uint64]wire.Record{}, died: map[uint64]uint64{}}
		reader := &replicaModel{announced: map[uint64]wire.Record{}}
		var sent []wire.Update
		for range 300 {
			for range random.IntN(25) {
				source.change(random)
			}
			// The writer may believe the reader to be anywhere.
			believed := []uint64{reader.version, reader.version, source.floor, 0, random.Uint64N(source.version + 1)}
			sent = append(sent, source.since(believed[random.IntN(len(believed))]))
			for range random.IntN(3) {
				reader.mergeChecked(t, source, &sent[max(0, len(sent)-1-random.IntN(6))])
			}
		}
		last := source.since(reader.version)
		if reader.mergeChecked(t, source, &last); reader.version != source.version {
			t.Errorf("seed %d: one update reached version %d of %d", seed, reader.version, source.version)
		}
		if source.floor == 0 || len(source.changes) > 1200 {
			t.Errorf("seed %d: %d changes kept for %d records", seed, len(source.changes), len(source.ids))
		}
	}
}

func TestReaderBehindCompactionStartsAfresh(t *testing.T) {
	source, reader := newLog(), replica{}
	kept, deleted := source.add(wire.Record{Topic: "kept"}), source.add(wire.Record{Topic: "deleted"})
	first := source.since(0)
	reader.merge(&first)
	source.remove(deleted)
	for range 1000 {
		source.remove(source.add(wire.Record{}))
	}
	update := source.since(reader.version)
	added, removed := reader.merge(&update)
	if update.Since != 0 || len(added) != 0 || len(removed) != 1 || removed[0].ID != deleted || reader.records[kept].Topic != "kept" {
		t.Errorf("since %d: added %v and removed %v, leaving %v", update.Since, added, removed, reader.records)
	}
}

func TestCurrentReaderGetsOnlyTheChanges(t *testing.T) {
	source := newLog()
	if update := source.since(0); update.Version == 0 {
		t.Error("an empty log cannot be told from an unknown one")
	}
	source.add(wire.Record{Topic: "old"})
	have := source.version
	source.add(wire.Record{Topic: "new"})
	if update := source.since(have); update.Since != have || len(update.Records) != 1 || update.Records[0].Topic != "new" {
		t.Errorf("got %+v", update)
	}
}
