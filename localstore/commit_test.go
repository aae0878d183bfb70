package localstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
)

func TestTables(t *testing.T) {
	onBoth(t, func(t *testing.T, config Config) {
		s := open(t, config)
		locked(s, func() { // Close commits these
			for _, key := range []string{"b", "\xff", "", "a"} {
				s.Set(Routes, []byte(key), []byte("at "+key))
			}
			s.Set(Catalog, []byte("\xff"), nil)
			s.Set(Marks, nil, nil)
			s.Delete(Routes, []byte("a"))
		})
		must(t, s.Close())
		s = open(t, config)
		locked(s, func() {
			seen := ""
			must(t, s.Scan(Routes, func(key, value []byte) error {
				seen += fmt.Sprintf("%s=%s;", key, value)
				return nil
			}))
			equal(t, "scan", seen, "=at ;b=at b;\xff=at \xff;")
			enough := errors.New("enough")
			wantError(t, s.Scan(Routes, func(_, _ []byte) error { return enough }), enough)
			for key, want := range map[string]bool{"": true, "b": false} {
				_, found, err := s.Get(Marks, []byte(key))
				must(t, err)
				equal(t, "found", found, want)
			}
		})
	})
}

func TestWritesAreCommittedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Disk: NewDisk(1)}
		s := open(t, config)
		var order []int
		locked(s, func() {
			s.Set(Settings, []byte("k"), []byte("v"))
			for i := range 3 {
				s.After(func() {
					if order = append(order, i); s.TryLock() {
						t.Error("a callback ran without the lock")
					}
				})
			}
		})
		time.Sleep(time.Millisecond - 1)
		locked(s, func() { equal(t, "callbacks before the sync", len(order), 0) })
		time.Sleep(time.Microsecond)
		locked(s, func() { equal(t, "callbacks", fmt.Sprint(order), "[0 1 2]") })
		config.Disk.PowerCut()
		equal(t, "value", get(t, open(t, config), "k"), "v")
	})
}

func TestEmptyCommitWaitsForEarlierWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Config{Disk: NewDisk(1)})
		start := time.Now()
		locked(s, func() { s.Set(Marks, nil, nil) })
		synctest.Wait()
		must(t, commit(s, func() {}))
		equal(t, "time", time.Since(start), time.Millisecond)
	})
}

func TestSoonRidesAlong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Config{Disk: NewDisk(1)})
		soon := func() (c *Commit) {
			locked(s, func() { s.Set(Marks, nil, nil); c = s.Commit(Soon) })
			return c
		}
		took := func(f func() error) time.Duration {
			start := time.Now()
			must(t, f())
			return time.Since(start)
		}
		waitSoon := func() error { return soon().Wait(t.Context()) }
		equal(t, "Soon on an idle store", took(waitSoon), time.Millisecond)
		equal(t, "Soon after Soon", took(waitSoon), time.Millisecond)
		must(t, set(s, "k", "v"))
		for range 5 {
			soon()
			time.Sleep(100 * time.Microsecond)
			equal(t, "Now after Soon", took(func() error { return set(s, "k", "v") }), time.Millisecond)
		}
		equal(t, "Soon after Now", took(waitSoon), linger+time.Millisecond)
	})
}

func TestWaitersShareCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Config{Disk: NewDisk(1)})
		start := time.Now()
		var group sync.WaitGroup
		for range 64 {
			group.Go(func() {
				for range 20 {
					if err := set(s, "k", "v"); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		if commits := time.Since(start) / time.Millisecond; commits > 41 {
			t.Errorf("20 rounds took %d commits", commits)
		}
	})
}

func TestCrowded(t *testing.T) {
	s := open(t, Config{})
	var c *Commit
	locked(s, func() {
		b := fill(s.NewBlock(Queues, nil), 4, 1<<20, false)
		equal(t, "crowded at the limit", s.Crowded(), nil)
		fill(b, 1, 30, false)
		c = s.Crowded()
	})
	must(t, c.Wait(t.Context()))
	locked(s, func() { equal(t, "crowded afterwards", s.Crowded(), nil) })
}

func TestWaitHeedsItsContext(t *testing.T) {
	s := open(t, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var c *Commit
	locked(s, func() {
		c = s.Commit(Now)
		wantError(t, c.Wait(ctx), context.Canceled)
	})
	<-c.Done()
	must(t, c.Wait(ctx))
}

func TestClosedStore(t *testing.T) {
	config := Config{Disk: NewDisk(1)}
	s := open(t, config)
	must(t, s.Close())
	must(t, s.Close())
	wantError(t, commit(s, func() {
		s.Set(Settings, []byte("k"), []byte("v"))
		s.After(func() { t.Error("a callback ran") })
		equal(t, "length", fill(s.NewBlock(Queues, nil), 1, 30, true).Len(), 0)
		_, _, err := s.Get(Settings, nil)
		wantError(t, err, api.ErrClosed)
		wantError(t, s.Room(1), api.ErrClosed)
		wantError(t, s.Note(nil), api.ErrClosed)
	}), api.ErrClosed)
	equal(t, "value", get(t, open(t, config), "k"), "")
}

func TestVolatileStore(t *testing.T) {
	s := open(t, Config{})
	equal(t, "persistent", s.Persistent(), false)
	equal(t, "space", s.Space(), 256<<20)
	owner := &counter{}
	var b *Block
	must(t, commit(s, func() {
		s.Set(Settings, []byte("k"), []byte("v"))
		must(t, s.Note([]byte("note")))
		b = fill(s.NewBlock(Queues, owner), 30, 1<<20, false)
	}))
	equal(t, "value", get(t, s, "k"), "")
	locked(s, func() {
		equal(t, "owner", *owner, counter{collected: 1, stored: 1})
		equal(t, "watermark", b.Durable(), 30)
		must(t, verify(b))
		wantError(t, s.Room(227<<20), api.ErrQuota)
		b.Delete()
		must(t, s.Room(256<<20))
	})
}

func TestClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var step time.Duration
		config := Config{Disk: NewDisk(1), WallClock: func() time.Time { return time.Now().Add(step) }}
		config.Disk.SetSyncDelay(0)
		s := open(t, config)
		start := s.Now()
		equal(t, "first reading", start, time.Duration(time.Now().UnixNano()))
		step = time.Hour
		time.Sleep(time.Second)
		equal(t, "after a step", s.Now()-start, time.Second)
		must(t, set(s, "k", "v"))

		config.Disk.PowerCut()
		time.Sleep(time.Minute)
		s = open(t, config)
		equal(t, "after a minute without power", s.Now()-start, 61*time.Second)
		time.Sleep(time.Second)
		must(t, s.Close())

		step = -time.Hour
		equal(t, "after a step back while closed", open(t, config).Now()-start, 62*time.Second)
	})
}
