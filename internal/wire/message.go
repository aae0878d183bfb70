package wire

import (
	"encoding/binary"
	"math"
	"time"

	"example.com/hubless/api"
)

// A message record holds one or more messages that were sent in a row to one
// destination at one priority. What they share comes first, at fixed places, so
// that they are routed together and without being decoded.
const (
	atPriority   = RecordHeaderSize
	atFlags      = atPriority + 1
	atCount      = atFlags + 1
	atSerial     = atCount + 2
	atTimestamp  = atSerial + 8
	atNameLength = atTimestamp + 8
	atName       = atNameLength + 1
)

// The flags of a record.
const (
	toQueue = 1 << iota
	persistent
)

// Each message starts with its flags, how many microseconds later than the record
// it was sent, and the size of its body.
const (
	entryHeadSize = 5
	restOfRecord  = math.MaxUint16 // the size of a body too large to share a record
)

// The flags of one message, above its body kind.
const (
	hasDeadline = 8 << iota
	hasHeaders
	hasProperties
	replyToQueue

	kindMask = hasDeadline - 1
)

// A Stamp is what a send adds to a message.
type Stamp struct {
	Serial    uint64
	Timestamp int64         // microseconds since 1970
	Deadline  time.Duration // on the sender's clock; zero for none
}

// AppendMessage encodes a valid message as a new record after b.
func AppendMessage(b []byte, to api.Destination, m *api.Message, stamp Stamp) []byte {
	start, name := len(b), to.Name()
	b = append(b, 0, 0, 0, 0, byte(m.Priority()), packFlags(to.IsQueue(), m.Mode == api.Persistent), 0, 0)
	b = binary.LittleEndian.AppendUint64(b, stamp.Serial)
	b = binary.LittleEndian.AppendUint64(b, uint64(stamp.Timestamp))
	return extend(append(append(b, byte(len(name))), name...), start, m, stamp)
}

// shareUpTo bounds a record of several messages, which must all arrive before
// the first is delivered.
const shareUpTo = 8 << 10

// ExtendRecord adds a message to the last record of b, which begins at start and
// has the same destination. It reports false if the message does not belong there.
func ExtendRecord(b []byte, start int, m *api.Message, stamp Stamp) ([]byte, bool) {
	record := b[start:]
	if len(record)+len(m.Body) > shareUpTo || int(record[atPriority]) != m.Priority() ||
		record[atFlags]&persistent != 0 != (m.Mode == api.Persistent) ||
		binary.LittleEndian.Uint64(record[atSerial:])+uint64(Count(record)) != stamp.Serial ||
		laterThan(record, stamp) > math.MaxUint16 {
		return b, false
	}
	return extend(b, start, m, stamp), true
}

func laterThan(record []byte, stamp Stamp) int64 {
	return max(stamp.Timestamp-int64(binary.LittleEndian.Uint64(record[atTimestamp:])), 0)
}

func extend(b []byte, start int, m *api.Message, stamp Stamp) []byte {
	flagsAt := len(b)
	later, size := laterThan(b[start:], stamp), min(len(m.Body), restOfRecord)
	b = append(b, byte(m.Kind), byte(later), byte(later>>8), byte(size), byte(size>>8))
	if stamp.Deadline != 0 {
		b[flagsAt] |= hasDeadline
		b = binary.AppendUvarint(b, uint64(min(stamp.Deadline, maxNumber)))
	}
	if !m.ReplyTo.IsZero() || m.CorrelationID != "" || m.Type != "" || m.ContentType != "" {
		b[flagsAt] |= hasHeaders
		if m.ReplyTo.IsQueue() {
			b[flagsAt] |= replyToQueue
		}
		for _, header := range [...]string{m.ReplyTo.Name(), m.CorrelationID, m.Type, m.ContentType} {
			b = appendField(b, header)
		}
	}
	if properties := m.Properties.Encoded(); len(properties) > 0 {
		b[flagsAt] |= hasProperties
		b = appendField(b, properties)
	}
	b = append(b, m.Body...)
	record := b[start:]
	binary.LittleEndian.PutUint16(record[atCount:], uint16(Count(record)+1))
	EndRecord(record)
	return b
}

