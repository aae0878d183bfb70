package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"
)

// A Card says who a peer is and where. It travels as JSON.
type Card struct {
	Epoch   Epoch          `json:"epoch"`
	Name    string         `json:"name"`
	Addr    netip.AddrPort `json:"addr"`
	Mapping string         `json:"mapping"` // a digest of how topics map to groups

	// ID outlasts restarts. Only a peer with a directory has one.
	ID     ID   `json:"id,omitzero"`
	Keeper bool `json:"keeper,omitempty"` // it keeps what others hand over
}

// An ID names a directory. It has the form of an epoch.
type ID = Epoch

// Stored reports whether the peer has a directory.
func (c *Card) Stored() bool { return c.ID != ID{} }

// A Greeting is the first frame that each side sends on a link.
type Greeting struct {
	Card
	// Sent counts its datagrams so far, by kind. Any below are recordings.
	Sent [Kinds]Seq `json:"sent"`
	// Uptime decides which of two peers with one ID may go on.
	Uptime time.Duration `json:"uptime,omitempty"`
}

// A Record is one fact that a peer publishes about itself: a topic pattern
// that it subscribes to, a group that it has joined, or a role that it has.
type Record struct {
	ID      uint64 `json:"id"`
	Version uint64 `json:"version"`
	Deleted bool   `json:"deleted,omitempty"`

	Topic   string `json:"topic,omitempty"`
	Durable bool   `json:"durable,omitempty"` // it fetches the logged messages that it misses

	Group  int    `json:"group,omitempty"`
	Ticket uint64 `json:"ticket,omitempty"` // fresh at each joining; never zero

	Role `json:"role,omitzero"`
}

// A Role is a peer's part in stored messaging.
type Role struct {
	Holds    string `json:"holds,omitempty"`    // a queue
	Consumes string `json:"consumes,omitempty"` // a queue
	// Feed and Selector say what senders put in the consumed queue, if that is a
	// shared subscription that is not durable.
	Feed     string `json:"feed,omitempty"`
	Selector string `json:"selector,omitempty"`
	Logs     bool   `json:"logs,omitempty"` // it has topic logs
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
	frame, err := readSized(r)
	if err != nil {
		return err
	}
	return json.Unmarshal(frame, v)
}

func readSized(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	if size > MaxFrameSize {
		return nil, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
	}
	var frame bytes.Buffer // past a usual size, it grows with what arrives, not with what was announced
	frame.Grow(min(int(size), 8<<20) + bytes.MinRead)
	_, err := io.CopyN(&frame, r, int64(size))
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return frame.Bytes(), err
}

// WriteBulk sends a frame followed by a series of items.
func WriteBulk(w io.Writer, v any, items []byte) error {
	var b bytes.Buffer
	if err := WriteFrame(&b, v); err != nil {
		return err
	}
	_, err := w.Write(append(binary.LittleEndian.AppendUint32(b.Bytes(), uint32(len(items))), items...))
	return err
}

// ReadBulk reverses WriteBulk.
func ReadBulk(r io.Reader, v any) (items []Item, err error) {
	if err := ReadFrame(r, v); err != nil {
		return nil, err
	}
	rest, err := readSized(r)
	for len(rest) > 0 && err == nil {
		var item Item
		item, rest, err = NextItem(rest)
		items = append(items, item)
	}
	return items, err
}
