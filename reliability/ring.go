package reliability

// A ring stores one T for each sequence number in a sliding range. It grows with
// the range, so a quiet stream takes little memory.
type ring[T any] struct {
	slots []T // a power of two long
}

func (r *ring[T]) at(seq Seq) *T { return &r.slots[seq&Seq(len(r.slots)-1)] }

// reserve makes room for [from, to). Slots outside the live range must be zero.
func (r *ring[T]) reserve(from, to Seq) {
	if int(to-from) <= len(r.slots) {
		return
	}
	size := max(len(r.slots), 16)
	for size < int(to-from) {
		size *= 2
	}
	grown := ring[T]{slots: make([]T, size)}
	for i := range Seq(len(r.slots)) {
		*grown.at(from + i) = *r.at(from + i)
	}
	*r = grown
}

// A stock recycles datagram buffers, the latest first while it is still in cache.
type stock [][]byte

// bufferSize fits any datagram on a 1,500-byte link.
const bufferSize = 1472

func (s *stock) get() []byte {
	last := len(*s) - 1
	if last < 0 {
		return make([]byte, 0, bufferSize)
	}
	b := (*s)[last]
	*s = (*s)[:last]
	return b
}

func (s *stock) put(b []byte) { *s = append(*s, b[:0]) }
