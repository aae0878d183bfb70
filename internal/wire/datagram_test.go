package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func testEpoch() Epoch { return Epoch{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12} }

// unhex reads golden bytes, in which spaces separate the fields.
func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

const (
	goldenHeader    = "48 01 02 07 0102030405060708090a0b0c 0201000000000000"
	goldenSegment   = "0100 e803000000000000 616263"
	goldenHeartbeat = "09 01 ac02 e807 05 02 01 0807060504030201 03 c801 01"
	goldenReport    = "0102030405060708090a0b0c 05 03 0a ac02 e807 04 01 07 02 0203 b90101"
)

// A payload is a pointer to a Segment, Heartbeat or Report.
type payload[T any] interface {
	*T
	Append([]byte) []byte
	Decode([]byte) error
}

func checkGolden[T any, P payload[T]](t *testing.T, value T, golden string) {
	t.Helper()
	want := unhex(t, golden)
	if got := P(&value).Append([]byte{0xee}); got[0] != 0xee || !bytes.Equal(got[1:], want) {
		t.Errorf("encoded as %x, want ee%x", got, want)
	}
	var got T
	for range 2 { // the second time, into used memory
		if err := P(&got).Decode(want); err != nil || !reflect.DeepEqual(got, value) {
			t.Errorf("decoded as %+v, %v, want %+v", got, err, value)
		}
	}
}

func TestHeader(t *testing.T) {
	want, golden := Header{Kind: KindReport, Stream: 7, Epoch: testEpoch(), Seq: 258}, unhex(t, goldenHeader)
	b := make([]byte, HeaderSize)
	if want.Put(b); !bytes.Equal(b, golden) {
		t.Errorf("encoded as %x, want %x", b, golden)
	}
	var got Header
	if err := got.Decode(golden); err != nil || got != want {
		t.Errorf("decoded as %+v, %v", got, err)
	}
	for at, want := range []error{ErrForeign, ErrVersion, ErrMalformed} {
		bad := bytes.Clone(golden)
		bad[at] = byte(Kinds)
		if err := got.Decode(bad); !errors.Is(err, want) {
			t.Errorf("byte %d changed: got %v, want %v", at, err, want)
		}
	}
}

func TestKindsKeepTheirNumbers(t *testing.T) {
	kinds := []Kind{KindData, KindHeartbeat, KindReport, KindGossip, KindHello, KindBeacon, Kinds}
	if !slices.Equal(kinds, []Kind{0, 1, 2, 3, 4, 5, 6}) {
		t.Errorf("got %v", kinds)
	}
}

func TestStreamsTellGroupAndPriority(t *testing.T) {
	for group := range MaxGroups {
		for priority := range 10 {
			s, half := StreamOf(group, priority), priority/5
			if int(s) != 2*group+half || s.Group() != group || s.TopPriority() != 5*half+4 {
				t.Fatalf("group %d, priority %d: stream %d of group %d up to %d", group, priority, s, s.Group(), s.TopPriority())
			}
		}
	}
}

func TestSegment(t *testing.T) {
	checkGolden(t, Segment{First: 1, Clock: 1000, Bytes: []byte("abc")}, goldenSegment)
	checkGolden(t, Segment{First: NoRecord, Bytes: []byte("a")}, "ffff 0000000000000000 61")
}

func TestHeartbeat(t *testing.T) {
	checkGolden(t, Heartbeat{
		Oldest: 1, Next: 300, Clock: 1000, RoundTrip: 5, Receivers: 2, Blocked: true, Direct: true,
		Calls: []Call{{Ticket: 0x0102030405060708, Term: 3, Start: 200, Gap: true}},
	}, goldenHeartbeat)
	checkGolden(t, Heartbeat{Blocked: true, OthersWaiting: true}, "03 00 00 00 00 00 00")
	checkGolden(t, Heartbeat{Final: true}, "04 00 00 00 00 00 00")
}

func TestReport(t *testing.T) {
	checkGolden(t, Report{
		Sender: testEpoch(), Term: 3, Next: 10, Highest: 300, Limit: 1000, Lost: 4, Drops: 1, Echo: 7,
		Full: true, Idle: true, Missing: []Range{{12, 15}, {200, 201}},
	}, goldenReport)
	checkGolden(t, Report{Full: true, Starved: true}, "000000000000000000000000 03 00 00 00 00 00 00 00 00")
	checkGolden(t, Report{Finished: true}, "000000000000000000000000 08 00 00 00 00 00 00 00 00")
}

