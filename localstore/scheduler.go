package localstore

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// A scheduler runs one compaction at a time, and none after a failure. Pebble's
// own would retry for ever, and wakes ten times a second.
//
// There is one turn. Opening holds it first, and whoever holds it calls Done.
type scheduler struct {
	fault *fault
	db    pebble.DBForCompaction
	calls sync.WaitGroup // of db

	mu      sync.Mutex
	taken   bool
	refused bool // a compaction may be waiting for the turn
	closed  bool
}

func newScheduler(f *fault) *scheduler { return &scheduler{fault: f, taken: true} }

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) Unregister() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.calls.Wait()
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken || s.closed || s.fault.err() != nil {
		s.refused = true
		return false, nil
	}
	s.taken = true
	return true, s
}

// Done offers the turn to Pebble, and frees it if Pebble has no use for it.
func (s *scheduler) Done() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.refused = true; s.refused && !s.closed && s.fault.err() == nil; {
		s.refused = false
		s.calls.Add(1)
		s.mu.Unlock()
		accepted := s.db.Schedule(s)
		s.calls.Done()
		s.mu.Lock()
		if accepted {
			return
		}
	}
	s.taken = false
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
