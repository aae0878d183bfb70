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
	goldenPlain = "18000000 24 00 0100000000000000 0200000000000000 03 612e62 6869"
	goldenFull  = "25000000 59 3f 0100000000000000 0200000000000000 01 71 e807 0172 0163 0174 016a 04 016e 0307 7b7d"
)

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
		{reply, 0, "19000000 14 0a 0100000000000000 0200000000000000 01 61 0172 00 00 00"},
	} {
		want, record := test.message, unhex(t, test.golden)
		b := AppendMessage([]byte{0xee}, want.Destination, &want, Stamp{Serial: 1, Timestamp: 2, Deadline: test.deadline})
		if b[0] != 0xee || !bytes.Equal(b[1:], record) {
			t.Errorf("encoded as %x, want ee%x", b, record)
		}
		if name, priority := Route(record); string(name) != want.Destination.Name() || priority != want.Priority() {
			t.Errorf("%x is routed to %q at priority %d", record, name, priority)
		}
		want.ID.Serial, want.Timestamp = 1, time.Unix(0, 2)
		got := api.Message{Destination: api.Topic("q")} // a guess that is never right
		if deadline, err := DecodeMessage(record, &got); err != nil || deadline != test.deadline || !reflect.DeepEqual(got, want) {
			t.Errorf("decoded as %+v, %v, %v, want %+v", got, deadline, err, want)
		}
		for size := range len(record) - len(want.Body) {
			if _, err := DecodeMessage(record[:size], new(api.Message)); !errors.Is(err, ErrMalformed) {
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
	for _, bad := range []byte{0x2a, 0x64} {
		record := unhex(t, goldenPlain)
		record[atPriority] = bad
		if _, err := DecodeMessage(record, new(api.Message)); !errors.Is(err, ErrMalformed) {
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
	if deadline, err := DecodeMessage(record, &got); err != nil || deadline != maxNumber || got.Destination != to {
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
	if _, err := DecodeMessage(stream[:len(plain)], &m); err != nil {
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
		if _, err := DecodeMessage(AppendMessage(buffer, to, &sent, Stamp{Serial: 1}), &got); err != nil || len(got.Body) != 128 {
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
		deadline, err := DecodeMessage(record, &first)
		if err != nil || first.Destination.Validate() != nil {
			return
		}
		stamp := Stamp{Serial: first.ID.Serial, Timestamp: first.Timestamp.UnixNano(), Deadline: deadline}
		if first.Properties.Len() == 0 {
			first.Properties = api.Properties{} // an empty field is not written again
		}
		again, err := DecodeMessage(AppendMessage(nil, first.Destination, &first, stamp), &second)
		if err != nil || again != deadline || deadline < 0 || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v, %v came back as %+v, %v, %v", first, deadline, second, again, err)
		}
	})
}
