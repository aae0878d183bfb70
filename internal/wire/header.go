// Package wire holds the encodings that peers exchange, as docs/wire-format.md
// lays them out. No input makes a decoder panic.
package wire

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
)

// Version is the protocol version. Peers that differ in it refuse each other.
const Version = 1

const magic = 'H'

// HeaderSize is the length of the clear header that starts every datagram.
const HeaderSize = 24

// Errors of the decoders.
var (
	ErrMalformed = errors.New("malformed encoding")
	ErrForeign   = errors.New("not a Hubless datagram")
	ErrVersion   = errors.New("another protocol version")
)

// An Epoch names one run of one peer. It is random, so no two runs share keys.
type Epoch [12]byte

func (e Epoch) String() string { return hex.EncodeToString(e[:]) }

// MarshalText gives the epoch in hex.
func (e Epoch) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, e[:]), nil }

// UnmarshalText reverses MarshalText.
func (e *Epoch) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(e)) {
		return ErrMalformed
	}
	_, err := hex.Decode(e[:], text)
	return err
}

// A Kind says what a datagram holds.
type Kind uint8

// The kinds of datagram.
const (
	KindData      Kind = iota // a Segment of a stream
	KindHeartbeat             // a Heartbeat
	KindReport                // a Report
	KindGossip                // a memberlist packet
	KindHello                 // a Card that asks for an answer
	KindBeacon                // a Card
	Kinds                     // how many there are
)

// A Stream numbers one of a sender's streams: two for each group.
type Stream uint8

// MaxGroups is how many groups a Stream can tell apart.
const MaxGroups = 128

// StreamOf returns the stream that carries a priority to a group.
func StreamOf(group, priority int) Stream {
	if priority >= firstExpedited {
		return Stream(group<<1 | 1)
	}
	return Stream(group << 1)
}

const firstExpedited = 5

// Group is the index of the group that the stream travels on.
func (s Stream) Group() int { return int(s >> 1) }

// TopPriority is the highest priority that the stream carries.
func (s Stream) TopPriority() int {
	if s&1 == 1 {
		return 9
	}
	return firstExpedited - 1
}

// A Seq counts the datagrams of one stream, or those of one other kind.
type Seq uint64

// A Header is the part of a datagram that is authenticated but not encrypted.
type Header struct {
	Kind   Kind
	Stream Stream
	Epoch  Epoch
	Seq    Seq
}

// Put writes the header to the first HeaderSize bytes of b.
func (h *Header) Put(b []byte) {
	b[0], b[1], b[2], b[3] = magic, Version, byte(h.Kind), byte(h.Stream)
	copy(b[4:16], h.Epoch[:])
	binary.LittleEndian.PutUint64(b[16:], uint64(h.Seq))
}

// Decode reads the header of a datagram.
func (h *Header) Decode(b []byte) error {
	switch {
	case len(b) > 0 && b[0] != magic:
		return ErrForeign
	case len(b) < HeaderSize:
		return ErrMalformed
	case b[1] != Version:
		return ErrVersion
	case Kind(b[2]) >= Kinds:
		return ErrMalformed
	}
	h.Kind, h.Stream, h.Epoch = Kind(b[2]), Stream(b[3]), Epoch(b[4:16])
	h.Seq = Seq(binary.LittleEndian.Uint64(b[16:]))
	return nil
}
