package main

import (
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
)

func TestCheckerFindsEveryBreakInTheSequence(t *testing.T) {
	tests := map[string]struct {
		numbers []uint64
		want    string // in the error for the last number
	}{
		"late start":    {[]uint64{1}, "lost"},
		"lost":          {[]uint64{0, 1, 3}, "lost"},
		"lost tail":     {[]uint64{0, 2 | endMark}, "lost"},
		"duplicated":    {[]uint64{0, 1, 1}, "duplicated"},
		"old":           {[]uint64{0, 1, 2, 0}, "duplicated"},
		"after the end": {[]uint64{0, 1 | endMark, 2}, "after the last"},
	}
	for name, test := range tests {
		c := checker{size: 8}
		for i, number := range test.numbers {
			_, err := c.check(binary.LittleEndian.AppendUint64(nil, number))
			if i < len(test.numbers)-1 && err != nil {
				t.Errorf("%s: refused too soon: %v", name, err)
			}
			if i == len(test.numbers)-1 && (err == nil || !strings.Contains(err.Error(), test.want)) {
				t.Errorf("%s: got %v, want %q", name, err, test.want)
			}
		}
	}
}

func TestCheckerRefusesTheWrongSize(t *testing.T) {
	for _, size := range []int{0, 7, 127, 129} {
		c := checker{size: 128}
		if _, err := c.check(make([]byte, size)); err == nil {
			t.Errorf("accepted %d bytes", size)
		}
	}
}

func TestCheckerFollowsTheSender(t *testing.T) {
	const total = 1001
	var stop atomic.Bool
	c := checker{size: 128}
	sent, err := sendSequence(c.size, &stop, func(payload []byte) error {
		last, err := c.check(payload)
		if last != (c.next == total) || c.next-c.progress.Load() >= progressStep {
			t.Fatalf("after %d messages: last is %v and progress %d", c.next, last, c.progress.Load())
		}
		stop.Store(c.next == total-1)
		return err
	})
	if err != nil || sent != total || c.progress.Load() != total {
		t.Errorf("sent %d and checked %d of %d: %v", sent, c.progress.Load(), total, err)
	}
}

func TestSenderStopsAtAnError(t *testing.T) {
	refused := errors.New("refused")
	if sent, err := sendSequence(8, new(atomic.Bool), func([]byte) error { return refused }); sent != 0 || !errors.Is(err, refused) {
		t.Errorf("got %d, %v", sent, err)
	}
}
