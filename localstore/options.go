package localstore

import (
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// pebbleFormat is 24. Raising it shuts older releases out of the directory.
const pebbleFormat = pebble.FormatValueSeparation

func (d *database) openPebble(readOnly bool) error {
	d.compactions = newScheduler(d.fault)
	o := &pebble.Options{
		FS:                 d.fs,
		ReadOnly:           readOnly,
		FormatMajorVersion: pebbleFormat,
		Merger:             tallyMerger(),
		Logger:             pebbleLog{d},
		EventListener:      d.listener(),

		// One memtable fills while the other is flushed. Both count against the cache.
		MemTableSize:                uint64(d.memtable),
		MemTableStopWritesThreshold: 2,
		CacheSize:                   2*d.memtable + d.memtable/4,

		// A write that waited for compactions would hang once they fail. They
		// keep up, as they move only keys.
		L0StopWritesThreshold: math.MaxInt32,
		MaxManifestFileSize:   d.memtable / 4,
		MaxOpenFiles:          256,
	}
	o.TargetFileSizes[0] = d.memtable / 2
	o.Levels[0].BlockSize = 16 << 10
	o.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	o.Experimental.CompactionScheduler = d.compactions
	o.Experimental.FileCacheShards = 1
	o.Experimental.ReadSamplingMultiplier = -1 // a run is read about once
	o.Experimental.SpanPolicyFunc = spanPolicy
	o.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	// Runs go to files of values, which compactions leave alone. Such a file is
	// removed when all its runs are deleted, or rewritten by itself when many
	// are, so getting space back takes little space.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		policy := pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 128, MaxBlobReferenceDepth: math.MaxInt32, TargetGarbageRatio: 0.1}
		if d.fault.err() != nil {
			policy.TargetGarbageRatio = 1 // no rewriting of files that the guard has dropped
		}
		return policy
	}
	return d.protect(func() (err error) {
		if d.pebble, err = pebble.Open(d.path(pebbleDir), o); err != nil {
			return err
		}
		if !readOnly {
			d.batch = d.pebble.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * crowdedBytes))
			d.compactions.Done()
		}
		return nil
	})
}

// spanPolicy gives each table's runs their own files. New ones then overlap no
// old ones, and sink through the levels without being rewritten.
func spanPolicy(start []byte) (policy pebble.SpanPolicy, end []byte, err error) {
	if len(start) == 0 || start[0] < runPrefix {
		return pebble.SpanPolicy{ValueStoragePolicy: pebble.ValueStorageLowReadLatency}, []byte{runPrefix}, nil
	}
	return policy, []byte{start[0] + 1}, nil
}

func (d *database) listener() *pebble.EventListener {
	return &pebble.EventListener{
		BackgroundError: func(err error) { _ = d.fault.check(err) },
		DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = d.fault.check(damaged(d.dir, info.Details)) },
		BlobFileRewriteBegin: func(info pebble.BlobFileRewriteInfo) {
			d.fs.rewrite.Store(&rewrite{name: d.fs.PathJoin(d.dir, pebbleDir, info.Input.DiskFileNum.String()+blobSuffix)})
		},
		BlobFileRewriteEnd: func(info pebble.BlobFileRewriteInfo) {
			d.fs.rewrite.Store(nil)
			if !errors.Is(info.Err, pebble.ErrCancelledCompaction) {
				_ = d.fault.check(info.Err)
			}
		},
		FlushEnd: func(info pebble.FlushInfo) {
			// A memtable is a little larger than the batches that filled it.
			d.unflushed.Add(-min(d.unflushed.Load(), int64(info.InputBytes)))
		},
	}
}

// pebbleLog keeps Pebble from ending the process.
type pebbleLog struct{ d *database }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	if l.d.fault.err() == nil {
		l.d.log.Warn("trouble in the store", "dir", l.d.dir, "error", fmt.Sprintf(format, args...))
	}
}

// Fatalf is left with missing files and broken invariants, as the guard hides
// failed writes.
func (l pebbleLog) Fatalf(format string, args ...any) {
	_ = l.d.fault.check(damaged(l.d.dir, fmt.Errorf(format, args...)))
}
