package localstore

import (
	"fmt"
	"runtime"
	"time"

	"example.com/hubless/api"
)

const (
	// linger is how long work that nobody waits for is held back after a commit
	// that somebody waited for. That caller is likely to return at once, and
	// would otherwise find the disk busy.
	linger = 2 * time.Millisecond
	// maxYields bounds the wait for a group to gather.
	maxYields = 8
)

// run is the committer. It ends when the store is closed or fails.
func (s *Store) run() {
	defer close(s.done)
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for callers, last := 0, false; !last && s.await(timer, callers > 0); {
		s.gather(callers)
		callers, last = s.commit()
	}
	s.Lock()
	s.stop(s.Err())
	s.cache.shrink(0)
	s.Unlock()
	if s.db != nil {
		s.db.close()
	}
	if err := s.Err(); err != nil && s.config.OnFailure != nil {
		go s.config.OnFailure(err)
	}
}

// await returns when the open commit is due, or false if the store has failed.
func (s *Store) await(timer *time.Timer, lingering bool) bool {
	if lingering {
		timer.Reset(linger)
		select {
		case <-s.urgent:
			return s.Err() == nil
		case <-timer.C:
		case <-s.fault.ctx.Done():
		}
	}
	select {
	case <-s.wake:
	case <-s.fault.ctx.Done():
	}
	return s.Err() == nil
}

// gather lets the callers whom the last commit released join the next. Without
// it they split into two groups that take turns, at half the rate.
func (s *Store) gather(callers int) {
	if callers < 2 || s.db == nil {
		return
	}
	for range maxYields {
		s.Lock()
		enough := s.open.urged >= callers || s.open.bytes > crowdedBytes
		s.Unlock()
		if enough {
			return
		}
		runtime.Gosched()
	}
}

// commit makes the open commit durable. It returns how many urgent callers are
// about, if this commit had any, and whether it was the last.
func (s *Store) commit() (callers int, last bool) {
	s.Lock()
	c, last := s.collect(), s.closing
	if last {
		s.stop(fmt.Errorf("the store is %w", api.ErrClosed))
	}
	state := s.state
	s.Unlock()

	if s.db != nil && (c.dirty || last) {
		s.db.commit(c.writes, c.garbage, s.stamp(state))
	}

	s.Lock()
	err := s.Err()
	if s.writing = 0; err == nil {
		s.publish(c, state)
	}
	if c.urged > 0 {
		callers = c.urged + s.open.urged
	}
	s.Unlock()
	c.finish(err)
	return callers, last
}

// collect closes the open commit and opens the next.
func (s *Store) collect() *Commit {
	c := s.open
	for i := 0; i < len(c.touched); i++ { // an owner may touch more
		c.touched[i].collect()
	}
	if c.dirty || s.closing {
		s.state.Commits++
		s.state.Running = !s.closing
	}
	if c.dirty {
		s.state.Settled = s.state.Commits
	}
	s.open, s.writing = newCommit(), c.bytes
	s.wake.lower()
	s.urgent.lower()
	return c
}

func (s *Store) stamp(st state) state {
	st.Clock, st.Wall = s.Now(), s.config.WallClock().UnixNano()
	return st
}

// publish raises every watermark before any callback can look at one.
func (s *Store) publish(c *Commit, st state) {
	if s.db != nil {
		s.db.journal.settled = st.Settled
	}
	for _, b := range c.touched {
		b.durable = b.collected
		b.release()
	}
	for _, b := range c.touched {
		if b.storing {
			b.storing = false
			b.owner.Stored()
		}
	}
	for _, f := range c.after {
		f()
	}
}

// stop fails the open commit, which then stays open for all later callers.
func (s *Store) stop(cause error) {
	if s.stopped == nil {
		s.stopped = cause
		s.open.finish(cause)
	}
}
