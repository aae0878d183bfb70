package main

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
)

// A payload starts with its sequence number, in eight little-endian bytes,
// counting from 0. In the last payload, the number has endMark set.
const endMark = 1 << 63

// progressStep is how many messages pass between updates of a checker's
// progress. An atomic store for each would cost more than the check.
const progressStep = 16

// sendSequence sends numbered payloads until stop is set, and returns how many.
// It reuses the payload, so send must not keep it.
func sendSequence(size int, stop *atomic.Bool, send func([]byte) error) (uint64, error) {
	payload := make([]byte, size)
	for next := uint64(0); ; next++ {
		number := next
		if stop.Load() {
			number |= endMark
		}
		binary.LittleEndian.PutUint64(payload, number)
		if err := send(payload); err != nil {
			return next, fmt.Errorf("send message %d: %w", next, err)
		}
		if number&endMark != 0 {
			return next + 1, nil
		}
	}
}

// A checker verifies that payloads come whole, once each and in order. One
// goroutine calls check, and any may read progress.
type checker struct {
	size     int
	next     uint64
	ended    bool
	progress atomic.Uint64 // trails next by less than progressStep, and not at all at the end
}

// check reports whether payload is the last, or how it breaks the sequence.
func (c *checker) check(payload []byte) (last bool, err error) {
	if len(payload) != c.size {
		return false, fmt.Errorf("message %d has %d bytes, not %d", c.next, len(payload), c.size)
	}
	marked := binary.LittleEndian.Uint64(payload)
	switch number := marked &^ endMark; {
	case c.ended:
		return false, fmt.Errorf("message %d came after the last", number)
	case number > c.next:
		return false, fmt.Errorf("message %d came when %d was due: lost or reordered", number, c.next)
	case number < c.next:
		return false, fmt.Errorf("message %d came again when %d was due: duplicated", number, c.next)
	}
	c.next++
	c.ended = marked&endMark != 0
	if c.ended || c.next%progressStep == 0 {
		c.progress.Store(c.next)
	}
	return c.ended, nil
}
