package wire

import (
	"encoding/binary"
	"time"

	"example.com/hubless/api"
)

// A message record keeps what routing needs at fixed places, so that it is
// filtered without being decoded.
const (
	atPriority   = RecordHeaderSize // priority, and body kind << 4
	atFlags      = atPriority + 1
	atSerial     = atFlags + 1
	atTimestamp  = atSerial + 8
	atNameLength = atTimestamp + 8
	atName       = atNameLength + 1
)

const (
	toQueue = 1 << iota
	persistent
	hasDeadline
	hasHeaders
	hasProperties
	replyToQueue
)

// A Stamp is what a send adds to a message.
type Stamp struct {
	Serial    uint64
	Timestamp int64         // nanoseconds since 1970
	Deadline  time.Duration // on the sender's clock; zero for none
}

// AppendMessage encodes a valid message as a record after b.
func AppendMessage(b []byte, to api.Destination, m *api.Message, stamp Stamp) []byte {
	start, name := len(b), to.Name()
	b = append(b, 0, 0, 0, 0, byte(m.Priority())|byte(m.Kind)<<4, 0)
	b = binary.LittleEndian.AppendUint64(b, stamp.Serial)
	b = binary.LittleEndian.AppendUint64(b, uint64(stamp.Timestamp))
	b = append(append(b, byte(len(name))), name...)

	var flags byte
	if to.IsQueue() {
		flags |= toQueue
	}
	if m.Mode == api.Persistent {
		flags |= persistent
	}
	if stamp.Deadline != 0 {
		flags |= hasDeadline
		b = binary.AppendUvarint(b, uint64(min(stamp.Deadline, maxNumber)))
	}
	if !m.ReplyTo.IsZero() || m.CorrelationID != "" || m.Type != "" || m.ContentType != "" {
		flags |= hasHeaders
		if m.ReplyTo.IsQueue() {
			flags |= replyToQueue
		}
		for _, header := range [...]string{m.ReplyTo.Name(), m.CorrelationID, m.Type, m.ContentType} {
			b = appendField(b, header)
		}
	}
	if properties := m.Properties.Encoded(); len(properties) > 0 {
		flags |= hasProperties
		b = appendField(b, properties)
	}
	b[start+atFlags] = flags
	b = append(b, m.Body...)
	EndRecord(b[start:])
	return b
}

// Route returns the destination's name and the priority of a message record,
// or a nil name if the record is malformed.
func Route(record []byte) (name []byte, priority int) {
	if len(record) <= atName {
		return nil, 0
	}
	end, priority := atName+int(record[atNameLength]), int(record[atPriority]&0xf)
	if end > len(record) || priority > 9 {
		return nil, 0
	}
	return record[atName:end], priority
}

// DecodeMessage fills a zero m from a record, and returns the deadline on the
// sender's clock. The body and the properties point into the record. If m
// already has the record's destination, that is kept and nothing is allocated.
func DecodeMessage(record []byte, m *api.Message) (deadline time.Duration, err error) {
	name, priority := Route(record)
	if name == nil {
		return 0, ErrMalformed
	}
	flags := record[atFlags]
	if queue := flags&toQueue != 0; m.Destination.Name() != string(name) || m.Destination.IsQueue() != queue {
		m.Destination = destination(name, queue)
	}
	m.Kind = api.BodyKind(record[atPriority] >> 4)
	m.ID.Serial = binary.LittleEndian.Uint64(record[atSerial:])
	m.Timestamp = time.Unix(0, int64(binary.LittleEndian.Uint64(record[atTimestamp:])))
	m.Mode = api.Transient
	if flags&persistent != 0 {
		m.Mode = api.Persistent
	}
	if m.Kind > api.JSONBody || m.SetPriority(priority) != nil {
		return 0, ErrMalformed
	}

	c := cursor{rest: record[atName+len(name) : len(record) : len(record)]}
	if flags&hasDeadline != 0 {
		deadline = c.duration()
	}
	if flags&hasHeaders != 0 {
		if replyTo := c.field(); len(replyTo) > 0 {
			m.ReplyTo = destination(replyTo, flags&replyToQueue != 0)
		}
		m.CorrelationID, m.Type, m.ContentType = string(c.field()), string(c.field()), string(c.field())
	}
	if flags&hasProperties != 0 {
		m.Properties = api.EncodedProperties(c.field())
	}
	if len(c.rest) > 0 {
		m.Body = c.rest
	}
	return deadline, c.err()
}

func destination(name []byte, queue bool) api.Destination {
	if queue {
		return api.Queue(string(name))
	}
	return api.Topic(string(name))
}
