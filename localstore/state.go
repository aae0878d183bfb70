package localstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	stateKey = "\x00s"
	tallyKey = "\x00t"
)

// state is what the store knows of itself. Every commit stores it, with the
// fields in this order and little-endian.
type state struct {
	ID        [12]byte
	Commits   uint64 // the number of this commit, counting from 1
	Settled   uint64 // notes made for commits up to this one are obsolete
	NextBlock uint64
	Bytes     int64         // in all blocks
	Clock     time.Duration // the store's clock
	Wall      int64         // the wall clock at that moment, in nanoseconds since 1970
	Running   bool          // false only in the commit made by Close
	Littered  bool          // deleted blocks still take up space
}

// readState returns the state, having checked that no commit is missing.
func (d *database) readState(confirmed uint64) (st state, err error) {
	value, _, err := d.get([]byte(stateKey))
	if err != nil {
		return st, err
	}
	if _, err := binary.Decode(value, binary.LittleEndian, &st); err != nil {
		return st, errors.New("the record of its state is missing")
	}
	value, _, err = d.get([]byte(tallyKey))
	if err != nil {
		return st, err
	}
	if found, _ := binary.Uvarint(value); found != st.Commits || found < confirmed {
		return st, fmt.Errorf("only %d of %d commits can be read", found, max(confirmed, st.Commits))
	}
	return st, nil
}

// A tally is Pebble's merge operator: it adds varints.
type tally uint64

func tallyMerger() *pebble.Merger {
	return &pebble.Merger{Name: "hubless.tally", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		t := new(tally)
		return t, t.MergeNewer(value)
	}}
}

func (t *tally) MergeNewer(value []byte) error {
	n, _ := binary.Uvarint(value)
	*t += tally(n)
	return nil
}

func (t *tally) MergeOlder(value []byte) error { return t.MergeNewer(value) }

func (t *tally) Finish(bool) ([]byte, io.Closer, error) {
	return binary.AppendUvarint(nil, uint64(*t)), nil, nil
}

// encodeCount gives the contents of the commits file: a number and its CRC-32.
func encodeCount(commits uint64) []byte {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, 12), commits)
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func decodeCount(b []byte) (commits uint64, ok bool) {
	if len(b) != 12 || crc32.ChecksumIEEE(b[:8]) != binary.LittleEndian.Uint32(b[8:]) {
		return 0, false
	}
	return binary.LittleEndian.Uint64(b), true
}
