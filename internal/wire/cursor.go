package wire

import (
	"encoding/binary"
	"math"
	"time"
)

// A cursor reads fields in turn. After the first that does not fit it yields
// zeros, so a decoder checks once, at the end.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.bad = nil, true
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) byte() byte {
	if b := c.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (c *cursor) fixed() uint64 {
	if b := c.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// number reads a varint. Half the range of an int64 is more than any field
// needs, and lets callers add two without overflow.
func (c *cursor) number() uint64 {
	v, n := binary.Uvarint(c.rest)
	if n <= 0 || v > maxNumber {
		c.rest, c.bad = nil, true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

const maxNumber = math.MaxInt64 / 2

func (c *cursor) seq() Seq                { return Seq(c.number()) }
func (c *cursor) duration() time.Duration { return time.Duration(c.number()) }
func (c *cursor) field() []byte           { return c.take(c.number()) }

// count reads the length of a list of at most limit items.
func (c *cursor) count(limit uint64) uint64 {
	n := c.number()
	if n > limit {
		c.bad = true
		return 0
	}
	return n
}

func (c *cursor) err() error {
	if c.bad {
		return ErrMalformed
	}
	return nil
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

func packFlags(flags ...bool) (b byte) {
	for i, set := range flags {
		if set {
			b |= 1 << i
		}
	}
	return b
}

func unpackFlags(b byte, flags ...*bool) {
	for i, flag := range flags {
		*flag = b&(1<<i) != 0
	}
}
