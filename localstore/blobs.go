package localstore

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
)

// Pebble keeps runs in blob files, and v2.1.7 panics if it meets damage in
// opening one, or damage or an I/O error in rewriting one. A rewrite has its own
// goroutine, so that would end the process. The guard therefore checks first,
// and refuses with an error that Pebble does not take for damage.

const (
	blobSuffix = ".blob"
	// rewriteCategory marks the output of a rewrite, which is created before
	// the input is read.
	rewriteCategory = "pebble-blob-file-rewrite"

	// A blob file's index has a header, and then a column of block offsets that
	// ends with the offset after the last block.
	blobIndexHeader   = 4
	blobOffsetsColumn = 1
)

// A rewrite is Pebble's copying of the live runs of one blob file.
type rewrite struct {
	name     string
	contents *bytes.Reader // once set, reads of the file come from here
}

// prepareRewrite makes sure that no read of the rewrite's input can fail.
func (g *guard) prepareRewrite() error {
	name := g.rewrite.Load().name
	g.rewrite.Store(&rewrite{name, bytes.NewReader(g.readFile(name))})
	return g.checkBlob(name, true)
}

// checkBlob checks a file's footer, or all of it.
func (g *guard) checkBlob(name string, whole bool) error {
	if err := g.readBlob(name, whole); err != nil {
		// Only the text is kept, as Pebble knows damage by its wrapped errors.
		err = fmt.Errorf("%s: %s", g.PathBase(name), err.Error())
		_ = g.fault.check(damaged(g.fault.dir, err))
		return err
	}
	return nil
}

func (g *guard) readBlob(name string, whole bool) error {
	file, err := g.open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return err
	}
	ctx := context.Background()
	reader, err := blob.NewFileReader(ctx, readable, blob.FileReaderOptions{})
	if err != nil || !whole {
		return err
	}
	index, err := reader.ReadIndexBlock(ctx, block.NoReadEnv, nil)
	if err != nil {
		return err
	}
	defer index.Release()
	columns := colblk.DecodeBlock(index.BlockData(), blobIndexHeader)
	offsets := colblk.DecodeColumn(&columns, blobOffsetsColumn, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range columns.Rows() {
		handle := block.Handle{Offset: offsets.At(i), Length: offsets.At(i+1) - offsets.At(i) - block.TrailerLen}
		values, err := reader.ReadValueBlock(ctx, block.NoReadEnv, nil, handle)
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}
