package wire

import (
	"encoding/binary"
	"time"
)

// A Field is a pointer to a part of a block's metadata. Listing the fields once
// serves for both AppendFields and ReadFields.
type Field any

// AppendFields encodes what the fields point to. An encoding starts with no
// tags, so its order is part of the store's format.
func AppendFields(b []byte, fields ...Field) []byte {
	for _, field := range fields {
		switch v := field.(type) {
		case *bool:
			b = append(b, packFlags(*v))
		case *int:
			b = appendNumbers(b, uint64(*v))
		case *uint64:
			b = binary.LittleEndian.AppendUint64(b, *v)
		case *time.Duration:
			b = appendNumbers(b, uint64(min(max(*v, 0), maxNumber)))
		case *string:
			b = appendField(b, *v)
		case *Epoch:
			b = append(b, v[:]...)
		case *Bits:
			used := len(v)
			for used > 0 && v[used-1] == 0 {
				used--
			}
			b = append(b, byte(used))
			for i := range used {
				b = AppendFields(b, &v[i])
			}
		}
	}
	return b
}

// ReadFields reverses AppendFields, and returns what follows.
func ReadFields(b []byte, fields ...Field) (rest []byte, err error) {
	c := cursor{rest: b}
	for _, field := range fields {
		switch v := field.(type) {
		case *bool:
			*v = c.byte()&1 != 0
		case *int:
			*v = int(c.number())
		case *uint64:
			*v = c.fixed()
		case *time.Duration:
			*v = c.duration()
		case *string:
			*v = string(c.field())
		case *Epoch:
			copy(v[:], c.take(uint64(len(v))))
		case *Bits:
			for i := range c.count(uint64(len(v))) {
				v[i] = c.fixed()
			}
		}
	}
	return c.rest, c.err()
}

// A block is closed when it has BlockItems items or BlockBytes bytes.
const (
	BlockItems = 1024
	BlockBytes = 1 << 20
)

// Bits has one bit for each item of a block.
type Bits [BlockItems / 64]uint64

// Has reports whether bit i is set.
func (b *Bits) Has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }

// Set sets bit i.
func (b *Bits) Set(i int) { b[i/64] |= 1 << (i % 64) }

// Clear clears bit i.
func (b *Bits) Clear(i int) { b[i/64] &^= 1 << (i % 64) }
