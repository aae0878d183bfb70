package wire

import (
	"bufio"
	"bytes"
	"reflect"
	"testing"
	"time"

	"example.com/hubless/api"
)

func seedItems(f *testing.F) []byte {
	m := api.Text("body")
	m.Destination, m.ReplyTo, m.Sender = api.Queue("orders"), api.Topic("replies"), "sender"
	if err := m.Properties.Set("n", 1); err != nil {
		f.Fatal(err)
	}
	gap := GapItem(&api.GapError{Sender: "sender", Destination: api.Topic("prices"), Reason: "gone"}, time.Second)
	return append(AppendItem(nil, &m, Times{Stored: time.Second, Deadline: time.Hour}), gap...)
}

func FuzzItem(f *testing.F) {
	f.Add(seedItems(f))
	f.Fuzz(func(t *testing.T, items []byte) {
		item, rest, err := NextItem(bytes.Clone(items))
		if err != nil {
			return
		}
		if len(item)+len(rest) != len(items) || item.Priority() > 9 {
			t.Fatalf("split %d bytes into %d and %d, at priority %d", len(items), len(item), len(rest), item.Priority())
		}
		gap, stored := item.IsGap(), item.Times().Stored
		if item.Rebase(time.Second); item.Times().Stored != stored+time.Second || item.IsGap() != gap {
			t.Errorf("stored at %v, and at %v on a clock a second ahead", stored, item.Times().Stored)
		}
		var r Reader
		if r.ReadItem(item) == nil && (r.Message.ID.Serial != item.Serial() || r.Message.Priority() != item.Priority()) {
			t.Errorf("decoded %+v from serial %d at priority %d", r.Message, item.Serial(), item.Priority())
		}
	})
}

func FuzzLeaseFrame(f *testing.F) {
	f.Add((&LeaseFrame{Op: OpDeliver, Redelivered: true, Attachment: 1, Count: 2, Clock: time.Hour, Refs: []Ref{1025}, Data: seedItems(f)}).Append(nil))
	f.Add((&LeaseFrame{Op: OpPurge, Durable: true, Ticket: 7, Name: "queue:orders"}).Append(nil))
	f.Fuzz(func(t *testing.T, record []byte) {
		if len(record) >= RecordHeaderSize && RecordSize(record) > len(record) && RecordSize(record) <= MaxRecordSize {
			return // it would only allocate up to 64 MiB, and find that the input has ended
		}
		var first, second LeaseFrame
		if first.Read(bufio.NewReader(bytes.NewReader(record))) != nil {
			return
		}
		if err := second.Read(bufio.NewReader(bytes.NewReader(first.Append(nil)))); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

type allFields struct {
	flag     bool
	number   int
	fixed    uint64
	duration time.Duration
	text     string
	epoch    Epoch
	bits     Bits
}

func (a *allFields) list() []Field {
	return []Field{&a.flag, &a.number, &a.fixed, &a.duration, &a.text, &a.epoch, &a.bits}
}

func FuzzFields(f *testing.F) {
	f.Add(AppendFields(nil, (&allFields{true, 300, 1 << 63, time.Hour, "queue:orders", Epoch{1}, Bits{2: 5}}).list()...))
	f.Fuzz(func(t *testing.T, meta []byte) {
		var first, second allFields
		if _, err := ReadFields(meta, first.list()...); err != nil {
			return
		}
		if rest, err := ReadFields(AppendFields(nil, first.list()...), second.list()...); err != nil || len(rest) > 0 || first != second {
			t.Errorf("%+v came back as %+v and %q, %v", first, second, rest, err)
		}
	})
}

func FuzzBulk(f *testing.F) {
	var seed bytes.Buffer
	if err := WriteBulk(&seed, []Ref{1, 2}, seedItems(f)); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, bulk []byte) {
		var refs []Ref
		r := bytes.NewReader(bulk)
		items, err := ReadBulk(r, &refs)
		if err != nil {
			return
		}
		var joined []byte
		for _, item := range items {
			joined = append(joined, item...)
		}
		read := bulk[:len(bulk)-r.Len()]
		if !bytes.Equal(read[RecordSize(bulk)+RecordHeaderSize:], joined) {
			t.Errorf("read the items %q from %q", joined, read)
		}
	})
}
