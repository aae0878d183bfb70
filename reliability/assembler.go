package reliability

import "example.com/hubless/internal/wire"

// A Sink takes a stream's records, in order.
type Sink interface {
	// Records passes whole records. If keep is set they are one large record
	// that the sink may keep; otherwise it must copy what it needs.
	Records(records []byte, keep bool)
	// Gap says that records may be missing at this point.
	Gap(Cause)
}

// A Cause is why a stream has a gap.
type Cause int

// The causes of a gap.
const (
	Overrun    Cause = iota // the sender cut this receiver loose and went on
	Excluded                // the sender had given this receiver up for dead
	SenderLost              // the sender went away without finishing
	Corrupt                 // the sender's bytes were not records
)

// batchSize is how much an assembler gathers before passing it on: enough to
// spread the sink's cost per call, and little enough to stay in cache.
const batchSize = 24 << 10

// An assembler turns consecutive segments back into records.
type assembler struct {
	sink   Sink
	synced bool // buffer starts at the start of a record
	buffer []byte
	large  []byte // a record over batchSize, filled up to its capacity
}

func (a *assembler) add(segment *Segment) {
	bytes := segment.Bytes
	if !a.synced {
		if segment.First == wire.NoRecord {
			return
		}
		bytes, a.synced = bytes[segment.First:], true
	}
	if a.large != nil {
		count := min(len(bytes), cap(a.large)-len(a.large))
		a.large, bytes = append(a.large, bytes[:count]...), bytes[count:]
		if len(a.large) == cap(a.large) {
			a.sink.Records(a.large, true)
			a.large = nil
		}
	}
	if a.buffer = append(a.buffer, bytes...); len(a.buffer) >= batchSize {
		a.flush()
	}
}

// flush passes on every record that is complete.
func (a *assembler) flush() {
	rest, size := a.buffer, 0
	for len(rest) >= wire.RecordHeaderSize {
		if size = wire.RecordSize(rest); size > len(rest) {
			break
		}
		rest, size = rest[size:], 0
	}
	if whole := len(a.buffer) - len(rest); whole > 0 {
		a.sink.Records(a.buffer[:whole], false)
	}
	switch {
	case size > wire.MaxRecordSize:
		rest, a.synced = nil, false
		a.sink.Gap(Corrupt)
	case size > batchSize:
		rest, a.large = nil, append(make([]byte, 0, size), rest...)
	}
	a.buffer = append(a.buffer[:0], rest...)
}

// interrupt passes on what is complete, and drops the record that is not.
func (a *assembler) interrupt() {
	a.flush()
	*a = assembler{sink: a.sink, buffer: a.buffer[:0]}
}
