package main

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"
)

// A slowPublisher confirms a send only when it is awaited, and refuses one of them.
type slowPublisher struct {
	publisher
	sent, confirmed, mostWaiting, refuse int
}

func (p *slowPublisher) publishAsync([]byte) (int, error) {
	p.sent++
	p.mostWaiting = max(p.mostWaiting, p.sent-p.confirmed)
	return p.sent, nil
}

func (p *slowPublisher) await(receipt int) error {
	if p.confirmed++; receipt != p.confirmed || receipt == p.refuse {
		return errors.New("refused")
	}
	return nil
}

func TestWindowBoundsAndAwaitsEverySend(t *testing.T) {
	for _, refuse := range []int{0, 1, 10} {
		slow := &slowPublisher{refuse: refuse}
		p := withWindow(slow, 4)
		var err error
		for range 10 {
			err = errors.Join(err, p.publish(nil))
		}
		err = errors.Join(err, p.flush())
		if (err != nil) != (refuse > 0) || slow.mostWaiting != 4 || slow.confirmed != slow.sent {
			t.Errorf("got %v after %+v", err, *slow)
		}
	}
}

// A waitingMessages holds one sender's messages, and notes the count at each acknowledgment.
type waitingMessages struct {
	received, total uint64
	acknowledged    []uint64
}

func (w *waitingMessages) receive(bool) ([]byte, bool, error) {
	if w.received == w.total {
		return nil, false, nil
	}
	header := w.received
	if w.received++; w.received == w.total {
		header |= endMark
	}
	return binary.LittleEndian.AppendUint64(nil, header), true, nil
}

func (w *waitingMessages) acknowledge() error {
	w.acknowledged = append(w.acknowledged, w.received)
	return nil
}

func TestBatchEndsWhenFullOrNothingWaits(t *testing.T) {
	w := &waitingMessages{total: ackBatch + 7}
	c := newChecker(load{Size: headerSize, Senders: 1})
	for _, want := range []bool{false, true} {
		if last, err := consumeBatch(w, c); last != want || err != nil {
			t.Fatalf("got %v, %v, want %v", last, err, want)
		}
	}
	if !slices.Equal(w.acknowledged, []uint64{ackBatch, w.total}) {
		t.Errorf("acknowledged at %v", w.acknowledged)
	}
}
