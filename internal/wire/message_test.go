package wire

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/hubless/api"
)

const (
	goldenPlain = "1f000000 04 00 0100 0100000000000000 0200000000000000 03 612e62 02 0000 0200 6869"
	goldenFull  = "2c000000 09 03 0100 0100000000000000 0200000000000000 01 71 7d 0000 0200 e807 0172 0163 0174 016a 04 016e 0307 7b7d"
)

// decode reads a record's first message into m, whose destination is the reader's guess.
func decode(record []byte, m *api.Message) (deadline time.Duration, err error) {
	r := Reader{Message: *m}
	if err = r.Open(record); err == nil {
		err = r.Next()
	}
	*m = r.Message
	return r.Deadline, err
}

func TestMessagesInARowShareARecord(t *testing.T) {
	to, rich := api.Topic("a"), api.Text("rich")
	rich.CorrelationID, rich.ReplyTo = "c", to
	if err := rich.Properties.Set("n", true); err != nil {
		t.Fatal(err)
	}
	sent := []api.Message{api.Text("first"), rich, api.Empty(), rich, api.Bytes([]byte{1})}
	stamp := func(i int) Stamp { return Stamp{uint64(7 + i), int64(100 + i/2), time.Duration(i % 2)} }
	record := AppendMessage(nil, to, &sent[0], stamp(0))
	for i := 1; i < len(sent); i++ {
		var extended bool
		if record, extended = ExtendRecord(record, 0, &sent[i], stamp(i)); !extended {
			t.Fatalf("message %d was refused", i)
		}
	}

	var r Reader
	if err := r.Open(record); err != nil || Count(record) != len(sent) || RecordSize(record) != len(record) {
		t.Fatalf("%x: %v", record, err)
	}
	for i, want := range sent {
		want.Destination, want.Mode = to, api.Transient
		want.ID.Serial, want.Timestamp = stamp(i).Serial, time.UnixMicro(stamp(i).Timestamp)
		if err := r.Next(); err != nil || r.Deadline != stamp(i).Deadline || !reflect.DeepEqual(r.Message, want) {
			t.Errorf("message %d is %+v, %v, want %+v", i, r.Message, err, want)
		}
	}
	if r.More() {
		t.Error("there is more")
	}

	urgent, next := api.Empty(), stamp(len(sent))
	_ = urgent.SetPriority(3)
	for name, other := range map[string]struct {
		m     api.Message
		stamp Stamp
	}{
		"priority": {urgent, next},
		"mode":     {api.Message{Mode: api.Persistent}, next},
		"size":     {api.Bytes(make([]byte, shareUpTo)), next},
		"serial":   {api.Empty(), Stamp{Serial: next.Serial + 1, Timestamp: next.Timestamp}},
		"time":     {api.Empty(), Stamp{Serial: next.Serial, Timestamp: next.Timestamp + 1<<16}},
	} {
		if _, extended := ExtendRecord(record, 0, &other.m, other.stamp); extended {
			t.Errorf("a message of another %s joined the record", name)
		}
	}
}

func TestMessage(t *testing.T) {
	plain := api.Text("hi")
	plain.Destination, plain.Mode = api.Topic("a.b"), api.Transient
	full := api.Message{
		Destination: api.Queue("q"), Mode: api.Persistent, Kind: api.JSONBody, Body: []byte("{}"),
		ReplyTo: api.Queue("r"), CorrelationID: "c", Type: "t", ContentType: "j",
	}
	if err := errors.Join(full.SetPriority(9), full.Properties.Set("n", int8(7))); err != nil {
		t.Fatal(err)
	}
	reply := api.Message{Destination: api.Topic("a"), Mode: api.Persistent, Kind: api.NoBody, ReplyTo: api.Topic("r")}

	for _, test := range []struct {
		message  api.Message
		deadline time.Duration
		golden   string
	}{
		{plain, 0, goldenPlain},
		{full, 1000, goldenFull},
		{reply, 0, "20000000 04 02 0100 0100000000000000 0200000000000000 01 61 11 0000 0000 0172 00 00 00"},
	} {
		want, record := test.message, unhex(t, test.golden)
		b := AppendMessage([]byte{0xee}, want.Destination, &want, Stamp{Serial: 1, Timestamp: 2, Deadline: test.deadline})
		if b[0] != 0xee || !bytes.Equal(b[1:], record) {
			t.Errorf("encoded as %x, want ee%x", b, record)
		}
		if name, priority := Route(record); string(name) != want.Destination.Name() || priority != want.Priority() {
			t.Errorf("%x is routed to %q at priority %d", record, name, priority)
		}
		want.ID.Serial, want.Timestamp = 1, time.UnixMicro(2)
		got := api.Message{Destination: api.Topic("q")} // a guess that is never right
		if deadline, err := decode(record, &got); err != nil || deadline != test.deadline || !reflect.DeepEqual(got, want) {
			t.Errorf("decoded as %+v, %v, %v, want %+v", got, deadline, err, want)
		}
		for size := range len(record) {
			if _, err := decode(record[:size], new(api.Message)); !errors.Is(err, ErrMalformed) {
				t.Errorf("%x: got %v", record[:size], err)
			}
		}
	}
}

