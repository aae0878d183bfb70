package wire

import (
	"encoding/binary"
	"time"
)

// SegmentHeaderSize is what a Segment takes beside its bytes.
const SegmentHeaderSize = 10

// NoRecord is a Segment's First when no record starts in it.
const NoRecord = 0xffff

// A Segment is the piece of a stream that one datagram carries.
type Segment struct {
	First int           // where in Bytes the first record starts, or NoRecord
	Clock time.Duration // the sender's clock at the first transmission
	Bytes []byte
}

// Append encodes the segment after b.
func (s *Segment) Append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint16(b, uint16(s.First))
	b = binary.LittleEndian.AppendUint64(b, uint64(s.Clock))
	return append(b, s.Bytes...)
}

// Decode makes s a view of b.
func (s *Segment) Decode(b []byte) error {
	if len(b) <= SegmentHeaderSize {
		return ErrMalformed
	}
	s.First = int(binary.LittleEndian.Uint16(b))
	s.Clock = time.Duration(binary.LittleEndian.Uint64(b[2:]))
	s.Bytes = b[SegmentHeaderSize:]
	if s.First != NoRecord && s.First >= len(s.Bytes) || s.Clock < 0 || s.Clock > maxNumber {
		return ErrMalformed
	}
	return nil
}

// A stream is a series of records, each a length and that many bytes.
const (
	// RecordHeaderSize is the size of the length.
	RecordHeaderSize = 4
	// MaxRecordSize leaves room for the largest body with all its headers.
	MaxRecordSize = 65 << 20
)

// RecordSize is the whole size of the record that b starts with. It needs
// RecordHeaderSize bytes, and is over MaxRecordSize if they are malformed.
func RecordSize(b []byte) int {
	return RecordHeaderSize + int(min(binary.LittleEndian.Uint32(b), MaxRecordSize))
}

// EndRecord fills in the length of a record, once the rest of it is written.
func EndRecord(record []byte) {
	binary.LittleEndian.PutUint32(record, uint32(len(record)-RecordHeaderSize))
}
