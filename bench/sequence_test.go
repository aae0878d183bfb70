package main

import (
	"bytes"
	"compress/flate"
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
		"second sender": {[]uint64{0, 1 << senderShift, 1, 1<<senderShift | 2}, "lost"},
		"third sender":  {[]uint64{2 << senderShift}, "unknown sender"},
	}
	for name, test := range tests {
		c := newChecker(load{Size: 8, Senders: 2})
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
		c := newChecker(load{Size: 128, Senders: 1})
		if _, err := c.check(make([]byte, size)); err == nil {
			t.Errorf("accepted %d bytes", size)
		}
	}
}

func TestCheckerFollowsTheSender(t *testing.T) {
	const total = 1001
	var stop atomic.Bool
	c := newChecker(load{Size: 128, Senders: 1})
	sent, err := sendSequence(load{Size: c.size, Senders: 1}, 0, &stop, func(payload []byte) error {
		last, err := c.check(payload)
		if last != (c.count == total) || c.count-c.progress.Load() >= progressStep {
			t.Fatalf("after %d messages: last is %v and progress %d", c.count, last, c.progress.Load())
		}
		stop.Store(c.count == total-1)
		return err
	})
	if err != nil || sent != total || c.progress.Load() != total {
		t.Errorf("sent %d and checked %d of %d: %v", sent, c.progress.Load(), total, err)
	}
}

func TestLastPayloadIsThatOfTheLastSenderToEnd(t *testing.T) {
	l := load{Delivery: queued, Size: 16, Senders: 3, Messages: 5}
	c := newChecker(l)
	for sender := range l.Senders {
		sent, err := sendSequence(l, sender, new(atomic.Bool), func(payload []byte) error {
			last, err := c.check(payload)
			if last != (c.count == 15) {
				t.Errorf("after %d messages, last is %v", c.count, last)
			}
			return err
		})
		if sent != l.Messages || err != nil {
			t.Errorf("sender %d: got %d, %v", sender, sent, err)
		}
	}
}

func TestStoredPayloadsDoNotCompress(t *testing.T) {
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestSpeed) // the level is valid
	l := load{Delivery: queued, Size: 1024, Senders: 1, Messages: 200}
	_, err := sendSequence(l, 0, new(atomic.Bool), func(payload []byte) error {
		_, err := packer.Write(payload)
		return err
	})
	if err := errors.Join(err, packer.Close()); err != nil || packed.Len() < 198*l.Size {
		t.Errorf("200 KiB became %d bytes: %v", packed.Len(), err)
	}
}

func TestSenderStopsAtAnError(t *testing.T) {
	refused := errors.New("refused")
	if sent, err := sendSequence(load{Size: 8, Senders: 1}, 0, new(atomic.Bool), func([]byte) error { return refused }); sent != 0 || !errors.Is(err, refused) {
		t.Errorf("got %d, %v", sent, err)
	}
}
