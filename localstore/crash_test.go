package localstore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
)

var mishaps = []func(*Disk){(*Disk).crash, (*Disk).powerCut, func(d *Disk) { d.broken = true }}

// strike lets a mishap befall the disk just before its nth change from now.
func strike(d *Disk, n int, mishap func(*Disk)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.broken = false
	d.trap = func() {
		if n--; n == -1 {
			mishap(d)
		}
	}
}

func spare(d *Disk) { strike(d, -1, nil) }

func TestCreationSurvivesAnyMishap(t *testing.T) {
	for kind, mishap := range mishaps {
		for n, created := 0, false; !created; n++ {
			config := Config{Disk: NewDisk(uint64(n))}
			config.Disk.SetSyncDelay(0)
			strike(config.Disk, n, mishap)
			s, err := tryOpen(config)
			if created = err == nil; created {
				_ = s.Close()
			} else {
				wantError(t, err, api.ErrStoreFailed)
			}
			spare(config.Disk)
			if s, err = tryOpen(config); err != nil {
				t.Fatalf("mishap %d before change %d: %v", kind, n, err)
			}
			must(t, set(s, "k", "v"))
			config.Disk.PowerCut()
			s = open(t, config)
			equal(t, "value", get(t, s, "k"), "v")
			must(t, s.Close())
		}
	}
}

// A history makes random changes in numbered steps, and knows what a store
// should hold after each.
type history struct {
	random    *rand.Rand
	lengths   []map[uint64]int // of each block, by step
	confirmed int              // the last step that was reported durable
	lastID    uint64
}

func (h *history) step(s *Store, blocks []*Block) []*Block {
	for range 1 + h.random.IntN(3) {
		if len(blocks) == 0 || h.random.IntN(4) == 0 {
			blocks = append(blocks, s.NewBlock(Queues, &counter{}))
			h.lastID = blocks[len(blocks)-1].ID()
		}
		i := h.random.IntN(len(blocks))
		fill(blocks[len(blocks)-1], 1, 40, false)
		fill(blocks[i], h.random.IntN(12), 40<<h.random.IntN(9), h.random.IntN(2) == 0)
		if h.random.IntN(5) == 0 {
			blocks[i].Delete()
			blocks = slices.Delete(blocks, i, i+1)
		}
	}
	step := len(h.lengths)
	h.lengths = append(h.lengths, lengths(blocks))
	s.Set(Settings, []byte("step"), []byte(strconv.Itoa(step)))
	s.After(func() { h.confirmed = step })
	return blocks
}

func lengths(blocks []*Block) map[uint64]int {
	m := map[uint64]int{}
	for _, b := range blocks {
		m[b.ID()] = b.Len()
	}
	return m
}

// check requires the outcome of some whole step, no older than the confirmed one.
func (h *history) check(t *testing.T, s *Store) []*Block {
	step, _ := strconv.Atoi(get(t, s, "step"))
	blocks, err := restoreAll(s, Queues)
	must(t, err)
	if step < h.confirmed || !maps.Equal(lengths(blocks), h.lengths[step]) {
		t.Fatalf("step %d was confirmed; found step %d with %v, want %v", h.confirmed, step, lengths(blocks), h.lengths[step])
	}
	h.lengths, h.confirmed = h.lengths[:step+1], step
	locked(s, func() {
		if id := s.NewBlock(Queues, nil).ID(); id <= h.lastID {
			t.Fatalf("ID %d follows %d", id, h.lastID)
		}
	})
	return blocks
}

func (h *history) live(t *testing.T, config Config) {
	disk, mishap := config.Disk, mishaps[h.random.IntN(len(mishaps))]
	if h.random.IntN(2) == 0 { // the recovery is struck too
		strike(disk, h.random.IntN(40), mishap)
		if s, err := tryOpen(config); err == nil {
			_ = s.Close()
		}
	}
	spare(disk)
	s := open(t, config)
	blocks := h.check(t, s)
	strike(disk, h.random.IntN(600), mishap)
	for range 60 {
		locked(s, func() { blocks = h.step(s, blocks) })
		pause := 3 * time.Millisecond
		if h.random.IntN(10) == 0 {
			pause = 3 * tidyDelay
		}
		if time.Sleep(time.Duration(h.random.Int64N(int64(pause)))); s.Err() != nil {
			break
		}
	}
	if h.random.IntN(3) == 0 {
		disk.PowerCut()
	}
	if s.Close() == nil {
		equal(t, "confirmed at Close", h.confirmed, len(h.lengths)-1)
	}
}

