package api_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/hubless/api"
)

// wantError fails unless err matches target and mentions every phrase.
func wantError(t *testing.T, err, target error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("error = %v, want one matching %q", err, target)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q does not mention %q", err, phrase)
		}
	}
}

func TestParseDestination(t *testing.T) {
	longest := strings.Repeat("x", api.MaxDestinationLength)
	for _, c := range []struct {
		in, name, text string
		queue, pattern bool
	}{
		{in: "a.b", name: "a.b", text: "a.b"},
		{in: "topic:a.b", name: "a.b", text: "a.b"},
		{in: "QueuE:Orders", name: "Orders", text: "queue:Orders", queue: true},
		{in: "TOPIC:Queue:x", name: "Queue:x", text: "topic:Queue:x"},
		{in: "topic:topic:", name: "topic:", text: "topic:topic:"},
		{in: "queue:queue:x", name: "queue:x", text: "queue:queue:x", queue: true},
		{in: "a.*.c", name: "a.*.c", text: "a.*.c", pattern: true},
		{in: "*.>", name: "*.>", text: "*.>", pattern: true},
		{in: ">", name: ">", text: ">", pattern: true},
		{in: "価格.\ufffd", name: "価格.\ufffd", text: "価格.\ufffd"},
		{in: "queue:" + longest, name: longest, text: "queue:" + longest, queue: true},
	} {
		d, err := api.ParseDestination(c.in)
		if err != nil || d.Name() != c.name || d.String() != c.text ||
			d.IsQueue() != c.queue || d.IsPattern() != c.pattern || d.IsZero() {
			t.Errorf("%q gave %#v, %v; want %+v", c.in, d, err, c)
		}
	}
}

func TestBadNamesGiveTheirCause(t *testing.T) {
	for in, cause := range map[string]string{
		"": "name is empty", "queue:": "name is empty", "topic:": "name is empty",
		".a": "segment is empty", "a.": "segment is empty", "a..b": "segment is empty",
		"a b": "white space", "a\u00a0b": "white space", "a\n": "control", "a\x7f": "control", "a\u0080": "control",
		"a\xff": "UTF-8", "a\xef\xbf": "UTF-8",
		"a*": "whole segment", "*a": "whole segment", "a.**": "whole segment", "a.b>": "whole segment",
		"a.>.b": "last segment", "queue:a.*": "queue's name", "queue:>": "queue's name",
		strings.Repeat("x", api.MaxDestinationLength+1): "(256 bytes): the name is longer than 255",
	} {
		_, err := api.ParseDestination(in)
		wantError(t, err, api.ErrInvalidDestination, cause)
	}
}

func TestDestinationAsText(t *testing.T) {
	want := []api.Destination{{}, api.Topic("queue:a"), api.Queue("a"), api.Topic("a.>")}
	text, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got []api.Destination
	if err := json.Unmarshal(text, &got); err != nil || !slices.Equal(got, want) || !got[0].IsZero() {
		t.Errorf("%s gave %v, %v", text, got, err)
	}
	_, err = api.Topic("a b").MarshalText()
	wantError(t, err, api.ErrInvalidDestination)
	wantError(t, new(api.Destination).UnmarshalText([]byte("a b")), api.ErrInvalidDestination)
}

func FuzzDestination(f *testing.F) {
	for _, seed := range []string{"a.b", "Queue:a", "topic:queue:a", "*.>", "a..b", "\xff", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, d := range []api.Destination{api.Topic(name), api.Queue(name)} {
			parsed, err := api.ParseDestination(d.String())
			if valid := d.Validate() == nil; valid != (err == nil) || valid && parsed != d {
				t.Fatalf("%#v parsed back as %#v, %v", d, parsed, err)
			}
		}
	})
}
