package localstore

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A guardedFile is a file opened through a [guard].
type guardedFile struct {
	guard *guard
	file  vfs.File // nil only if the store has failed
	name  string   // set only if it is open for reading
}

func (f *guardedFile) Write(b []byte) (int, error) {
	return len(b), f.guard.change(func() error {
		_, err := f.file.Write(b)
		return err
	})
}

func (f *guardedFile) WriteAt(b []byte, offset int64) (int, error) {
	return len(b), f.guard.change(func() error {
		_, err := f.file.WriteAt(b, offset)
		return err
	})
}

func (f *guardedFile) Sync() error {
	return f.guard.change(func() error { return f.file.Sync() })
}

func (f *guardedFile) SyncData() error {
	return f.guard.change(func() error { return f.file.SyncData() })
}

func (f *guardedFile) SyncTo(length int64) (full bool, err error) {
	err = f.guard.change(func() (err error) {
		full, err = f.file.SyncTo(length)
		return err
	})
	return full, err
}

func (f *guardedFile) Close() error {
	if f.file != nil {
		_ = f.guard.fault.check(f.file.Close())
	}
	return nil
}

func (f *guardedFile) Read(b []byte) (int, error) {
	if f.file == nil {
		return 0, f.guard.fault.err()
	}
	n, err := f.file.Read(b)
	return n, f.guard.read(err)
}

func (f *guardedFile) ReadAt(b []byte, offset int64) (int, error) {
	if f.file == nil {
		return 0, f.guard.fault.err()
	}
	if r := f.guard.rewrite.Load(); r != nil && r.name == f.name && r.contents != nil {
		return r.contents.ReadAt(b, offset)
	}
	n, err := f.file.ReadAt(b, offset)
	return n, f.guard.read(err)
}

func (f *guardedFile) Stat() (vfs.FileInfo, error) {
	if f.file == nil {
		return nil, f.guard.fault.err()
	}
	info, err := f.file.Stat()
	return info, f.guard.read(err)
}

func (f *guardedFile) Prefetch(offset, length int64) error {
	if f.file == nil {
		return nil
	}
	return f.file.Prefetch(offset, length)
}

// Preallocate does nothing. It takes space without sparing a sync any work.
func (f *guardedFile) Preallocate(_, _ int64) error { return nil }

func (f *guardedFile) Fd() uintptr {
	if f.file == nil {
		return vfs.InvalidFd
	}
	return f.file.Fd()
}

const (
	minPadding = 16 << 10
	maxPadding = 256 << 10
	// smallCommit is the most for which padding saves more time than it takes.
	smallCommit = 32 << 10
)

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

// A logFile is Pebble's write-ahead log. Syncing a file that has grown also
// costs a commit of the file system's journal, so while commits are small the
// log is padded with zeros, for the next ones to overwrite.
type logFile struct {
	*guardedFile
	size, offset, synced int64
}

func (f *logFile) Write(b []byte) (int, error) {
	f.offset += int64(len(b))
	return f.guardedFile.Write(b)
}

// Stat cannot fail, as Pebble would panic.
func (f *logFile) Stat() (vfs.FileInfo, error) { return fileInfo{size: max(f.size, f.offset)}, nil }

func (f *logFile) SyncData() error {
	if f.offset > f.size && f.offset-f.synced <= smallCommit {
		padding := max(minPadding, min(f.offset, maxPadding))
		_, _ = f.WriteAt(make([]byte, padding), f.offset)
		f.size = f.offset + padding
	}
	f.synced = f.offset
	return f.guardedFile.SyncData()
}
