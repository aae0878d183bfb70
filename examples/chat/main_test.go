package main

import (
	"context"
	"io"
	"testing"
	"time"

	"example.com/hubless/internal/lan/lantest"
	"example.com/hubless/peer"
)

func TestMain(m *testing.M) { lantest.Main(m) }

// A screen passes on each line that is printed.
type screen chan string

func (s screen) Write(line []byte) (int, error) {
	s <- string(line)
	return len(line), nil
}

func TestTwoPeopleSeeEachOtherButNotThemselves(t *testing.T) {
	lantest.Private(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expect := func(s screen, want string) {
		t.Helper()
		select {
		case got := <-s:
			if got != want+"\n" {
				t.Fatalf("the screen shows %q, want %q", got, want)
			}
		case <-ctx.Done():
			t.Fatalf("%q never appeared", want)
		}
	}
	key, done := peer.NewKey(), make(chan error, 2)
	join := func(name string) (io.WriteCloser, screen) {
		in, keyboard := io.Pipe()
		s := make(screen, 16)
		go func() { done <- chat(ctx, peer.Config{Name: name, Key: key}, "lobby", in, s) }()
		expect(s, "You are "+name+" in lobby. Type a line, or Ctrl-C to leave.")
		return keyboard, s
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	leftKeys, left := join("left")
	rightKeys, right := join("right")

	_, err := io.WriteString(leftKeys, "hello\x1b[2J\n")
	must(err)
	expect(right, "left: hello [2J")

	// The last line arrives although its sender leaves at once.
	_, err = io.WriteString(rightKeys, "bye\n")
	must(err)
	must(rightKeys.Close())
	must(<-done)
	expect(left, "right: bye")

	cancel()
	must(<-done)
	must(leftKeys.Close())
}
