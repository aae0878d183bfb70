package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func TestUsageErrorsOpenNoPeer(t *testing.T) {
	s := onLoopback(t)
	for line, cause := range map[string]string{
		"sned t":                           "unknown command",
		"send":                             "no destination",
		"send t a b":                       `unexpected argument "b"`,
		"send --colour t":                  "unknown flag",
		"send a..b x":                      "segment is empty",
		"send a.* x":                       "wildcards are for receiving",
		"send --reply-to a.* t x":          "--reply-to",
		"send --property n t x":            "NAME=VALUE",
		"receive --selector n> t":          "column 3",
		"receive --durable d t":            "--dir",
		"receive --durable= --dir d t":     "name",
		"receive --shared s queue:q":       "is a queue",
		"receive --shared s --durable d t": "same name",
		"browse t":                         "name a queue",
		"browse --selector ( queue:q":      "invalid selector",
		"browse --count 0 queue:q":         "--count",
		"purge queue:q":                    "--yes",
		"purge --yes t":                    "name a queue",
		"unsubscribe":                      "name",
		"bench send queue:q":               "name a topic",
		"send --priority 10 t x":           "0 to 9",
		"send --ttl -1s t x":               "negative",
		"send --port 70000 t x":            "from 1 to 65535",
		"send --group a=10.0.0.1 t x":      "multicast address",
		"send --config absent.toml t x":    "absent.toml",
		"receive a.>.b":                    "last segment",
		"receive --count 0 t":              "--count",
		"receive --timeout 5 t":            "--timeout",
		"keygen file":                      "file",
		"bench --size 7":                   "--size",
		"bench --receivers 65":             "at most 64",
		"bench send --duration 0s":         "--duration",
		"bench receive --timeout -1s a.b":  "--timeout",
	} {
		p := s.start(0, strings.Fields(line)...).exit(exitUsage, cause, "--help")
		p.printed(p.stdout, "")
	}
	// Opening a peer would have made the default key.
	if files, err := os.ReadDir(s.home); err != nil || len(files) > 0 {
		t.Errorf("the home directory holds %v, %v; want nothing", files, err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	s := onLoopback(t)
	s.start(0, "send", "--interface", "nosuch0", "t", "x").exit(exitFailure, "nosuch0")
	for _, key := range []string{filepath.Join(s.home, "absent"), t.TempDir(), writeFile(t, "not a key")} {
		s.start(0, "receive", "--key-file", key, "t").exit(exitFailure, filepath.Base(key))
	}
}

func TestKeygen(t *testing.T) {
	s := onLoopback(t)
	printed := s.start(0, "keygen").exit(0).stdout.String()
	_, err := peer.ParseKey(strings.TrimSuffix(printed, "\n"))
	must(t, err)

	path := filepath.Join(s.home, "lan.key")
	p := s.start(0, "keygen", "--key-file", path).exit(0)
	p.printed(p.stdout, "")
	first, err := os.ReadFile(path)
	must(t, err)
	s.start(0, "keygen", "--key-file", path).exit(exitFailure, "lan.key")
	second, err := os.ReadFile(path)
	must(t, err)
	if string(first) != string(second) || strings.TrimSpace(string(first)) == strings.TrimSpace(printed) {
		t.Errorf("printed %q, wrote %q, and left %q", printed, first, second)
	}
	s.start(0, "send", "--key-file", path, "t", "x").exit(0)
}

func TestSendAndReceiveQuietlyWithNoSetUp(t *testing.T) {
	s := onLoopback(t)
	receiver := s.ready(0, "receive", "--count", "3", "a.*")
	sender := s.start(0, "send", "a.b")
	sender.write("one\n")
	receiver.await(receiver.stdout, "one\n") // while the input is still open
	sender.feed("two").exit(0).printed(sender.stderr, "")
	s.start(0, "send", "b.b", "elsewhere").exit(0)
	s.start(0, "send", "a.c", "").exit(0)
	receiver.exit(0).printed(receiver.stdout, "one\ntwo\n\n").printed(receiver.stderr, "ready\n")
}

func TestTimeout(t *testing.T) {
	s := onLoopback(t)
	s.start(0, "receive", "--timeout", "50ms", "t").exit(0)
	s.start(0, "receive", "--timeout", "50ms", "--count", "2", "t").exit(exitFailure, "timed out", "0 of 2")
}

func TestHeadersReachTheReceiver(t *testing.T) {
	s := onLoopback(t)
	receiver := s.ready(0, "receive", "--count", "2", "--json", ">")
	s.env = append(s.env, "HUBLESS_NAME=variable", "HUBLESS_CONFIG="+writeFile(t, `name = "file"`))
	s.start(0, "send", "--priority", "2", "--ttl", "1h", "--transient", "a.b").feed("text\n\xff\n").exit(0)
	lines := json.NewDecoder(strings.NewReader(receiver.exit(0).stdout.String()))
	for _, want := range []record{{Kind: "text", Body: "text"}, {Kind: "bytes", BodyBase64: []byte{0xff}}} {
		var expiration time.Time
		got := record{Expiration: &expiration}
		must(t, lines.Decode(&got))
		if got.Kind != want.Kind || got.Body != want.Body || string(got.BodyBase64) != string(want.BodyBase64) ||
			got.Sender != "variable" || got.Destination != api.Topic("a.b") || got.Priority != 2 ||
			got.Mode != "transient" || got.ID.IsZero() || expiration.Sub(got.Timestamp).Round(time.Hour) != time.Hour {
			t.Errorf("got %+v, expiring at %v", got, expiration)
		}
	}
}

func TestOverlongLineFailsAfterTheRestIsDelivered(t *testing.T) {
	s := onLoopback(t)
	receiver := s.ready(0, "receive", "--count", "1", "t")
	s.start(0, "send", "t").feed("before\n"+strings.Repeat("x", api.MaxBodySize+1)).exit(exitFailure, "line 2", "64 MiB")
	receiver.exit(0).printed(receiver.stdout, "before\n")
}

func TestClosedPipeEndsTheReceiver(t *testing.T) {
	s := onLoopback(t)
	reader, writer, err := os.Pipe()
	must(t, err)
	receiver := s.command(0, "receive", "t")
	receiver.Stdout = writer
	receiver.start().await(receiver.stderr, "ready\n")
	must(t, errors.Join(reader.Close(), writer.Close()))
	s.start(0, "send", "t", "x").exit(0)
	receiver.exit(0).printed(receiver.stderr, "ready\n")
}

func TestReportIsOneLine(t *testing.T) {
	var out strings.Builder
	report(&out, errors.Join(errors.New("é\x1b[2J\r"), errors.New("second\n")))
	if want := `hubless: é\x1b[2J\r; second` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
