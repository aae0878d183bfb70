package api_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"example.com/hubless/api"
)

// everyValue has each type that a map or stream can hold.
func everyValue() []any {
	return []any{
		nil, false, true, int8(-2), int16(-3), int32(-4), int64(math.MinInt64),
		float32(1.5), -2.5, "é", []byte{0xff}, api.Char('€'),
	}
}

func TestValueEncodingIsFixed(t *testing.T) {
	const want = "00 01 02 03fe 04fffd 05fffffffc 068000000000000000 073fc00000 08c004000000000000 0902c3a9 0a01ff 0b20ac"
	m, err := api.Stream(everyValue()...)
	if err != nil || hex.EncodeToString(m.Body) != strings.ReplaceAll(want, " ", "") {
		t.Errorf("stream = %x, %v; want %s", m.Body, err, want)
	}
	m, err = api.Map(map[string]any{"b": true, "a": 1})
	if err != nil || string(m.Body) != "\x01a\x06\x00\x00\x00\x00\x00\x00\x00\x01\x01b\x02" {
		t.Errorf("map = %x, %v", m.Body, err)
	}
}

func TestStreamKeepsTypesAndOwnsItsValues(t *testing.T) {
	want := append(everyValue(), "", []byte{}, strings.Repeat("x", 300))
	m, err := api.Stream(want...)
	if err != nil {
		t.Fatal(err)
	}
	got, err := m.Stream()
	clear(m.Body)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Stream = %#v, %v", got, err)
	}
}

func TestMapKeepsTypes(t *testing.T) {
	want := map[string]any{}
	for i, v := range everyValue() {
		want[strings.Repeat("k", 255-i)] = v
	}
	m, err := api.Map(want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := m.Map(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Map = %#v, %v", got, err)
	}
}

func TestJSONBody(t *testing.T) {
	type order struct{ Count int }
	m, err := api.JSON(order{3})
	if err != nil || m.ContentType != "application/json" || m.Text() != `{"Count":3}` {
		t.Fatalf("JSON = %+v, %v", m, err)
	}
	var got order
	if err := m.JSON(&got); err != nil || got.Count != 3 {
		t.Errorf("decoded %+v, %v", got, err)
	}
	wantError(t, m.JSON(new(int)), api.ErrInvalidMessage)
}

func TestBodiesRefuseBadValues(t *testing.T) {
	_, err := api.Stream(1, uint(2))
	wantError(t, err, api.ErrInvalidMessage, "value 1", "uint")
	_, err = api.Map(map[string]any{"nested": []any{}})
	wantError(t, err, api.ErrInvalidMessage, `"nested"`)
	_, err = api.Map(map[string]any{"": 1})
	wantError(t, err, api.ErrInvalidMessage, "name")
	_, err = api.JSON(math.NaN())
	wantError(t, err, api.ErrInvalidMessage, "NaN")
	_, err = api.Stream(make([]byte, api.MaxBodySize))
	wantError(t, err, api.ErrTooLarge)
}

func TestReadingTheWrongKind(t *testing.T) {
	_, err := api.Text("x").Map()
	wantError(t, err, api.ErrWrongBody, "text, not map")
	_, err = api.Empty().Stream()
	wantError(t, err, api.ErrWrongBody, "none, not stream")
	wantError(t, api.Bytes([]byte("1")).JSON(new(int)), api.ErrWrongBody, "bytes, not json")
}

func TestTruncatedValuesAreErrors(t *testing.T) {
	for _, v := range everyValue() {
		m, err := api.Map(map[string]any{"name": v})
		if err != nil {
			t.Fatal(err)
		}
		for len(m.Body) > 1 {
			m.Body = m.Body[:len(m.Body)-1]
			_, err := m.Map()
			wantError(t, err, api.ErrInvalidMessage, "corrupt")
		}
	}
}

// fuzzBody checks that whatever decodes can be encoded again, stably.
func fuzzBody[T any](f *testing.F, seed T, encode func(T) (api.Message, error), decode func(api.Message) (T, error)) {
	valid, err := encode(seed)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(valid.Body)
	f.Add([]byte("\x01\x01\x09\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	recode := func(m api.Message) (api.Message, error) {
		values, err := decode(m)
		if err != nil {
			return m, err
		}
		return encode(values)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m := api.Message{Kind: valid.Kind, Body: body}
		if _, err := decode(m); errors.Is(err, api.ErrInvalidMessage) {
			return
		}
		once, err1 := recode(m)
		twice, err2 := recode(once)
		if err1 != nil || err2 != nil || !bytes.Equal(once.Body, twice.Body) {
			t.Fatalf("%x became %x (%v), then %x (%v)", body, once.Body, err1, twice.Body, err2)
		}
	})
}

func FuzzStream(f *testing.F) {
	fuzzBody(f, everyValue(), func(v []any) (api.Message, error) { return api.Stream(v...) }, api.Message.Stream)
}

func FuzzMap(f *testing.F) {
	fuzzBody(f, map[string]any{"a": 1, "b": "text", "c": nil}, api.Map, api.Message.Map)
}
