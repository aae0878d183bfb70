package api

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
)

const idPrefix = "ID:"

// IDTextLength is the length of what [ID.String] returns.
const IDTextLength = len(idPrefix) + 40

// An ID identifies one message among those of all peers. IDs are comparable.
type ID struct {
	// Origin identifies one run of the sending peer.
	Origin [12]byte
	// Serial tells apart the messages of one origin.
	Serial uint64
}

// IsZero reports whether id is unset, as on a message not yet sent.
func (id ID) IsZero() bool { return id == ID{} }

// String returns "ID:" and 40 hex digits: the origin, then the serial.
func (id ID) String() string { return string(id.AppendTo(make([]byte, 0, IDTextLength))) }

// AppendTo appends id's String to b.
func (id ID) AppendTo(b []byte) []byte {
	var serial [8]byte
	binary.BigEndian.PutUint64(serial[:], id.Serial)
	return hex.AppendEncode(hex.AppendEncode(append(b, idPrefix...), id.Origin[:]), serial[:])
}

// MarshalText returns id's String.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what [ID.String] returns.
func (id *ID) UnmarshalText(text []byte) error {
	digits, prefixed := bytes.CutPrefix(text, []byte(idPrefix))
	raw, err := hex.AppendDecode(nil, digits)
	if !prefixed || err != nil || len(raw) != len(id.Origin)+8 {
		return fmt.Errorf("%w: %.64q is not a message ID: write %s and 40 hex digits",
			ErrInvalidMessage, text, idPrefix)
	}
	n := copy(id.Origin[:], raw)
	id.Serial = binary.BigEndian.Uint64(raw[n:])
	return nil
}
