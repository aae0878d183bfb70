package localstore

import "context"

// crowdedBytes bounds a commit, for callers that heed [Store.Crowded].
const crowdedBytes = 4 << 20

// Urgency says how soon a commit should start.
type Urgency int

const (
	// Soon may wait 2 ms to share an fsync with work that somebody waits for.
	Soon Urgency = iota
	// Now starts as soon as the committer is free.
	Now
)

// A Commit is a group of writes that become durable together or not at all.
// Its methods need no lock.
type Commit struct {
	done chan struct{}
	err  error // set before done is closed

	contents // under the store's lock while open, and then the committer's
}

type contents struct {
	writes  []write
	touched []*Block
	after   []func()
	garbage []garbage
	bytes   int
	dirty   bool // it has something for the disk
	wanted  bool // the committer has been woken
	urged   int  // calls of Commit(Now)
	sampled bool // Room has looked at the disk
}

// A write is one change to the database.
type write struct {
	kind       writeKind
	key, value []byte
	items      [][]byte
}

type writeKind int

const (
	setKey      writeKind = iota
	setRun                // the value is items, joined
	deleteKey             // it has no value
	deleteRange           // the value is the key after the range
)

func newCommit() *Commit { return &Commit{done: make(chan struct{})} }

// finish drops the contents, since callers may keep a commit for long.
func (c *Commit) finish(err error) {
	c.contents, c.err = contents{}, err
	close(c.done)
}

// Done is closed once the commit is durable and its callbacks have run, or it has failed.
func (c *Commit) Done() <-chan struct{} { return c.done }

// Err is why the commit failed. It is nil until Done is closed.
func (c *Commit) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Wait returns nil once the commit is durable. The caller must not hold the
// store's lock. The commit goes on if ctx ends first.
func (c *Commit) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	default:
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Commit returns the open commit, which is durable when all written so far is.
func (s *Store) Commit(u Urgency) *Commit {
	if s.want() && u == Now {
		if s.open.urged++; s.open.urged == 1 {
			s.urgent.raise()
		}
	}
	return s.open
}

// After runs f under the lock once the open commit is durable, in the order of
// the calls. It never runs if the commit fails.
func (s *Store) After(f func()) {
	if s.want() {
		s.open.after = append(s.open.after, f)
	}
}

// Crowded returns the open commit if it is full, or else nil. Callers unlock
// and wait for it before adding more.
func (s *Store) Crowded() *Commit {
	if s.open.bytes <= crowdedBytes {
		return nil
	}
	return s.Commit(Now)
}

// want makes sure that the committer takes the open commit. It reports false
// if the store has stopped.
func (s *Store) want() bool {
	if s.stopped != nil {
		return false
	}
	if !s.open.wanted {
		s.open.wanted = true
		s.wake.raise()
	}
	return true
}

func (s *Store) write(w write) {
	if s.want() && s.db != nil {
		s.open.writes = append(s.open.writes, w)
		s.open.bytes += len(w.key) + len(w.value)
		s.open.dirty = true
	}
}
