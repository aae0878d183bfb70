package localstore

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A mount is one store's access to a [Disk], which a crash revokes.
type mount struct {
	disk  *Disk
	fault *fault

	// The disk's mutex guards these.
	remains    map[string]*inode // the files at the crash, if there was one
	postponing bool
	postponed  *inode // a log that Pebble believes to be synced
}

func (d *Disk) mount(f *fault) *mount {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := &mount{disk: d, fault: f}
	d.mounts[m] = true
	return m
}

func (m *mount) unmount() {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	delete(m.disk.mounts, m)
}

// slowly spreads a commit over the disk's delay. Sleeping inside Pebble could
// stop virtual time, as others may wait for its mutexes. So the log's sync
// returns at once, and takes effect here.
func (m *mount) slowly(commit func()) {
	m.disk.mu.Lock()
	delay := m.disk.delay
	m.postponing = true
	m.disk.mu.Unlock()

	m.fault.sleep(delay / 3)
	commit()
	m.fault.sleep(delay / 3)
	_ = m.fault.check(m.change(func(*Disk) error {
		m.postponing = false
		m.syncPostponed()
		return nil
	}))
	m.fault.sleep(delay - 2*(delay/3))
}

func (m *mount) syncPostponed() {
	if m.postponed != nil {
		m.postponed.sync()
		m.postponed = nil
	}
}

// use runs do on a healthy disk.
func (m *mount) use(do func(*Disk) error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if err := m.health(); err != nil {
		return err
	}
	return do(m.disk)
}

func (m *mount) health() error {
	if m.remains != nil {
		return errCrashed
	}
	if m.disk.broken {
		return m.fault.check(errBroken)
	}
	return nil
}

func (m *mount) change(do func(*Disk) error) error {
	return m.use(func(d *Disk) error {
		if d.trap != nil {
			d.trap()
		}
		if err := m.health(); err != nil {
			return err
		}
		return do(d)
	})
}

// read runs do even on a disk that has failed the store, with the files that
// the store last saw. Pebble leaks a goroutine if a read fails while it rewrites
// a file of values, and that would be fatal under synctest.
func (m *mount) read(do func(files map[string]*inode) error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if _ = m.health(); m.remains != nil {
		return do(m.remains)
	}
	return do(m.disk.files)
}

func clean(name string) string { return path.Join("/", filepath.ToSlash(name)) }

func notFound(name string) error { return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist} }

// create makes a file, or opens the existing one unless it is to be replaced.
func (m *mount) create(name string, replace bool) (vfs.File, error) {
	f := &diskFile{mount: m, name: clean(name)}
	return f, m.change(func(d *Disk) error {
		if !d.dirs[path.Dir(f.name)] {
			return notFound(name)
		}
		if f.inode = d.files[f.name]; f.inode == nil || replace {
			f.inode = &inode{}
			d.rename(renaming{to: f.name, file: f.inode})
		}
		return nil
	})
}

func (m *mount) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return m.create(name, true)
}

func (m *mount) OpenReadWrite(name string, _ vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return m.create(name, false)
}

func (m *mount) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	f := &diskFile{mount: m, name: clean(name)}
	return f, m.read(func(files map[string]*inode) error {
		if f.inode = files[f.name]; f.inode == nil {
			return notFound(name)
		}
		return nil
	})
}

func (m *mount) ReuseForWrite(from, to string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := m.Rename(from, to); err != nil {
		return nil, err
	}
	return m.Open(to)
}

func (m *mount) OpenDir(name string) (vfs.File, error) {
	if _, err := m.Stat(name); err != nil {
		return nil, err
	}
	return &diskFile{mount: m, name: clean(name)}, nil
}

func (m *mount) Rename(from, to string) error { return m.move(clean(from), clean(to)) }
func (m *mount) Remove(name string) error     { return m.move(clean(name), "") }

func (m *mount) move(from, to string) error {
	return m.change(func(d *Disk) error {
		if d.files[from] == nil {
			return notFound(from)
		}
		d.rename(renaming{from, to, d.files[from]})
		return nil
	})
}

// RemoveAll leaves the directories.
func (m *mount) RemoveAll(dir string) error {
	return m.change(func(d *Disk) error {
		for name := range d.files {
			if strings.HasPrefix(name, clean(dir)+"/") {
				d.rename(renaming{from: name})
			}
		}
		return nil
	})
}

func (m *mount) MkdirAll(dir string, _ fs.FileMode) error {
	return m.change(func(d *Disk) error {
		for dir := clean(dir); !d.dirs[dir]; dir = path.Dir(dir) {
			d.dirs[dir] = true
		}
		return nil
	})
}

func (m *mount) List(dir string) (names []string, err error) {
	dir = clean(dir)
	add := func(name string) {
		if name != dir && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	err = m.use(func(d *Disk) error {
		for name := range d.files {
			add(name)
		}
		for name := range d.dirs {
			add(name)
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

func (m *mount) Stat(name string) (vfs.FileInfo, error) {
	name = clean(name)
	info := fileInfo{name: path.Base(name)}
	err := m.read(func(files map[string]*inode) error {
		if file := files[name]; file != nil {
			info.size = int64(len(file.data))
		} else if info.dir = m.disk.dirs[name]; !info.dir {
			return notFound(name)
		}
		return nil
	})
	return info, err
}

func (m *mount) GetDiskUsage(string) (usage vfs.DiskUsage, err error) {
	err = m.use(func(d *Disk) error {
		used := d.used()
		usage = vfs.DiskUsage{AvailBytes: uint64(max(0, d.capacity-used)), TotalBytes: uint64(d.capacity), UsedBytes: uint64(used)}
		return nil
	})
	return usage, err
}

func (m *mount) Lock(name string) (io.Closer, error) {
	lock := diskLock{m, clean(name)}
	return lock, m.use(func(d *Disk) error {
		if d.locks[lock.name] != nil {
			return errors.New("the lock is held")
		}
		d.locks[lock.name] = m
		return nil
	})
}

type diskLock struct {
	mount *mount
	name  string
}

func (l diskLock) Close() error {
	d := l.mount.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locks[l.name] == l.mount {
		delete(d.locks, l.name)
	}
	return nil
}

func (*mount) Link(_, _ string) error          { return errors.ErrUnsupported }
func (*mount) PathBase(name string) string     { return path.Base(name) }
func (*mount) PathJoin(parts ...string) string { return path.Join(parts...) }
func (*mount) PathDir(name string) string      { return path.Dir(name) }
func (*mount) Unwrap() vfs.FS                  { return nil }