// HUBLESS_HISTORIES sets the number of seeds.
func TestCrashHistories(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("HUBLESS_HISTORIES"))
	for seed := range uint64(max(seeds, 30)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				config := Config{Disk: NewDisk(seed)}
				h := &history{random: rand.New(rand.NewPCG(seed, 1)), lengths: []map[uint64]int{{}}}
				for range 5 {
					h.live(t, config)
				}
				spare(config.Disk)
				h.check(t, open(t, config))
			})
		})
	}
}

func TestWhereACrashFallsInACommit(t *testing.T) {
	kept := func(after time.Duration, mishap func(*Disk)) (times int) {
		for seed := range uint64(20) {
			synctest.Test(t, func(t *testing.T) {
				config := Config{Disk: NewDisk(seed)}
				config.Disk.SetSyncDelay(30 * time.Millisecond)
				s := open(t, config)
				time.AfterFunc(after, func() { mishap(config.Disk) })
				wantError(t, set(s, "k", "v"), api.ErrStoreFailed)
				s = open(t, config)
				equal(t, "unclean", s.Unclean(), true)
				times += len(get(t, s, "k"))
			})
		}
		return times
	}
	equal(t, "crash before the write", kept(5*time.Millisecond, (*Disk).Crash), 0)
	equal(t, "crash before the sync", kept(15*time.Millisecond, (*Disk).Crash), 20)
	equal(t, "power cut after the sync", kept(25*time.Millisecond, (*Disk).PowerCut), 20)
	if times := kept(15*time.Millisecond, (*Disk).PowerCut); times == 0 || times == 20 {
		t.Errorf("a power cut before the sync spared the write %d times of 20", times)
	}
}

func TestFailureIsFinal(t *testing.T) {
	for name, fail := range map[string]func(*Store, *Disk){
		"broken disk": func(_ *Store, d *Disk) { d.Break() },
		"full log":    func(_ *Store, d *Disk) { d.SetCapacity(d.Used()) },
		"full in a flush": func(s *Store, d *Disk) {
			d.SetCapacity(d.Used() + 10<<10)
			_ = s.db.pebble.Flush()
		},
		"fatal": func(s *Store, _ *Disk) { pebbleLog{s.db}.Fatalf("broken invariant") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				failures := make(chan error, 2)
				config := Config{Disk: NewDisk(1), OnFailure: func(err error) { failures <- err }}
				s := open(t, config)
				must(t, commit(s, func() { fill(s.NewBlock(Queues, nil), 100, 1024, false) }))
				fail(s, config.Disk)
				owner := &counter{}
				wantError(t, commit(s, func() {
					fill(s.NewBlock(Queues, owner), 100, 1024, false)
					s.After(func() { t.Error("a callback ran") })
				}), api.ErrStoreFailed)
				config.Disk.Mend()
				config.Disk.SetCapacity(1 << 30)
				wantError(t, set(s, "k", "v"), api.ErrStoreFailed)
				wantError(t, room(s, 1), api.ErrStoreFailed)
				wantError(t, s.Close(), api.ErrStoreFailed)
				synctest.Wait()
				equal(t, "calls of OnFailure", len(failures), 1)
				equal(t, "calls of Stored", owner.stored, 0)
				blocks, err := restoreAll(open(t, config), Queues)
				must(t, err)
				equal(t, "blocks", len(blocks), 1)
			})
		})
	}
}

func TestPanicInPebbleFailsTheStore(t *testing.T) {
	config := Config{Disk: NewDisk(1)}
	s := open(t, config)
	must(t, s.db.pebble.Close()) // it panics at any use now
	wantError(t, set(s, "k", "v"), api.ErrStoreFailed)
	wantError(t, s.Close(), api.ErrStoreFailed)
	must(t, set(open(t, config), "k", "v"))
}

func TestCloneIsIndependent(t *testing.T) {
	disk := NewDisk(1)
	s := open(t, Config{Disk: disk})
	must(t, set(s, "k", "old"))
	copied := disk.Clone()
	must(t, set(s, "k", "new"))
	copied.PowerCut()
	twin := open(t, Config{Disk: copied})
	equal(t, "ID", twin.ID(), s.ID())
	equal(t, "value in the copy", get(t, twin, "k"), "old")
	equal(t, "value", get(t, s, "k"), "new")
}
