package main

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepeatedWarningsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := newTranscript()
		w := warnings{out: out}
		for _, text := range strings.Fields("a a a b a a") {
			w.add(errors.New(text))
		}
		time.Sleep(2 * repeatWindow)
		const want = "hubless: a\nhubless: a (2 more times)\nhubless: b\nhubless: a\nhubless: a (1 more time)\n"
		if out.String() != want {
			t.Errorf("got %q, want %q", out, want)
		}
		if w.add(errors.New("a")); out.String() != want+"hubless: a\n" {
			t.Errorf("after a quiet time, got %q", out)
		}
	})
}
