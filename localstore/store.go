package localstore

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"example.com/hubless/api"
)

// volatileQuota is the default for a store that lives in memory.
const volatileQuota = 256 << 20

// Config says where a store lives and how large it may grow.
type Config struct {
	// Dir is made if it is missing. Without one the store is volatile: blocks
	// live in memory, and other writes are discarded.
	Dir string
	// Disk, if set, holds Dir in place of the machine's file system.
	Disk *Disk
	// Quota limits the bytes in all blocks. The default is no limit but the
	// disk's, or 256 MiB for a volatile store.
	Quota int64
	// WallClock tells how long the store was closed. The default is [time.Now].
	WallClock func() time.Time
	// Log defaults to [slog.Default].
	Log *slog.Logger
	// OnFailure is called once, on its own goroutine, if the open store fails.
	OnFailure func(error)
}

// A Store holds tables and blocks. See the package's documentation for its lock.
type Store struct {
	sync.Mutex

	// These never change after Open.
	config  Config
	fault   *fault
	db      *database // nil in a volatile store
	id      [12]byte
	unclean bool
	notes   [][]byte
	space   int64
	opened  time.Time     // for its monotonic reading
	clock   time.Duration // the store's clock at that moment

	wake   signal // the open commit has work
	urgent signal // somebody is waiting for it
	done   chan struct{}

	// The lock guards these.
	state   state
	open    *Commit
	writing int   // bytes in the commit on its way to the disk
	free    int64 // on the disk, when Room last looked
	cache   cache
	closing bool
	stopped error // why writes are ignored
}

// Open opens or creates a store. It leaves a directory as it is if it refuses
// it with [api.ErrLocked], [api.ErrDamaged], [api.ErrNewerFormat] or
// [api.ErrInvalidConfig].
func Open(config Config) (*Store, error) {
	if config.Quota < 0 {
		return nil, fmt.Errorf("%w: the quota of %d bytes is negative: use 0 for the default", api.ErrInvalidConfig, config.Quota)
	}
	if config.WallClock == nil {
		config.WallClock = time.Now
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	s := &Store{
		config: config,
		fault:  newFault(config.Dir),
		wake:   newSignal(),
		urgent: newSignal(),
		done:   make(chan struct{}),
		open:   newCommit(),
		state:  state{NextBlock: 1},
	}
	rand.Read(s.state.ID[:])
	if config.Dir == "" {
		s.config.Quota = cmp.Or(config.Quota, volatileQuota)
		s.startClock()
	} else if err := s.openDirectory(); err != nil {
		return nil, err
	}
	s.id = s.state.ID
	go s.run()
	return s, nil
}

// startClock resumes from the stored reading. A new state has stored zero at
// the start of 1970, so its clock starts as the wall clock.
func (s *Store) startClock() {
	s.opened = time.Now()
	s.clock = s.state.Clock + max(0, s.config.WallClock().Sub(time.Unix(0, s.state.Wall)))
}

// Now reads the store's clock, which ignores steps of the wall clock while the
// store is open, and counts the time for which it was closed. It needs no lock.
func (s *Store) Now() time.Duration { return s.clock + time.Since(s.opened) }

// ID is drawn at random when the store is created. It needs no lock.
func (s *Store) ID() [12]byte { return s.id }

// Persistent reports whether the store has a directory. It needs no lock.
func (s *Store) Persistent() bool { return s.db != nil }

// Unclean reports whether the last run ended without Close. It needs no lock.
func (s *Store) Unclean() bool { return s.unclean }

// Err is nil unless the store has failed. It then matches [api.ErrStoreFailed],
// and [api.ErrDamaged] too if that is the cause. It needs no lock.
func (s *Store) Err() error { return s.fault.err() }

// usable is nil until the store fails or is closed.
func (s *Store) usable() error { return cmp.Or(s.Err(), s.stopped) }

// Close commits what is open, releases the directory and returns [Store.Err].
// Later writes are ignored, and later commits fail with [api.ErrClosed].
// The caller must not hold the lock.
func (s *Store) Close() error {
	s.Lock()
	s.closing = true
	s.Commit(Now)
	s.Unlock()
	<-s.done
	return s.Err()
}

// A signal wakes one goroutine, however often it is raised meanwhile.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) lower() {
	select {
	case <-s:
	default:
	}
}
