package wire

import (
	"bufio"
	"io"
	"time"
)

// An Op is what a LeaseFrame asks or tells.
type Op uint8

// From a consumer's peer to a holder. Any with a ticket is answered by OpDone.
const (
	OpAttach  Op = iota + 1 // to the queue Name, with Data as the selector
	OpBrowse                // as OpAttach, but nothing is leased, and OpEnd follows the last
	OpCredit                // for Count more messages and Bytes more bytes
	OpBegin                 // the redelivered Refs are about to reach the application
	OpAck                   // Refs are done with
	OpFail                  // Refs reached the application and are to come again, for the reason Data
	OpRelease               // Refs never reached it
	OpReset                 // release all but Refs, and cancel the credit
	OpDetach                // release all
	OpConfirm               // fails if any lease since the last had ended when it was settled
	OpPurge                 // the queue Name
	OpPing                  // answered at once

	// From a holder.
	OpDeliver // Data is the item of Refs[0], with Count earlier attempts
	OpDone    // Count is a result, or Name an error
	OpEnd
	OpRecall // please reset
	OpHurry  // please acknowledge what Receive has returned
)

// A Ref names a message at its holder: its block's ID × 1024, plus its index.
type Ref uint64

// A LeaseFrame is one step of the queue protocol. Unused fields are zero.
type LeaseFrame struct {
	Op Op
	// Redelivered goes with OpDeliver. Durable asks that OpDone wait for fsync.
	Redelivered, Durable bool

	Attachment, Ticket uint64
	Count, Bytes       uint64
	Clock              time.Duration // the holder's store clock
	Refs               []Ref
	Name               string
	Data               []byte
}

// Append encodes the frame as a record after b.
func (f *LeaseFrame) Append(b []byte) []byte {
	start := len(b)
	b = append(b, 0, 0, 0, 0, byte(f.Op), packFlags(f.Redelivered, f.Durable))
	b = appendNumbers(b, f.Attachment, f.Ticket, f.Count, f.Bytes, uint64(f.Clock), uint64(len(f.Refs)))
	for _, ref := range f.Refs {
		b = appendNumbers(b, uint64(ref))
	}
	b = append(appendField(b, f.Name), f.Data...)
	EndRecord(b[start:])
	return b
}

// Read replaces f with the next frame. Data is the caller's to keep; Refs is reused.
func (f *LeaseFrame) Read(r *bufio.Reader) error {
	header, err := r.Peek(RecordHeaderSize)
	if err != nil {
		return err
	}
	if RecordSize(header) > MaxRecordSize {
		return ErrMalformed
	}
	record := make([]byte, RecordSize(header))
	if _, err := io.ReadFull(r, record); err != nil {
		return err
	}
	c := cursor{rest: record[RecordHeaderSize:]}
	f.Op = Op(c.byte())
	unpackFlags(c.byte(), &f.Redelivered, &f.Durable)
	f.Attachment, f.Ticket, f.Count, f.Bytes, f.Clock = c.number(), c.number(), c.number(), c.number(), c.duration()
	f.Refs = f.Refs[:0]
	for range c.count(uint64(len(c.rest))) {
		f.Refs = append(f.Refs, Ref(c.number()))
	}
	f.Name, f.Data = string(c.field()), c.rest
	return c.err()
}

// The timing of leases. A consumer passes on prefetched messages only within
// LeaseTerm of a ping that was answered. A holder gives them to others only after
// LeaseSilence without a word, or LeaseTerm after restarting.
const (
	PingEvery    = 500 * time.Millisecond
	LeaseTerm    = 2 * time.Second
	LeaseSilence = 4 * time.Second
)
