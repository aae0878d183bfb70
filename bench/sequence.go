package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync/atomic"
)

// A payload starts with a header of eight little-endian bytes. From the top,
// its bits are the end mark, set in each sender's last payload; the sender's
// index; and that sender's sequence number, counting from 0. The rest is random.
const (
	headerSize  = 8
	endMark     = 1 << 63
	senderShift = 48
	numberMask  = 1<<senderShift - 1
)

// noiseSize is how many bytes of stored payloads pass before their random part
// repeats. That is too far apart for a store's compression to gain by it.
const noiseSize = 4 << 20

// progressStep is how many messages pass between updates of a checker's
// progress. An atomic store for each would cost more than the check.
const progressStep = 16

// sendSequence sends one sender's payloads until the load is complete or stop is
// set, and returns how many. It reuses payloads, so send must not keep them.
func sendSequence(l load, sender int, stop *atomic.Bool, send func([]byte) error) (uint64, error) {
	payloads := 1
	if l.stored() {
		payloads = max(1, noiseSize/l.Senders/l.Size)
	}
	noise := make([]byte, payloads*l.Size)
	_, _ = rand.Read(noise) // never fails
	var unused []byte
	for next := uint64(0); ; next++ {
		header := uint64(sender)<<senderShift | next
		if next+1 == l.Messages || stop.Load() {
			header |= endMark
		}
		if len(unused) == 0 {
			unused = noise
		}
		binary.LittleEndian.PutUint64(unused, header)
		if err := send(unused[:l.Size]); err != nil {
			return next, fmt.Errorf("send message %d: %w", next, err)
		}
		unused = unused[l.Size:]
		if header&endMark != 0 {
			return next + 1, nil
		}
	}
}

// A checker verifies that payloads come whole, once each and in their sender's
// order. One goroutine calls check, and any may read progress.
type checker struct {
	size     int
	senders  []position
	sending  int // senders whose last payload has not come
	count    uint64
	progress atomic.Uint64 // trails count by less than progressStep, and not at all at the end
}

type position struct {
	next  uint64
	ended bool
}

func newChecker(l load) *checker {
	return &checker{size: l.Size, senders: make([]position, l.Senders), sending: l.Senders}
}

// check reports whether payload is the last of all, or how it breaks the sequence.
func (c *checker) check(payload []byte) (last bool, err error) {
	if len(payload) != c.size {
		return false, fmt.Errorf("message %d has %d bytes, not %d", c.count, len(payload), c.size)
	}
	header := binary.LittleEndian.Uint64(payload)
	sender, number := int(header&^endMark>>senderShift), header&numberMask
	if sender >= len(c.senders) {
		return false, fmt.Errorf("message %d names unknown sender %d", c.count, sender)
	}
	p := &c.senders[sender]
	switch {
	case p.ended:
		return false, fmt.Errorf("sender %d's message %d came after the last", sender, number)
	case number > p.next:
		return false, fmt.Errorf("sender %d's message %d came when %d was due: lost or reordered", sender, number, p.next)
	case number < p.next:
		return false, fmt.Errorf("sender %d's message %d came again when %d was due: duplicated", sender, number, p.next)
	}
	p.next++
	c.count++
	if header&endMark != 0 {
		p.ended = true
		c.sending--
	}
	if c.sending == 0 || c.count%progressStep == 0 {
		c.progress.Store(c.count)
	}
	return c.sending == 0, nil
}