// Route returns the destination's name and the priority of a message record,
// or a nil name if the record is malformed.
func Route(record []byte) (name []byte, priority int) {
	if len(record) <= atName {
		return nil, 0
	}
	end, priority := atName+int(record[atNameLength]), int(record[atPriority])
	if end > len(record) || priority > 9 {
		return nil, 0
	}
	return record[atName:end], priority
}

// Count is how many messages a record holds. Route must have accepted it.
func Count(record []byte) int { return int(binary.LittleEndian.Uint16(record[atCount:])) }

// A Reader decodes the messages of one record after another.
type Reader struct {
	// Message is the one that Next last decoded. Its body and properties point into
	// the record. The reader touches only the fields that a record holds.
	Message api.Message
	// Deadline is on the sender's clock, or zero for none.
	Deadline time.Duration

	c                cursor
	timestamp, later int64
	flags            byte
}

// Open starts on a record. Nothing is allocated if it has the last one's destination.
func (r *Reader) Open(record []byte) error {
	name, priority := Route(record)
	if name == nil || len(record) == atName+len(name) {
		r.c = cursor{}
		return ErrMalformed
	}
	m, flags := &r.Message, record[atFlags]
	if queue := flags&toQueue != 0; m.Destination.Name() != string(name) || m.Destination.IsQueue() != queue {
		m.Destination = destination(name, queue)
	}
	if m.Mode = api.Transient; flags&persistent != 0 {
		m.Mode = api.Persistent
	}
	m.ID.Serial = binary.LittleEndian.Uint64(record[atSerial:]) - 1
	r.timestamp, r.later = int64(binary.LittleEndian.Uint64(record[atTimestamp:])), -1
	r.c = cursor{rest: record[atName+len(name):]}
	return m.SetPriority(priority)
}

// More reports whether the open record has another message.
func (r *Reader) More() bool { return len(r.c.rest) > 0 }

// Next decodes that message. After an error, the rest of the record is skipped.
func (r *Reader) Next() error {
	m, c := &r.Message, &r.c
	head := c.take(entryHeadSize)
	if head == nil {
		return ErrMalformed
	}
	flags, size := head[0], uint64(binary.LittleEndian.Uint16(head[3:]))
	if later := int64(binary.LittleEndian.Uint16(head[1:])); later != r.later {
		r.later, m.Timestamp = later, time.UnixMicro(r.timestamp+later)
	}
	if (flags|r.flags)&^kindMask != 0 {
		r.readOptions(flags)
	}
	r.flags, m.Kind = flags, api.BodyKind(flags&kindMask)
	m.ID.Serial++
	if size == restOfRecord {
		size = uint64(len(c.rest))
	}
	if m.Body = c.take(size); size == 0 {
		m.Body = nil
	}
	if c.bad || m.Kind > api.JSONBody {
		c.rest = nil
		return ErrMalformed
	}
	return nil
}

func (r *Reader) readOptions(flags byte) {
	m, c := &r.Message, &r.c
	r.Deadline, m.Properties = 0, api.Properties{}
	if flags&hasDeadline != 0 {
		r.Deadline = c.duration()
	}
	var replyTo, correlationID, messageType, contentType []byte
	if flags&hasHeaders != 0 {
		replyTo, correlationID, messageType, contentType = c.field(), c.field(), c.field(), c.field()
	}
	if len(replyTo) == 0 {
		m.ReplyTo = api.Destination{}
	} else if queue := flags&replyToQueue != 0; m.ReplyTo.Name() != string(replyTo) || m.ReplyTo.IsQueue() != queue {
		m.ReplyTo = destination(replyTo, queue)
	}
	update(&m.CorrelationID, correlationID)
	update(&m.Type, messageType)
	update(&m.ContentType, contentType)
	if flags&hasProperties != 0 {
		m.Properties = api.EncodedProperties(c.field())
	}
}

// update spares the allocation when a header repeats.
func update(header *string, value []byte) {
	if *header != string(value) {
		*header = string(value)
	}
}

func destination(name []byte, queue bool) api.Destination {
	if queue {
		return api.Queue(string(name))
	}
	return api.Topic(string(name))
}
