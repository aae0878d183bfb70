package localstore

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A guard is the file system as Pebble sees it: one on which writes never fail.
//
// Given a failed write, Pebble panics on its own goroutines, or retries without
// pause while writers hang. So the first error goes to the fault instead, and
// from then on every change is dropped and reported as done. The files stay as
// a crash at that moment would leave them, and Pebble can be closed in order.
//
// Invariant: the fault is set before a dropped change returns. A commit is
// therefore durable if the fault is still clear after it.
type guard struct {
	vfs.FS
	fault    *fault
	shedding atomic.Bool             // old logs are removed instead of reused
	rewrite  atomic.Pointer[rewrite] // nil unless one is under way
}

// change always returns nil, for the caller to hand to Pebble.
func (g *guard) change(do func() error) error {
	if g.fault.err() == nil {
		_ = g.fault.check(do())
	}
	return nil
}

// read passes an error on, and fails the store if it comes from the disk itself.
func (g *guard) read(err error) error {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		_ = g.fault.check(err)
	}
	return err
}

func (g *guard) writable(open func() (vfs.File, error)) *guardedFile {
	f := &guardedFile{guard: g}
	_ = g.change(func() error {
		file, err := open()
		if err == nil {
			f.file = file
		}
		return err
	})
	return f
}

func (g *guard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == rewriteCategory {
		if err := g.prepareRewrite(); err != nil {
			return nil, err
		}
	}
	f := g.writable(func() (vfs.File, error) { return g.FS.Create(name, category) })
	if isLog(name) {
		return &logFile{guardedFile: f}, nil
	}
	return f, nil
}

func (g *guard) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	info, err := g.Stat(from)
	if err != nil || g.shedding.Load() {
		_ = g.Remove(from)
		return g.Create(to, category)
	}
	f := g.writable(func() (vfs.File, error) { return g.FS.ReuseForWrite(from, to, category) })
	return &logFile{guardedFile: f, size: info.Size()}, nil
}

func (g *guard) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return g.writable(func() (vfs.File, error) { return g.FS.OpenReadWrite(name, category, opts...) }), nil
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	file, err := g.FS.OpenDir(name)
	if errors.Is(err, fs.ErrNotExist) && g.fault.err() == nil {
		return nil, err
	}
	if err != nil {
		_ = g.fault.check(err)
		file = nil
	}
	return &guardedFile{guard: g, file: file}, nil
}

func (g *guard) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(name, blobSuffix) {
		if err := g.checkBlob(name, false); err != nil {
			return nil, err
		}
	}
	return g.open(name, opts...)
}

func (g *guard) open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := g.FS.Open(name, opts...)
	if err != nil {
		return nil, g.read(err)
	}
	return &guardedFile{guard: g, file: file, name: name}, nil
}

func (g *guard) Stat(name string) (vfs.FileInfo, error) {
	info, err := g.FS.Stat(name)
	return info, g.read(err)
}

// List hides errors too: Pebble lists late in opening, when it cannot back out.
func (g *guard) List(dir string) ([]string, error) {
	names, err := g.FS.List(dir)
	_ = g.read(err)
	return names, nil
}

func (g *guard) Remove(name string) error {
	return g.change(func() error {
		if err := g.FS.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (g *guard) RemoveAll(name string) error {
	return g.change(func() error { return g.FS.RemoveAll(name) })
}

func (g *guard) Rename(from, to string) error {
	return g.change(func() error { return g.FS.Rename(from, to) })
}

func (g *guard) MkdirAll(dir string, _ fs.FileMode) error {
	return g.change(func() error { return g.FS.MkdirAll(dir, 0o700) })
}

// Lock does nothing, as the store holds the lock of the directory above.
func (g *guard) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// readFile returns what can be read, which is nothing if the file is missing.
func (g *guard) readFile(name string) []byte {
	file, err := g.Open(name)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	b := make([]byte, info.Size())
	n, _ := file.ReadAt(b, 0)
	return b[:n]
}

func (g *guard) syncDir(name string) {
	dir := g.writable(func() (vfs.File, error) { return g.FS.OpenDir(name) })
	_, _ = dir.Sync(), dir.Close()
}

// size is the bytes in a directory's files.
func (g *guard) size(dir string) (bytes int64) {
	names, _ := g.List(dir)
	for _, name := range names {
		if info, err := g.Stat(g.PathJoin(dir, name)); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// free is the bytes that may still be written to a directory's disk.
func (g *guard) free(dir string) int64 {
	usage, err := g.GetDiskUsage(dir)
	_ = g.fault.check(err)
	return int64(min(usage.AvailBytes, 1<<62))
}
