package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// numbers returns the lines from first to last.
func numbers(first, last int) string {
	var lines strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintln(&lines, n)
	}
	return lines.String()
}

// prints runs a command to its end, and checks its standard output.
func (s *site) prints(want string, args ...string) *process {
	s.t.Helper()
	p := s.start(0, args...).exit(0)
	return p.printed(p.stdout, want)
}

// records runs a command with --json to its end.
func (s *site) records(args ...string) (all []record) {
	s.t.Helper()
	for line := range strings.Lines(s.start(0, append(args, "--json")...).exit(0).stdout.String()) {
		var r record
		must(s.t, json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	return all
}

// hold keeps a directory open until the test ends.
func (s *site) hold(dir string) *process {
	s.t.Helper()
	return s.ready(0, "receive", "--dir", dir, "idle")
}

func TestQueueWaitsInTheDirectory(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	const total = 2*sendWindow + 10
	s.start(0, "send", "--dir", dir, "queue:q").feed(numbers(1, total)).
		exit(0, fmt.Sprintf(`%d messages for "queue:q" stayed in %q`, total, dir))

	s.prints(numbers(1, 5000), "receive", "--dir", dir, "--count", "5000", "queue:q")
	s.hold(dir)
	s.prints(numbers(5001, total-2), "receive", "--count", fmt.Sprint(total-5002), "queue:q")
	for i, r := range s.records("receive", "--count", "2", "queue:q") {
		if r.Body != fmt.Sprint(total-1+i) || r.Redelivered || r.DeliveryCount != 1 || r.Mode != "persistent" {
			t.Errorf("what --count left came as %+v", r)
		}
	}
	s.prints("", "browse", "queue:q")
}

func TestQueueWithoutADirectoryNeedsAConsumer(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	s.start(0, "send", "queue:q").feed("a\n").exit(exitFailure, "nobody to take", "0 lines confirmed")

	receiver := s.ready(0, "receive", "--count", "3", "queue:q")
	s.start(0, "send", "queue:q", "a").exit(0)
	sender := s.start(0, "send", "--dir", dir, "queue:q")
	sender.write("b\n")
	receiver.await(receiver.stdout, "b\n") // while the input is still open
	sender.feed("").exit(0).printed(sender.stderr, "")
	s.start(0, "send", "queue:q").feed("c\nd\n").exit(exitFailure, "not confirmed", "0 lines confirmed, and the next 2 in doubt")
	receiver.exit(0).printed(receiver.stdout, "a\nb\nc\n")
}

func TestDurableSubscriptionOutlastsBothSides(t *testing.T) {
	here, there, s := t.TempDir(), t.TempDir(), onLoopback(t)
	receive := func(count string) []string {
		return []string{"receive", "--dir", here, "--name", "auditor", "--durable", "audit", "--count", count, "pay.*"}
	}
	first := s.ready(0, receive("1")...)
	s.start(0, "send", "--dir", there, "pay.in", "1").exit(0)
	first.exit(0).printed(first.stdout, "1\n")

	s.start(0, "send", "--dir", there, "pay.out").feed(numbers(2, 4)).exit(0, `3 messages for the subscription "audit" of "auditor" stayed`)
	s.hold(there)
	s.prints("2\n", receive("1")...)
	s.prints("3\n4\n", receive("2")...)

	s.start(0, "send", "pay.in", "x").exit(exitFailure, "nobody to take", "audit")
	s.start(0, "send", "--transient", "pay.in", "x").exit(0)
	s.start(0, "unsubscribe", "audit").exit(exitFailure, "not found", "directory")
	s.prints("removed the subscription \"audit\"\n", "unsubscribe", "--dir", here, "audit")
	s.start(0, "send", "pay.in", "x").exit(0)
}

func TestSharedSubscriptionDividesTheMessages(t *testing.T) {
	s := onLoopback(t)
	a := s.ready(0, "receive", "--shared", "pool", "--count", "5", "jobs")
	b := s.ready(0, "receive", "--shared", "pool", "--count", "5", "jobs")
	s.start(0, "send", "jobs").feed(numbers(0, 9)).exit(0)
	got := slices.Sorted(strings.Lines(a.exit(0).stdout.String() + b.exit(0).stdout.String()))
	if strings.Join(got, "") != numbers(0, 9) {
		t.Errorf("the two printed %q", got)
	}
}

func TestSharedDurableSubscriptionWaitsForAnyPeer(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	receive := []string{"receive", "--shared", "pool", "--durable", "pool", "jobs"}
	s.prints("", append(receive, "--dir", dir, "--timeout", "1ms")...)
	s.start(0, "send", "--dir", dir, "jobs", "later").exit(0, `1 message for the subscription "pool" stayed`)
	s.hold(dir)
	s.prints("later\n", append(receive, "--count", "1")...)
	s.prints("removed the subscription \"pool\"\n", "unsubscribe", "pool")
}

func TestSelectBrowseAndPurge(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	s.env = append(s.env, "HUBLESS_DIR="+dir)
	s.start(0, "send", "--property", "n=2", "queue:q").feed("a\nb\n").exit(0)
	s.start(0, "send", "--property", "n=5", "--property", "note=x,y=z", "--type", "order", "--correlation-id", "c1",
		"--reply-to", "queue:answers", "queue:q", "c").exit(0)

	s.prints("a\nb\nc\n", "browse", "queue:q")
	s.prints("a\n", "browse", "--count", "1", "queue:q")
	for _, command := range []string{"browse", "receive"} {
		got := s.records(command, "--selector", "n > 3", "--count", "1", "queue:q")
		if len(got) != 1 || got[0].Body != "c" || got[0].Redelivered || got[0].Type != "order" || got[0].CorrelationID != "c1" ||
			got[0].ReplyTo != "queue:answers" || !reflect.DeepEqual(got[0].Properties, map[string]any{"n": 5.0, "note": "x,y=z"}) {
			t.Errorf("%s printed %+v", command, got)
		}
	}
	s.prints("removed 2 messages from \"queue:q\"\n", "purge", "--yes", "queue:q")
	s.prints("", "browse", "queue:q")
}

func TestSelectorOnAPlainTopic(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	receiver := s.ready(0, "receive", "--selector", "n > 3", "--count", "1", "--json", "t")
	s.start(0, "send", "--property", "n:string=5", "t", "text").exit(0)
	s.start(0, "send", "--dir", dir, "--transient", "--property", "n=5", "t", "number").exit(0)
	receiver.exit(0).await(receiver.stdout, `"body":"number"`)
	receiver.await(receiver.stdout, `"mode":"transient"`)
}

func TestLockedDirectoryIsRefused(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	s.hold(dir)
	s.start(0, "send", "--dir", dir, "queue:q", "x").exit(exitFailure, "directory in use")
	s.start(0, "bench", "--dir", dir, "--duration", "10ms").exit(0)
}

func TestWhatWasNotWrittenIsNotAcknowledged(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	s.start(0, "send", "--dir", dir, "queue:q").feed("a\nb\n").exit(0)
	reader, writer, err := os.Pipe()
	must(t, errors.Join(err, reader.Close()))
	receiver := s.command(0, "receive", "--dir", dir, "queue:q")
	receiver.Stdout = writer
	receiver.start().exit(0)
	must(t, writer.Close())
	s.prints("a\nb\n", "receive", "--dir", dir, "--count", "2", "queue:q")
}