func TestTruncationIsRefused(t *testing.T) {
	for golden, decode := range map[string]func([]byte) error{
		goldenHeader:               new(Header).Decode,
		"0000 e803000000000000 61": new(Segment).Decode,
		goldenHeartbeat:            new(Heartbeat).Decode,
		goldenReport:               new(Report).Decode,
	} {
		b := unhex(t, golden)
		for size := range b {
			if err := decode(b[:size]); !errors.Is(err, ErrMalformed) {
				t.Errorf("%x: got %v", b[:size], err)
			}
		}
	}
}

func TestImpossibleValuesAreRefused(t *testing.T) {
	for name, bad := range map[string]interface {
		Append([]byte) []byte
		Decode([]byte) error
	}{
		"record starts past the end": &Segment{First: 1, Bytes: []byte{0}},
		"negative clock":             &Segment{Clock: -1, Bytes: []byte{0}},
		"huge clock":                 &Segment{Clock: maxNumber + 1, Bytes: []byte{0}},
		"oldest after next":          &Heartbeat{Oldest: 1},
		"huge number":                &Heartbeat{Next: maxNumber + 1},
		"too many receivers":         &Heartbeat{Receivers: 1<<20 + 1},
		"too many calls":             &Heartbeat{Calls: make([]Call, MaxCalls+1)},
		"next after highest":         &Report{Next: 1},
		"range after highest":        &Report{Highest: 5, Missing: []Range{{4, 6}}},
		"descending ranges":          &Report{Highest: 9, Missing: []Range{{4, 6}, {1, 2}}},
		"huge range":                 &Report{Highest: 1 << 30, Missing: []Range{{0, 1<<20 + 1}}},
		"too many ranges":            &Report{Missing: make([]Range, MaxRanges+1)},
	} {
		if err := bad.Decode(bad.Append(nil)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// These are the largest that the decoders accept, so none in practice is larger.
func TestControlFitsASmallMTU(t *testing.T) {
	const mtu, ipAndUDP, tag = 1280, 28, 16
	const room = mtu - ipAndUDP - HeaderSize - tag

	heartbeat := Heartbeat{
		Oldest: maxNumber, Next: maxNumber, Clock: maxNumber, RoundTrip: maxNumber, Receivers: 1 << 20,
		Calls: slices.Repeat([]Call{{Term: maxNumber, Start: maxNumber}}, MaxCalls),
	}
	if b := heartbeat.Append(nil); len(b) > room || heartbeat.Decode(b) != nil {
		t.Errorf("a heartbeat of %d bytes, with room for %d: %v", len(b), room, heartbeat.Decode(b))
	}

	report := Report{
		Term: maxNumber, Next: maxNumber / 2, Highest: maxNumber, Limit: maxNumber,
		Lost: maxNumber, Drops: maxNumber, Echo: maxNumber,
	}
	for at := report.Next; len(report.Missing) < MaxRanges; at += 2 << 20 {
		report.Missing = append(report.Missing, Range{at + 1<<20, at + 2<<20})
	}
	if b := report.Append(nil); len(b) > room || report.Decode(b) != nil {
		t.Errorf("a report of %d bytes, with room for %d: %v", len(b), room, report.Decode(b))
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(unhex(f, goldenHeader))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Header
		if h.Decode(b) != nil {
			return
		}
		again := make([]byte, HeaderSize)
		if h.Put(again); !bytes.HasPrefix(b, again) || h.Kind >= Kinds {
			t.Errorf("%x decoded as %+v", b, h)
		}
	})
}

// fuzzPayload checks that whatever decodes is sound, and survives a round trip.
func fuzzPayload[T any, P payload[T]](f *testing.F, golden string, sound func(T) bool) {
	f.Add(unhex(f, golden))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second T
		if P(&first).Decode(b) != nil {
			return
		}
		if !sound(first) {
			t.Errorf("accepted %+v", first)
		}
		if err := P(&second).Decode(P(&first).Append(nil)); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzSegment(f *testing.F) {
	fuzzPayload(f, goldenSegment, func(s Segment) bool {
		return len(s.Bytes) > 0 && s.Clock >= 0 && (s.First == NoRecord || s.First < len(s.Bytes))
	})
}

func FuzzHeartbeat(f *testing.F) {
	fuzzPayload(f, goldenHeartbeat, func(h Heartbeat) bool {
		return h.Oldest <= h.Next && h.Clock >= 0 && h.RoundTrip >= 0 && h.Receivers >= 0 && len(h.Calls) <= MaxCalls
	})
}

func FuzzReport(f *testing.F) {
	fuzzPayload(f, goldenReport, func(r Report) bool {
		positions := []Seq{r.Next}
		for _, missing := range r.Missing {
			positions = append(positions, missing.From, missing.To)
		}
		return slices.IsSorted(append(positions, r.Highest)) && r.Echo >= 0 && len(r.Missing) <= MaxRanges
	})
}