func TestTypedValues(t *testing.T) {
	stream, err := api.Stream(nil, false, true, int8(-1), int16(2), int32(3), int64(4),
		float32(1), float64(1), "s", []byte{5}, api.Char('c'))
	want := unhex(t, "00 01 02 03ff 040002 0500000003 060000000000000004 073f800000 083ff0000000000000 090173 0a0105 0b0063")
	if err != nil || !bytes.Equal(stream.Body, want) {
		t.Errorf("a stream is %x, %v, want %x", stream.Body, err, want)
	}
	entries, err := api.Map(map[string]any{"b": true, "a": nil})
	if want := unhex(t, "016100 016202"); err != nil || !bytes.Equal(entries.Body, want) {
		t.Errorf("a map is %x, %v, want %x", entries.Body, err, want)
	}
}

func TestUnknownPriorityOrBodyKindIsRefused(t *testing.T) {
	for at, bad := range map[int]byte{atPriority: 10, atName + len("a.b"): 6} {
		record := unhex(t, goldenPlain)
		record[at] = bad
		if _, err := decode(record, new(api.Message)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%#x: got %v", bad, err)
		}
	}
}

func TestLargestMessageFitsARecord(t *testing.T) {
	to, header := api.Topic(strings.Repeat("t", api.MaxDestinationLength)), strings.Repeat("h", api.MaxHeaderLength)
	m := api.Message{
		ReplyTo: to, CorrelationID: header, Type: header, ContentType: header,
		Properties: api.EncodedProperties(make([]byte, api.MaxPropertiesSize)),
	}
	record := AppendMessage(nil, to, &m, Stamp{Deadline: math.MaxInt64})
	if size := RecordSize(record); size != len(record) || size+api.MaxBodySize > MaxRecordSize {
		t.Errorf("%d bytes before the body, measured as %d", len(record), size)
	}
	var got api.Message
	if deadline, err := decode(record, &got); err != nil || deadline != maxNumber || got.Destination != to {
		t.Errorf("decoded to %v with deadline %v, %v", got.Destination, deadline, err)
	}
	if size := RecordSize(unhex(t, "ffffffff")); size <= MaxRecordSize {
		t.Errorf("an absurd length passes as %d", size)
	}
}

func TestAppendingToABodySparesTheNextRecord(t *testing.T) {
	plain := unhex(t, goldenPlain)
	stream := bytes.Repeat(plain, 2)
	var m api.Message
	if _, err := decode(stream[:len(plain)], &m); err != nil {
		t.Fatal(err)
	}
	if m.Body = append(m.Body, '!'); m.Text() != "hi!" || !bytes.HasSuffix(stream, plain) {
		t.Errorf("the body is %q and the stream %x", m.Body, stream)
	}
}

func TestPlainMessageAllocatesNothing(t *testing.T) {
	to, sent, buffer := api.Topic("prices.nasdaq"), api.Bytes(make([]byte, 128)), make([]byte, 0, 256)
	allocations := testing.AllocsPerRun(100, func() {
		got := api.Message{Destination: to}
		if _, err := decode(AppendMessage(buffer, to, &sent, Stamp{Serial: 1}), &got); err != nil || len(got.Body) != 128 {
			t.Fatalf("%d bytes, %v", len(got.Body), err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(unhex(f, goldenPlain))
	f.Add(unhex(f, goldenFull))
	f.Fuzz(func(t *testing.T, record []byte) {
		var first, second api.Message
		deadline, err := decode(record, &first)
		if err != nil || first.Destination.Validate() != nil {
			return
		}
		stamp := Stamp{Serial: first.ID.Serial, Timestamp: first.Timestamp.UnixMicro(), Deadline: deadline}
		if first.Properties.Len() == 0 {
			first.Properties = api.Properties{} // an empty field is not written again
		}
		again, err := decode(AppendMessage(nil, first.Destination, &first, stamp), &second)
		if err != nil || again != deadline || deadline < 0 || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v, %v came back as %+v, %v, %v", first, deadline, second, again, err)
		}
	})
}
