package localstore

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// sectorSize is the unit that a power cut keeps or loses whole.
const sectorSize = 512

// An inode is the contents of a file on a [Disk].
type inode struct {
	data   []byte
	synced int            // its length at the last sync
	old    map[int][]byte // what sectors overwritten since held then, by offset
}

func (n *inode) write(b []byte, offset int) {
	end := offset + len(b)
	for at := offset - offset%sectorSize; at < min(end, n.synced); at += sectorSize {
		if n.old == nil {
			n.old = map[int][]byte{}
		}
		if n.old[at] == nil {
			n.old[at] = bytes.Clone(n.data[at:min(at+sectorSize, n.synced)])
		}
	}
	n.data = append(n.data, make([]byte, max(0, end-len(n.data)))...)
	copy(n.data[offset:], b)
}

func (n *inode) sync() { n.synced, n.old = len(n.data), nil }

// lose undoes what was not synced. If partly, sectors survive in any order.
func (n *inode) lose(random *rand.Rand, partly bool) {
	length, spared := n.synced, 0.0
	if partly {
		spared = random.Float64() * 1.5 // often all of them
		length += int(min(1, random.Float64()*2) * float64(len(n.data)-n.synced))
	}
	n.data = n.data[:length]
	for at := 0; at < length; at += sectorSize {
		old, sector := n.old[at], n.data[at:min(at+sectorSize, length)]
		if (old != nil || at >= n.synced) && random.Float64() >= spared {
			clear(sector[copy(sector, old):])
		}
	}
	n.sync()
}

// A diskFile is an open file on a [Disk], or a directory if it has no inode.
type diskFile struct {
	mount  *mount
	name   string
	inode  *inode
	offset int64
}

func (f *diskFile) Read(b []byte) (int, error) {
	n, err := f.ReadAt(b, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *diskFile) ReadAt(b []byte, offset int64) (n int, err error) {
	err = f.mount.read(func(map[string]*inode) error {
		data := f.inode.data
		if n = copy(b, data[min(int(offset), len(data)):]); n < len(b) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *diskFile) Write(b []byte) (int, error) {
	n, err := f.WriteAt(b, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *diskFile) WriteAt(b []byte, offset int64) (n int, err error) {
	err = f.mount.change(func(d *Disk) error {
		if growth := offset + int64(len(b)-len(f.inode.data)); growth > 0 && d.used()+growth > d.capacity {
			return errNoSpace
		}
		f.inode.write(b, int(offset))
		n = len(b)
		return nil
	})
	return n, err
}

func (f *diskFile) Sync() error {
	return f.mount.change(func(d *Disk) error {
		switch {
		case f.inode == nil:
			d.syncDir(f.name)
		case f.mount.postponing && isLog(f.name):
			f.mount.postponed = f.inode
		default:
			f.inode.sync()
		}
		return nil
	})
}

// Close syncs a log that is owed it, as Pebble goes on to build on that.
func (f *diskFile) Close() error {
	if !isLog(f.name) {
		return nil
	}
	return f.mount.use(func(*Disk) error {
		f.mount.syncPostponed()
		return nil
	})
}

func (f *diskFile) Stat() (vfs.FileInfo, error) {
	info := fileInfo{name: path.Base(f.name), dir: f.inode == nil}
	err := f.mount.read(func(map[string]*inode) error {
		if !info.dir {
			info.size = int64(len(f.inode.data))
		}
		return nil
	})
	return info, err
}

func (f *diskFile) SyncData() error            { return f.Sync() }
func (*diskFile) SyncTo(int64) (bool, error)   { return false, nil }
func (*diskFile) Preallocate(_, _ int64) error { return nil }
func (*diskFile) Prefetch(_, _ int64) error    { return nil }
func (*diskFile) Fd() uintptr                  { return vfs.InvalidFd }

type fileInfo struct {
	name string
	size int64
	dir  bool
}

func (i fileInfo) Name() string         { return i.name }
func (i fileInfo) Size() int64          { return i.size }
func (i fileInfo) IsDir() bool          { return i.dir }
func (fileInfo) ModTime() time.Time     { return time.Time{} }
func (fileInfo) Sys() any               { return nil }
func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }

func (i fileInfo) Mode() fs.FileMode {
	if i.dir {
		return fs.ModeDir | 0o700
	}
	return 0o600
}
