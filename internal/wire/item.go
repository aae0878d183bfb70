package wire

import (
	"encoding/binary"
	"time"

	"example.com/hubless/api"
)

// An Item is one message as a store keeps it: a record that says who sent it and
// when, around a message record of its own. Times are on its holder's store clock.
type Item []byte

const (
	atOrigin       = RecordHeaderSize
	atDeadline     = atOrigin + len(Epoch{})
	atStored       = atDeadline + 8
	atItemFlags    = atStored + 8
	atSenderLength = atItemFlags + 1
	atSender       = atSenderLength + 1
)

// A serial's top byte is its stream. These bits keep apart the messages that
// are numbered by a topic log, whose position is the rest, and by queues.
const (
	LoggedSerial = 1 << 55
	QueuedSerial = 1 << 54
)

// Position is a logged message's place in its log, from 1, or else zero.
func Position(serial uint64) uint64 {
	if serial&LoggedSerial == 0 {
		return 0
	}
	return serial & (QueuedSerial - 1)
}

// Times are when an item was first stored, and when it expires, or zero for never.
type Times struct{ Stored, Deadline time.Duration }

// AppendItem encodes a message with all its headers set after b.
func AppendItem(b []byte, m *api.Message, times Times) Item {
	start := len(b)
	b = append(append(b, 0, 0, 0, 0), m.ID.Origin[:]...)
	b = binary.LittleEndian.AppendUint64(b, uint64(times.Deadline))
	b = binary.LittleEndian.AppendUint64(b, uint64(times.Stored))
	b = append(append(b, 0, byte(len(m.Sender))), m.Sender...)
	b = AppendMessage(b, m.Destination, m, Stamp{Serial: m.ID.Serial, Timestamp: m.Timestamp.UnixMicro()})
	EndRecord(b[start:])
	return b
}

// GapItem stands in a queue where messages may be missing.
func GapItem(gap *api.GapError, now time.Duration) Item {
	m := api.Text(gap.Reason)
	m.Destination, m.Sender = gap.Destination, gap.Sender
	item := AppendItem(nil, &m, Times{Stored: now})
	item[atItemFlags] = 1
	return item
}

// NextItem splits off the first of a series of items. Once it has accepted an
// item, its methods are safe.
func NextItem(items []byte) (item Item, rest []byte, err error) {
	if len(items) <= atSender || RecordSize(items) > len(items) {
		return nil, nil, ErrMalformed
	}
	size := RecordSize(items)
	if item = items[:size:size]; size <= atSender+int(items[atSenderLength]) {
		return nil, nil, ErrMalformed
	}
	if name, _ := Route(item.record()); name == nil {
		return nil, nil, ErrMalformed
	}
	return item, items[size:], nil
}

func (i Item) record() []byte { return i[atSender+int(i[atSenderLength]):] }

// IsGap reports whether GapItem made the item.
func (i Item) IsGap() bool { return i[atItemFlags]&1 != 0 }

// Priority is the message's priority.
func (i Item) Priority() int { return int(i.record()[atPriority]) }

// Serial is that of the message's ID.
func (i Item) Serial() uint64 { return binary.LittleEndian.Uint64(i.record()[atSerial:]) }

// Times are the item's times.
func (i Item) Times() Times {
	return Times{
		Stored:   time.Duration(binary.LittleEndian.Uint64(i[atStored:])),
		Deadline: time.Duration(binary.LittleEndian.Uint64(i[atDeadline:])),
	}
}

// Expired reports whether the deadline has passed.
func (t Times) Expired(now time.Duration) bool { return t.Deadline != 0 && t.Deadline <= now }

// Rebase moves the times to a clock that is ahead by offset.
func (i Item) Rebase(offset time.Duration) {
	t := i.Times()
	binary.LittleEndian.PutUint64(i[atStored:], uint64(t.Stored+offset))
	if t.Deadline != 0 {
		binary.LittleEndian.PutUint64(i[atDeadline:], uint64(max(t.Deadline+offset, 1)))
	}
}

// ReadItem decodes an item into Message, all but its expiration.
func (r *Reader) ReadItem(i Item) error {
	r.Message.ID.Origin = Epoch(i[atOrigin:])
	update(&r.Message.Sender, i[atSender:atSender+int(i[atSenderLength])])
	if err := r.Open(i.record()); err != nil {
		return err
	}
	return r.Next()
}

// MaxLifetime keeps deadlines from overflowing.
const MaxLifetime = 100 * 365 * 24 * time.Hour

// Deadline is when a message that is sent now expires, or zero for never.
func Deadline(m *api.Message, now time.Duration) time.Duration {
	if m.TimeToLive == 0 && m.Expiration.IsZero() {
		return 0
	}
	lifetime := MaxLifetime
	if m.TimeToLive != 0 {
		lifetime = min(lifetime, m.TimeToLive)
	}
	if !m.Expiration.IsZero() {
		lifetime = min(lifetime, time.Until(m.Expiration))
	}
	return max(now+max(lifetime, -MaxLifetime), 1)
}
