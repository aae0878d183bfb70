package localstore

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A feeder appends 1 KiB items, and starts a block every 1,024.
type feeder struct {
	store  *Store
	item   []byte
	keep   int // full blocks, beyond which the oldest is deleted
	blocks []*Block
}

func (f *feeder) append() {
	if n := len(f.blocks); n == 0 || f.blocks[n-1].Len() == 1024 {
		f.blocks = append(f.blocks, f.store.NewBlock(Queues, &counter{}))
		if n > f.keep {
			f.blocks[0].Delete()
			f.blocks = f.blocks[1:]
		}
	}
	if f.store.Room(len(f.item)) == nil {
		f.blocks[len(f.blocks)-1].Append(f.item, true)
	}
}

func (f *feeder) pipeline(b *testing.B) {
	for range b.N {
		f.store.Lock()
		f.append()
		crowded := f.store.Crowded()
		f.store.Unlock()
		if crowded != nil {
			must(b, crowded.Wait(b.Context()))
		}
	}
	must(b, commit(f.store, func() {}))
}

func newFeeder(b *testing.B, config Config) *feeder {
	f := &feeder{store: open(b, config), item: item(0, 1, 1024), keep: 8}
	b.ResetTimer()
	return f
}

// BenchmarkBareSync is the disk's limit: overwriting 1 KiB and syncing it.
func BenchmarkBareSync(b *testing.B) {
	file, err := vfs.Default.Create(filepath.Join(b.TempDir(), "file"), vfs.WriteCategoryUnspecified)
	must(b, err)
	for i := 0; b.Loop(); i++ {
		_, err := file.WriteAt(make([]byte, 1024), int64(i%64)*1024)
		must(b, err)
		must(b, file.SyncData())
	}
	must(b, file.Close())
}

func BenchmarkWaiters(b *testing.B) {
	for _, waiters := range []int{1, 64} {
		b.Run(fmt.Sprint(waiters), func(b *testing.B) {
			f := newFeeder(b, Config{Dir: b.TempDir()})
			var group sync.WaitGroup
			for range waiters {
				group.Go(func() {
					for range b.N/waiters + 1 {
						_ = commit(f.store, f.append)
					}
				})
			}
			group.Wait()
			must(b, f.store.Err())
			locked(f.store, func() { b.ReportMetric(float64(b.N)/float64(f.store.state.Commits), "items/commit") })
		})
	}
}

func BenchmarkPipelined(b *testing.B) { newFeeder(b, Config{Dir: b.TempDir()}).pipeline(b) }

// BenchmarkBacklog stores b.N items, reopens and drains. Try -benchtime 10000000x.
func BenchmarkBacklog(b *testing.B) {
	config := Config{Dir: b.TempDir()}
	f := newFeeder(b, config)
	f.keep = b.N
	f.pipeline(b)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "stored/s")
	must(b, f.store.Close())
	f.blocks = nil

	start := time.Now()
	s := open(b, config)
	blocks, err := restore(s, Queues)
	must(b, err)
	b.ReportMetric(time.Since(start).Seconds(), "s/reopening")

	start = time.Now()
	for _, block := range blocks {
		locked(s, func() {
			for i := range block.Len() {
				if _, err := block.Item(i); err != nil {
					b.Fatal(err)
				}
			}
			block.Delete()
		})
	}
	must(b, commit(s, func() {}))
	b.ReportMetric(float64(b.N)/time.Since(start).Seconds(), "drained/s")

	start = time.Now()
	for s.db.fs.size(filepath.Join(config.Dir, pebbleDir)) > 8<<20 {
		if time.Sleep(50 * time.Millisecond); time.Since(start) > time.Minute {
			files, _ := os.ReadDir(filepath.Join(config.Dir, pebbleDir))
			b.Fatalf("space has not come back from %v", files)
		}
	}
	b.ReportMetric(time.Since(start).Seconds(), "s/reclaiming")
}

func BenchmarkSmallBlocks(b *testing.B) {
	s := open(b, Config{Dir: b.TempDir()})
	blocks := make([]*Block, 5000)
	for i := 0; b.Loop(); i++ {
		locked(s, func() {
			if old := blocks[i%len(blocks)]; old != nil {
				must(b, verify(old))
				old.Delete()
			}
			blocks[i%len(blocks)] = fill(s.NewBlock(Queues, &counter{}), 3, 100, false)
		})
	}
}

func BenchmarkSimulatedLife(b *testing.B) {
	config := Config{Disk: NewDisk(1)}
	config.Disk.SetSyncDelay(0)
	b.ReportAllocs()
	for b.Loop() {
		s, err := tryOpen(config)
		must(b, err)
		must(b, set(s, "k", "v"))
		config.Disk.PowerCut()
		_ = s.Close()
	}
}
