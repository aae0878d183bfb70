package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/netip"
	"reflect"
	"testing"
	"testing/iotest"
)

const (
	goldenGreeting = `{"epoch":"0102030405060708090a0b0c","name":"n","addr":"10.0.0.1:8671","mapping":"m","sent":[0,1,2,3,4,5]}`
	goldenUpdate   = `{"have":1,"since":2,"version":5,"records":[{"id":3,"version":3,"topic":"a.*"},` +
		`{"id":4,"version":4,"group":7,"ticket":18446744073709551615},{"id":2,"version":5,"deleted":true}],"salt":9,"leaving":true}`
)

func frameOf(text string) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(text)+1)), text+"\n"...)
}

func checkFrame[T any](t *testing.T, value T, golden string) {
	t.Helper()
	var link bytes.Buffer
	if err := WriteFrame(&link, value); err != nil || !bytes.Equal(link.Bytes(), frameOf(golden)) {
		t.Errorf("written as %q, %v, want %q", link.Bytes(), err, frameOf(golden))
	}
	link.WriteString("next")
	var got T
	if err := ReadFrame(iotest.HalfReader(&link), &got); err != nil || !reflect.DeepEqual(got, value) || link.String() != "next" {
		t.Errorf("read as %+v, %v, leaving %q", got, err, link.String())
	}
}

func TestFrames(t *testing.T) {
	checkFrame(t, Greeting{
		Card: Card{Epoch: testEpoch(), Name: "n", Addr: netip.MustParseAddrPort("10.0.0.1:8671"), Mapping: "m"},
		Sent: [Kinds]Seq{0, 1, 2, 3, 4, 5},
	}, goldenGreeting)
	checkFrame(t, Update{Have: 1, Since: 2, Version: 5, Salt: 9, Leaving: true, Records: []Record{
		{ID: 3, Version: 3, Topic: "a.*"},
		{ID: 4, Version: 4, Group: 7, Ticket: math.MaxUint64},
		{ID: 2, Version: 5, Deleted: true},
	}}, goldenUpdate)
}

func TestBadFramesAreRefused(t *testing.T) {
	huge := binary.LittleEndian.AppendUint32(nil, MaxFrameSize+1)
	if err := ReadFrame(bytes.NewReader(huge), new(Update)); !errors.Is(err, ErrMalformed) {
		t.Errorf("a huge frame: got %v", err)
	}
	for _, text := range []string{"", "{", `{"epoch":"01"}`, `{"epoch":"zz02030405060708090a0b0c"}`, `{"addr":"x"}`} {
		if ReadFrame(bytes.NewReader(frameOf(text)), new(Greeting)) == nil {
			t.Errorf("accepted %q", text)
		}
	}
}

func TestTruncatedFrameIsNotACleanEnd(t *testing.T) {
	frame := frameOf(goldenUpdate)
	want := io.EOF
	for size := range frame {
		if err := ReadFrame(bytes.NewReader(frame[:size]), new(Update)); !errors.Is(err, want) {
			t.Fatalf("after %d bytes: got %v, want %v", size, err, want)
		}
		want = io.ErrUnexpectedEOF
	}
}

// reframe writes again what a frame decodes to, or returns nil if it is refused.
func reframe[T any](t *testing.T, frame []byte) []byte {
	var value T
	if ReadFrame(bytes.NewReader(frame), &value) != nil {
		return nil
	}
	var again bytes.Buffer
	if err := WriteFrame(&again, value); err != nil {
		t.Fatal(err)
	}
	return again.Bytes()
}

func FuzzFrame(f *testing.F) {
	f.Add(frameOf(goldenGreeting))
	f.Add(frameOf(goldenUpdate))
	f.Fuzz(func(t *testing.T, frame []byte) {
		for _, cycle := range []func(*testing.T, []byte) []byte{reframe[Greeting], reframe[Update]} {
			if first := cycle(t, frame); !bytes.Equal(cycle(t, first), first) {
				t.Errorf("%q does not survive a round trip", first)
			}
		}
	})
}
