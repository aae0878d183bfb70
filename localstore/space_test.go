package localstore

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
)

func TestQuota(t *testing.T) {
	config := Config{Disk: NewDisk(1), Quota: 1000}
	s := open(t, config)
	equal(t, "space", s.Space(), 1000)
	must(t, commit(s, func() { fill(s.NewBlock(Logs, nil), 9, 100, false) }))
	must(t, s.Close())
	s = open(t, config)
	must(t, room(s, 100))
	wantError(t, room(s, 101), api.ErrQuota)
	blocks, err := restore(s, Logs)
	must(t, err)
	locked(s, blocks[0].Delete)
	must(t, room(s, 1000))
}

// fillDisk appends to two series of blocks by turns, until Room has refused
// both before and after a pause.
func fillDisk(t *testing.T, s *Store, perCommit, size int) (blocks []*Block, bytes int64) {
	t.Helper()
	for n, paused := 0, false; ; n++ {
		var refusal error
		must(t, commit(s, func() {
			if n%2 == 0 && (n == 0 || blocks[len(blocks)-1].Size() > 256<<10) {
				blocks = append(blocks, s.NewBlock(Queues, nil), s.NewBlock(Queues, nil))
			}
			for range perCommit {
				if refusal = s.Room(size); refusal == nil {
					fill(blocks[len(blocks)-1-n%2], 1, size, false)
					bytes, paused = bytes+int64(size), false
				}
			}
		}))
		if refusal != nil {
			if wantError(t, refusal, api.ErrDiskFull); paused {
				return blocks, bytes
			}
			time.Sleep(2 * tidyDelay)
			paused = true
		}
	}
}

func deleteEvery(t *testing.T, s *Store, blocks []*Block, step int) {
	t.Helper()
	must(t, commit(s, func() {
		for i := 0; i < len(blocks); i += step {
			blocks[i].Delete()
		}
	}))
}

func TestFullDiskRefusesAndRecovers(t *testing.T) {
	for _, c := range []struct{ capacity, perCommit, size int }{
		{32 << 20, 100, 1024}, {4 << 20, 1, 1024}, {3 << 20, 1, 100}, {32 << 20, 1, 3 << 20},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := NewDisk(1)
				disk.SetCapacity(int64(c.capacity))
				s := open(t, Config{Disk: disk})
				equal(t, "space is about the capacity", int64(c.capacity)-s.Space() < 1024, true)
				blocks, bytes := fillDisk(t, s, c.perCommit, c.size)
				if bytes < int64(c.capacity-3<<20)*3/4 {
					t.Errorf("only %d bytes fit", bytes)
				}
				full := disk.Used()
				deleteEvery(t, s, blocks, 2)
				time.Sleep(3 * time.Second)
				must(t, room(s, c.size))
				if used := disk.Used(); used > full*7/10 {
					t.Errorf("deleting half took the files from %d to %d bytes", full, used)
				}
				more, _ := fillDisk(t, s, c.perCommit, c.size)
				deleteEvery(t, s, append(blocks, more...), 1)
				time.Sleep(3 * time.Second)
				if used := disk.Used(); used > 400<<10 {
					t.Errorf("an empty store takes %d bytes", used)
				}
			})
		})
	}
}

func TestRoomSeesOthersFillTheDisk(t *testing.T) {
	disk := NewDisk(1)
	s := open(t, Config{Disk: disk})
	must(t, room(s, 1))
	disk.SetCapacity(disk.Used() + 1<<20)
	wantError(t, room(s, 1), api.ErrDiskFull)
	must(t, set(s, "k", "v"))
	disk.SetCapacity(1 << 30)
	must(t, room(s, 1))
}

func TestSpaceComesBackAfterReopening(t *testing.T) {
	for _, end := range []func(*Store, *Disk){
		func(_ *Store, d *Disk) { d.PowerCut() },
		func(s *Store, _ *Disk) { must(t, s.Close()) },
	} {
		synctest.Test(t, func(t *testing.T) {
			config := Config{Disk: NewDisk(1)}
			s := open(t, config)
			var blocks []*Block
			for range 400 {
				must(t, commit(s, func() { blocks = append(blocks, fill(s.NewBlock(Logs, nil), 10, 1024, false)) }))
			}
			deleteEvery(t, s, blocks, 1)
			end(s, config.Disk)
			open(t, config)
			time.Sleep(3 * time.Second)
			if used := config.Disk.Used(); used > 400<<10 {
				t.Errorf("an empty store takes %d bytes", used)
			}
		})
	}
}
