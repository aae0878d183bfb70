package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
)

// A Card says who a peer is and where. It travels as JSON.
type Card struct {
	Epoch   Epoch          `json:"epoch"`
	Name    string         `json:"name"`
	Addr    netip.AddrPort `json:"addr"`
	Mapping string         `json:"mapping"` // a digest of how topics map to groups
}

// A Greeting is the first frame that each side sends on a link.
type Greeting struct {
	Card
	// Sent counts its datagrams so far, by kind. Any below are recordings.
	Sent [Kinds]Seq `json:"sent"`
}

// A Record is one fact that a peer publishes about itself: either a topic
// pattern that it subscribes to, or a group that it has joined.
type Record struct {
	ID      uint64 `json:"id"`
	Version uint64 `json:"version"`
	Deleted bool   `json:"deleted,omitempty"`

	Topic string `json:"topic,omitempty"`

	Group  int    `json:"group,omitempty"`
	Ticket uint64 `json:"ticket,omitempty"` // fresh at each joining; never zero
}

// An Update carries a peer's changes to one that has seen some earlier version.
type Update struct {
	// Have is the version of the other side's records that the writer holds.
	Have uint64 `json:"have"`
	// Records brings a reader from version Since to Version. With Since zero
	// they replace all that it holds.
	Since   uint64   `json:"since"`
	Version uint64   `json:"version"`
	Records []Record `json:"records,omitempty"`
	// Salt is what the reader must XOR into the writer's tickets when it calls
	// them. It changes if the writer forgets the reader, and so its positions.
	Salt uint64 `json:"salt"`
	// Leaving says that the writer is closing, for good.
	Leaving bool `json:"leaving,omitempty"`
}

// MaxFrameSize bounds one frame on a link.
const MaxFrameSize = 256 << 20

// WriteFrame sends v on a link: a length, then JSON.
func WriteFrame(w io.Writer, v any) error {
	frame := bytes.NewBuffer(make([]byte, RecordHeaderSize, 256))
	if err := json.NewEncoder(frame).Encode(v); err != nil {
		return err
	}
	EndRecord(frame.Bytes())
	_, err := frame.WriteTo(w)
	return err
}

// ReadFrame reads exactly one frame into v. It returns io.EOF only between frames.
func ReadFrame(r io.Reader, v any) error {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return err
	}
	if size > MaxFrameSize {
		return fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
	}
	var frame bytes.Buffer // grows with what arrives, not with what was announced
	if _, err := io.CopyN(&frame, r, int64(size)); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	return json.Unmarshal(frame.Bytes(), v)
}
