package localstore

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"time"
)

var (
	errCrashed = errors.New("the simulated process has crashed")
	errBroken  = errors.New("simulated I/O error")
	errNoSpace = errors.New("no space left on the simulated disk")
)

// A Disk is a simulated disk, for tests. It is safe for concurrent use, needs
// no store's lock, and works under [testing/synctest].
type Disk struct {
	mu       sync.Mutex
	random   *rand.Rand
	capacity int64
	delay    time.Duration
	broken   bool
	mounts   map[*mount]bool
	locks    map[string]*mount

	// Invariant: applying unsynced to synced gives files.
	files    map[string]*inode
	synced   map[string]*inode
	unsynced []renaming
	dirs     map[string]bool // these are durable at once

	// trap, if set, is called under mu before each change. Tests crash the disk in it.
	trap func()
}

// A renaming moves a file within a directory. Without from it creates the file,
// and without to it removes it.
type renaming struct {
	from, to string
	file     *inode
}

func (r renaming) apply(files map[string]*inode) {
	delete(files, r.from)
	if r.to != "" {
		files[r.to] = r.file
	}
}

func (r renaming) dir() string { return path.Dir(max(r.from, r.to)) }

// NewDisk returns an empty disk of 64 GiB. The seed decides what power cuts spare.
func NewDisk(seed uint64) *Disk {
	return &Disk{
		random:   rand.New(rand.NewPCG(seed, 0)),
		capacity: 64 << 30,
		delay:    time.Millisecond,
		mounts:   map[*mount]bool{},
		locks:    map[string]*mount{},
		files:    map[string]*inode{},
		synced:   map[string]*inode{},
		dirs:     map[string]bool{"/": true},
	}
}

// Crash kills the process: stores open on the disk fail, can no longer touch
// it, and lose their locks. All that they wrote stays.
func (d *Disk) Crash() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.crash()
}

func (d *Disk) crash() {
	for m := range d.mounts {
		_ = m.fault.check(errCrashed)
		m.remains = maps.Clone(d.files)
	}
	clear(d.mounts)
	clear(d.locks)
}

// PowerCut is a Crash in which all that was not synced vanishes, or half of
// the time a random part of it.
func (d *Disk) PowerCut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.powerCut()
}

func (d *Disk) powerCut() {
	d.crash()
	partly := d.random.IntN(2) == 0
	if partly {
		for _, r := range d.unsynced[:d.random.IntN(len(d.unsynced)+1)] {
			r.apply(d.synced)
		}
	}
	d.files, d.unsynced = maps.Clone(d.synced), nil
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		d.files[name].lose(d.random, partly)
	}
}

// SetCapacity sets the disk's size. Writes that would pass it fail.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// SetSyncDelay sets the time that each commit takes, by default 1 ms. A third
// passes before the write, a third before the sync, and a third after it.
func (d *Disk) SetSyncDelay(delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.delay = delay
}

// Break makes any read or write fail the store, until Mend.
func (d *Disk) Break() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.broken = true
}

// Mend ends a Break. A store that has failed stays failed.
func (d *Disk) Mend() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.broken = false
}

// Clone returns a healthy disk with a copy of all that is written at this instant.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := NewDisk(d.random.Uint64())
	c.capacity, c.delay, c.dirs = d.capacity, d.delay, maps.Clone(d.dirs)
	for name, file := range d.files {
		c.files[name] = &inode{data: bytes.Clone(file.data), synced: len(file.data)}
	}
	c.synced = maps.Clone(c.files)
	return c
}

// Used is the bytes in all files.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() (bytes int64) {
	for _, file := range d.files {
		bytes += int64(len(file.data))
	}
	return bytes
}

// Flip changes one byte in each stored copy of a text, and reports whether
// there was any.
func (d *Disk) Flip(containing []byte) (found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, file := range d.files {
		for rest := file.data; len(containing) > 0; {
			i := bytes.Index(rest, containing)
			if i < 0 {
				break
			}
			rest[i+len(containing)/2] ^= 0x10
			rest, found = rest[i+len(containing):], true
		}
	}
	return found
}

func (d *Disk) rename(r renaming) {
	r.apply(d.files)
	d.unsynced = append(d.unsynced, r)
}

func (d *Disk) syncDir(dir string) {
	d.unsynced = slices.DeleteFunc(d.unsynced, func(r renaming) bool {
		if r.dir() != dir {
			return false
		}
		r.apply(d.synced)
		return true
	})
}
