package localstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A database is the directory of a persistent store. Its errors all end in the
// fault, so methods that only write return none.
type database struct {
	dir      string
	fault    *fault
	log      *slog.Logger
	fs       *guard
	mount    *mount // nil on a real disk
	memtable int64

	pebble      *pebble.DB
	batch       *pebble.Batch // the committer's
	compactions *scheduler
	commits     vfs.File
	journal     journal
	janitor     janitor
	closers     []io.Closer

	unflushed atomic.Int64 // bytes that are only in the log, roughly
	panicked  atomic.Bool  // Pebble may still hold its locks
}

func (d *database) path(name string) string { return d.fs.PathJoin(d.dir, name) }

// openFile opens or creates a file that stays open as long as the database.
func (d *database) openFile(name string) vfs.File {
	file, _ := d.fs.OpenReadWrite(name, vfs.WriteCategoryUnspecified) // the guard keeps the error
	d.closers = append(d.closers, file)
	return file
}

// protect turns a panic in Pebble into an error.
func (d *database) protect(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			d.panicked.Store(true)
			err = fmt.Errorf("panic in Pebble: %v", cause)
		}
	}()
	return call()
}

// call runs a call of Pebble, and returns the store's failure if it has one after.
func (d *database) call(call func() error) error { return d.fault.check(d.protect(call)) }

func (d *database) get(key []byte) (value []byte, found bool, err error) {
	err = d.call(func() error {
		stored, closer, err := d.pebble.Get(key)
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		value, found = bytes.Clone(stored), true
		return closer.Close()
	})
	return value, found, err
}

// scan visits the keys in [from, to). Only the value is the visitor's to keep.
func (d *database) scan(from, to []byte, visit func(key, value []byte) error) error {
	var it *pebble.Iterator
	err := d.call(func() (err error) {
		it, err = d.pebble.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
		return err
	})
	if it == nil {
		return err
	}
	defer func() { _ = d.call(it.Close) }()
	for step := it.First; ; step = it.Next {
		var value []byte
		err := d.call(func() (err error) {
			if !step() {
				return it.Error()
			}
			value, err = it.ValueAndErr()
			return err
		})
		if err != nil || !it.Valid() {
			return err
		}
		if err := visit(it.Key(), bytes.Clone(value)); err != nil {
			return err
		}
	}
}

// commit makes the writes and the state durable, unless the store fails.
func (d *database) commit(writes []write, deleted []garbage, st state) {
	st.Littered = d.janitor.littered(deleted)
	var size int64
	if d.mount == nil {
		size = d.write(writes, st)
	} else {
		d.mount.slowly(func() { size = d.write(writes, st) })
	}
	d.confirm(st.Commits)
	d.janitor.committed(size, deleted)
}

// write applies and syncs one batch, and returns its size.
func (d *database) write(writes []write, st state) (size int64) {
	_ = d.call(func() error {
		b := d.batch
		defer b.Reset()
		for _, w := range writes {
			if err := w.addTo(b); err != nil {
				return err
			}
		}
		value, err := binary.Append(nil, binary.LittleEndian, &st)
		if err := errors.Join(err, b.Set([]byte(stateKey), value, nil), b.Merge([]byte(tallyKey), []byte{1}, nil)); err != nil {
			return err
		}
		size = int64(b.Len())
		d.unflushed.Add(size)
		return d.pebble.Apply(b, pebble.Sync)
	})
	return size
}

// confirm records that a commit is durable. If it is not, the guard drops this.
func (d *database) confirm(commit uint64) { _, _ = d.commits.WriteAt(encodeCount(commit), 0) }

func (w write) addTo(b *pebble.Batch) error {
	switch w.kind {
	case setKey:
		return b.Set(w.key, w.value, nil)
	case deleteKey:
		return b.Delete(w.key, nil)
	case deleteRange:
		return b.DeleteRange(w.key, w.value, nil)
	}
	size := 0
	for _, item := range w.items {
		size += len(item)
	}
	op := b.SetDeferred(len(w.key), size)
	copy(op.Key, w.key)
	rest := op.Value
	for _, item := range w.items {
		rest = rest[copy(rest, item):]
	}
	return op.Finish()
}

// close releases whatever is open. It first empties the log of a healthy store,
// so that the next Open has nothing to replay.
func (d *database) close() {
	d.janitor.stop()
	if d.commits != nil && d.fault.err() == nil {
		_ = d.call(d.pebble.Flush)
		_ = d.commits.Sync()
	}
	d.closePebble()
	for _, c := range slices.Backward(d.closers) {
		_ = d.fault.check(c.Close())
	}
	if d.mount != nil {
		d.mount.unmount()
	}
}

// closePebble abandons it after a panic, when closing could hang. The guard
// keeps it from the disk.
func (d *database) closePebble() {
	if d.pebble != nil && !d.panicked.Load() {
		_ = d.call(d.pebble.Close)
		d.pebble, d.batch, d.compactions = nil, nil, nil
	}
}
