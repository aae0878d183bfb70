package reliability

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/hubless/internal/wire"
)

func checkSenderBounds(s *Sender[int]) error {
	const most = span + maxBurst
	if held := int(s.next - s.oldest); held+len(s.spare) > most || len(s.window.slots) > 2*span || len(s.wanted) > most {
		return fmt.Errorf("the sender has %d datagrams, %d spare buffers, %d slots and %d repairs to send",
			held, len(s.spare), len(s.window.slots), len(s.wanted))
	}
	return nil
}

func checkReceiverBounds(r *Receiver) error {
	if r.highest-r.next > span || len(r.held.slots) > span || len(r.spare) > span ||
		len(r.records.buffer) > batchSize || cap(r.records.large) > wire.MaxRecordSize {
		return fmt.Errorf("the receiver awaits [%d, %d) with %d slots, %d spare buffers and room for %d and %d bytes",
			r.next, r.highest, len(r.held.slots), len(r.spare), len(r.records.buffer), cap(r.records.large))
	}
	return nil
}

// framingSink checks only that it is given whole records.
type framingSink struct{ t *testing.T }

func (framingSink) Gap(Cause) {}

func (s framingSink) Records(records []byte, _ bool) {
	for len(records) > 0 {
		if len(records) < wire.RecordHeaderSize || wire.RecordSize(records) > len(records) {
			s.t.Fatalf("%d bytes are not a whole record", len(records))
		}
		records = records[wire.RecordSize(records):]
	}
}

// A script is a series of steps: an operation, a pause in milliseconds, a length,
// and a payload of that length.
const (
	opData = iota
	opHeartbeat
	opReport
	opLoad
	opAdd
	opAbandon
	opTrim
	ops
)

func step(op, pause byte, payload []byte) []byte {
	return append([]byte{op, pause, byte(len(payload))}, payload...)
}

func seedScripts() [][]byte {
	data := func(seq uint64, bytes ...byte) []byte {
		return step(opData, 1, (&Segment{Bytes: bytes}).Append(binary.LittleEndian.AppendUint64(nil, seq)))
	}
	var scripts [][]byte
	for _, far := range []Seq{5, span - 1, span, span + 1, 1 << 40, 1<<62 - 1, 1<<64 - 1} {
		number := min(far, 1<<62-1)
		call := Heartbeat{Next: number, RoundTrip: time.Duration(number), Receivers: 9, Calls: []wire.Call{{Ticket: 1, Term: 1}}}
		nak := Report{Term: 1, Highest: 20, Limit: number, Lost: uint64(number), Missing: []wire.Range{{From: 1, To: 9}}}
		scripts = append(scripts, slices.Concat(
			step(opLoad, 0, nil), step(opHeartbeat, 0, call.Append(nil)), data(0, 1, 0, 0, 0, 7), data(3, 0, 0, 1, 0),
			step(opReport, 30, nak.Append(nil)), step(opReport, 30, nak.Append(nil)), data(uint64(far), 255, 255, 255, 255),
			data(uint64(far), 1), data(2, 1), step(opTrim, 200, nil), step(opAbandon, 0, nil), data(9, 1), step(opAdd, 0, nil),
		))
	}
	// The last sequence numbers must not wrap the receiver's position.
	call := Heartbeat{Calls: []wire.Call{{Ticket: 1, Term: 1}}}
	return append(scripts, slices.Concat(
		step(opHeartbeat, 0, call.Append(nil)), data(1<<64-5, 1), data(1<<64-1, 1), data(1<<64-3, 1)))
}

// FuzzPackets gives both machines whatever decodes.
func FuzzPackets(f *testing.F) {
	for _, script := range seedScripts() {
		f.Add(script)
	}
	records := make([]byte, 200*segmentSize)
	wire.EndRecord(records)
	f.Fuzz(func(t *testing.T, script []byte) {
		sender, receiver := newTestSender(), NewReceiver(1, rand.New(rand.NewPCG(1, 1)), framingSink{t})
		sender.Add(1, 1, false)
		sender.Add(2, 2, false)
		for now := time.Second; len(script) >= 3; {
			op, pause, rest := script[0], script[1], script[3:]
			size := min(int(script[2]), len(rest))
			now, script = now+time.Duration(pause)*ms, rest[size:]
			if op%ops == opLoad && sender.Empty() {
				sender.Load(records)
			}
			perform(now, op, rest[:size], sender, receiver)
			pollBoth(t, now, sender, receiver)
		}
	})
}

func perform(now Time, op byte, payload []byte, sender *Sender[int], receiver *Receiver) {
	var (
		segment   Segment
		heartbeat Heartbeat
		report    Report
	)
	switch id, op := 1+int(op/ops%2), op%ops; {
	case op == opData && len(payload) > 8 && segment.Decode(payload[8:]) == nil:
		receiver.OnData(now, Seq(binary.LittleEndian.Uint64(payload)), &segment)
	case op == opHeartbeat && heartbeat.Decode(payload) == nil:
		receiver.OnHeartbeat(now, &heartbeat)
	case op == opReport && report.Decode(payload) == nil:
		receiver.Overhear(now, &report)
		sender.OnReport(now, id, &report)
	case op == opAdd:
		sender.Add(id, 1, len(payload) > 0)
	case op == opAbandon:
		receiver.Abandon()
	case op == opTrim:
		receiver.Trim()
	}
}

// pollBoth demands that each machine, with no more input, soon lets time pass.
func pollBoth(t *testing.T, now Time, sender *Sender[int], receiver *Receiver) {
	for polls := 0; sender.Poll(now, Demand{}).Wake <= now; polls++ {
		if polls > span {
			t.Fatal("the sender spins")
		}
	}
	if wake := receiver.Poll(now, func() Room { return Room{Socket: 100, Consumers: 100} }).Wake; wake <= now {
		t.Fatalf("at %v the receiver asks to be woken at %v", now, wake)
	}
	for _, err := range []error{checkSenderBounds(sender), checkReceiverBounds(receiver)} {
		if err != nil {
			t.Fatal(err)
		}
	}
}
