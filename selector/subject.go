package selector

import (
	"math"
	"reflect"
	"unsafe"

	"example.com/hubless/api"
)

const (
	// fewSlots is more properties than most selectors name.
	fewSlots = 64
	// maxSlots is more than any can: a name and what follows it take two bytes.
	maxSlots = MaxLength / 2
)

// A place is one more than the offset of a property in the encoded
// properties, or zero if it is absent.
type place uint16

// Every property of a valid message has a place, since none is empty.
const _ = place(api.MaxPropertiesSize - 1)

// A subject is the message that a selector is being tried on.
type subject struct {
	message *api.Message
	id      string
	places  []place // by slot
}

// locate fills in places in one pass, so that the cost is the sum of the sizes
// of selector and properties rather than their product.
func locate(encoded []byte, slots map[string]int, places []place) {
	for missing, offset := len(slots), 0; missing > 0 && offset < math.MaxUint16; {
		p, rest, ok := api.CutProperty(encoded[offset:])
		if !ok {
			return
		}
		if slot, named := slots[string(p.Name)]; named && places[slot] == 0 {
			places[slot] = place(offset + 1)
			missing--
		}
		offset = len(encoded) - len(rest)
	}
}

func (s *subject) property(slot int) value {
	at := s.places[slot]
	if at == 0 {
		return value{}
	}
	p, _, _ := api.CutProperty(s.message.Properties.Encoded()[at-1:])
	switch p.Kind() {
	case reflect.Bool:
		return truthOf(p.Bool()).value()
	case reflect.Int8, reflect.Int16, reflect.Int32:
		return exact(kindInt, p.Int())
	case reflect.Int64:
		return exact(kindLong, p.Int())
	case reflect.Float32:
		return approximate(kindFloat, p.Float())
	case reflect.Float64:
		return approximate(kindDouble, p.Float())
	}
	return stringValue(view(p.Text()))
}

type header uint8

const (
	noHeader header = iota
	deliveryMode
	priority
	messageID
	timestamp
	correlationID
	messageType
	deliveryCount
)

func headerNamed(name string) header {
	switch name {
	case "JMSDeliveryMode":
		return deliveryMode
	case "JMSPriority":
		return priority
	case "JMSMessageID":
		return messageID
	case "JMSTimestamp":
		return timestamp
	case "JMSCorrelationID":
		return correlationID
	case "JMSType":
		return messageType
	case "JMSXDeliveryCount":
		return deliveryCount
	}
	return noHeader
}

func (s *subject) header(h header) value {
	m := s.message
	switch h {
	case deliveryMode:
		if m.Mode == api.Persistent {
			return stringValue("PERSISTENT")
		}
		return stringValue("NON_PERSISTENT")
	case priority:
		return exact(kindInt, int64(m.Priority()))
	case messageID:
		return nullIfEmpty(s.id)
	case timestamp:
		if m.Timestamp.IsZero() {
			return exact(kindLong, 0)
		}
		return exact(kindLong, m.Timestamp.UnixMilli())
	case correlationID:
		return nullIfEmpty(m.CorrelationID)
	case messageType:
		return nullIfEmpty(m.Type)
	case deliveryCount:
		// A message not yet delivered is being chosen for its first delivery.
		return exact(kindInt, int64(max(m.DeliveryCount, 1)))
	}
	return value{}
}

func nullIfEmpty(s string) value {
	if s == "" {
		return value{}
	}
	return stringValue(s)
}

// view returns b as a string without copying. That is sound because neither
// properties nor the text of the ID change during a match, and no value
// outlives one.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
