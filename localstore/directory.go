package localstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"

	"example.com/hubless/api"
)

const (
	format     = 1
	formatText = "Hubless store, format %d\n"

	formatFile   = "hubless.format"
	creationFile = "hubless.new"
	lockFile     = "hubless.lock"
	commitsFile  = "commits"
	pebbleDir    = "db"

	// lostBlocks is more IDs than a crash can catch handed out but not stored.
	lostBlocks = 1 << 24
)

// openDirectory gives the store its database and state, or releases all it took.
func (s *Store) openDirectory() error {
	d := &database{fault: s.fault, log: s.config.Log}
	err := d.claim(s.config)
	if err == nil {
		err = s.start(d)
	}
	// After an I/O error, whatever else seemed wrong may only be its effect.
	if err = cmp.Or(s.Err(), err); err != nil {
		d.close()
		return err
	}
	s.db = d
	d.janitor.start(d, s.state.Littered)
	return nil
}

// claim makes and locks the directory.
func (d *database) claim(config Config) (err error) {
	raw := vfs.Default
	if d.dir = config.Dir; config.Disk != nil {
		d.mount = config.Disk.mount(d.fault)
		raw = d.mount
	}
	d.fs = &guard{FS: raw, fault: d.fault}
	if err := raw.MkdirAll(d.dir, 0o700); err != nil {
		return fmt.Errorf("%w: cannot make the directory %q: %w: choose a place that this user can write to",
			api.ErrInvalidConfig, d.dir, err)
	}
	if d.mount == nil {
		// Within one process, a lock is known by its name only.
		if d.dir, err = filepath.Abs(d.dir); err == nil {
			d.dir, err = filepath.EvalSymlinks(d.dir)
		}
		if err != nil {
			return d.fault.check(err)
		}
	}
	if _, err := d.exists(); err != nil {
		return err // before the lock adds a file
	}
	lock, err := raw.Lock(d.path(lockFile))
	if _, unopened := errors.AsType[*fs.PathError](err); unopened || errors.Is(err, fs.ErrPermission) {
		return d.fault.check(err)
	} else if err != nil {
		return fmt.Errorf("%w: another peer has %q open (%w): stop it, or give each peer its own directory", api.ErrLocked, d.dir, err)
	}
	d.closers = append(d.closers, lock)
	return nil
}

// exists reports whether the directory holds a store, or else may be made one.
func (d *database) exists() (bool, error) {
	names, _ := d.fs.List(d.dir)
	if slices.Contains(names, formatFile) {
		return true, d.checkFormat()
	}
	if !slices.Contains(names, creationFile) {
		for _, name := range names {
			if name != lockFile && name != "lost+found" {
				return false, fmt.Errorf("%w: %q holds %q but no %s, so it is not a store: choose a new or empty directory",
					api.ErrInvalidConfig, d.dir, name, formatFile)
			}
		}
	}
	return false, d.fault.err()
}

func (d *database) checkFormat() error {
	newer := func(of string, found, known int) error {
		return fmt.Errorf("%w: %q has %s format %d, and this release reads %d: upgrade Hubless", api.ErrNewerFormat, d.dir, of, found, known)
	}
	var found int
	_, err := fmt.Sscanf(string(d.fs.readFile(d.path(formatFile))), formatText, &found)
	if found > format {
		return newer("Hubless", found, format)
	} else if err != nil || found != format {
		return damaged(d.dir, fmt.Errorf("%s is malformed", formatFile))
	}
	marker, err := atomicfs.ReadMarker(d.fs, d.path(pebbleDir), "format-version")
	if found, _ = strconv.Atoi(marker); found > int(pebbleFormat) {
		return newer("Pebble", found, int(pebbleFormat))
	} else if err != nil || found != int(pebbleFormat) {
		return damaged(d.dir, errors.New("the database or its format marker is missing"))
	}
	return nil
}

// start opens the database and makes the commit that marks it as running.
func (s *Store) start(d *database) error {
	exists, err := d.exists()
	if err != nil {
		return err
	}
	if !exists {
		d.beginCreation()
	}
	s.space = d.fs.size(d.path(pebbleDir)) + d.fs.free(d.dir)
	d.memtable = memtableSize(s.space, d.mount != nil)
	if exists {
		if s.state, err = d.inspect(); err != nil {
			return err
		}
	}
	if err := d.fault.check(d.openPebble(false)); err != nil {
		return err
	}
	d.commits = d.openFile(d.path(commitsFile))
	s.notes = d.openJournal(s.state.Settled)

	if s.unclean = s.state.Running; s.unclean {
		s.state.NextBlock += lostBlocks
	}
	s.state.Running = true
	s.state.Commits++
	s.startClock()
	d.write(nil, s.stamp(s.state))
	d.confirm(s.state.Commits)
	_ = d.commits.Sync() // the guard keeps errors, here and below
	if !exists {
		d.fs.syncDir(d.dir)
		_ = d.fs.Rename(d.path(creationFile), d.path(formatFile))
	}
	// Even an old store's rename may be unsynced, if its creator crashed.
	d.fs.syncDir(d.dir)
	return nil
}

// beginCreation marks the directory as ours but unfinished, and clears what an
// earlier attempt left. Renaming the mark ends the creation.
func (d *database) beginCreation() {
	mark, _ := d.fs.OpenReadWrite(d.path(creationFile), vfs.WriteCategoryUnspecified)
	_, _ = mark.WriteAt(fmt.Appendf(nil, formatText, format), 0)
	_, _ = mark.Sync(), mark.Close()
	d.fs.syncDir(d.dir)
	_ = d.fs.RemoveAll(d.path(pebbleDir))
	// Any of the parents may be new. One that cannot be read is not.
	for dir := d.dir; dir != d.fs.PathDir(dir); dir = d.fs.PathDir(dir) {
		if parent, err := d.fs.FS.OpenDir(d.fs.PathDir(dir)); err == nil {
			_, _ = parent.Sync(), parent.Close()
		}
	}
}

// inspect reads the state without changing a file, as opening Pebble for
// writing would discard the evidence of damage.
func (d *database) inspect() (st state, err error) {
	confirmed, ok := decodeCount(d.fs.readFile(d.path(commitsFile)))
	if !ok && d.fault.err() == nil {
		d.log.Warn("the store's count of commits is damaged: it cannot be checked for lost commits this time", "file", d.path(commitsFile))
	}
	if err = d.openPebble(true); err == nil {
		st, err = d.readState(confirmed)
		d.closePebble()
	}
	if err != nil {
		return st, damaged(d.dir, err)
	}
	return st, nil
}
