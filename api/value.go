package api

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
)

// One encoding serves properties, maps and streams. A value is a tag byte and
// a payload: nothing, a big-endian number, or a uvarint length and that many
// bytes. An entry is a length byte, a name and a value. A stream is values end
// to end; a map, like properties, is entries end to end.
//
// The tags are part of the wire format.
const (
	tagNil byte = iota
	tagFalse
	tagTrue
	tagInt8
	tagInt16
	tagInt32
	tagInt64
	tagFloat32
	tagFloat64
	tagString
	tagBytes
	tagChar
)

const maxNameLength = math.MaxUint8

// A Char is the JMS char, one UTF-16 code unit, in a map or stream body.
type Char uint16

// String returns the character, or U+FFFD for half a surrogate pair.
func (c Char) String() string { return string(rune(c)) }

func appendValue(b []byte, value any) ([]byte, error) {
	be := binary.BigEndian
	switch v := value.(type) {
	case nil:
		return append(b, tagNil), nil
	case bool:
		if v {
			return append(b, tagTrue), nil
		}
		return append(b, tagFalse), nil
	case int8:
		return append(b, tagInt8, byte(v)), nil
	case int16:
		return be.AppendUint16(append(b, tagInt16), uint16(v)), nil
	case int32:
		return be.AppendUint32(append(b, tagInt32), uint32(v)), nil
	case int64:
		return be.AppendUint64(append(b, tagInt64), uint64(v)), nil
	case int:
		return be.AppendUint64(append(b, tagInt64), uint64(v)), nil
	case float32:
		return be.AppendUint32(append(b, tagFloat32), math.Float32bits(v)), nil
	case float64:
		return be.AppendUint64(append(b, tagFloat64), math.Float64bits(v)), nil
	case string:
		return append(binary.AppendUvarint(append(b, tagString), uint64(len(v))), v...), nil
	case []byte:
		return append(binary.AppendUvarint(append(b, tagBytes), uint64(len(v))), v...), nil
	case Char:
		return be.AppendUint16(append(b, tagChar), uint16(v)), nil
	}
	return nil, fmt.Errorf("%w: type %T is not supported: use a bool, signed integer, float, "+
		"string, []byte, Char or nil, or send a JSON body", ErrInvalidMessage, value)
}

func appendEntry(b []byte, name string, value any) ([]byte, error) {
	if name == "" || len(name) > maxNameLength || !utf8.ValidString(name) {
		return nil, fmt.Errorf("%w: bad name: use 1 to %d bytes of UTF-8", ErrInvalidMessage, maxNameLength)
	}
	return appendValue(append(append(b, byte(len(name))), name...), value)
}

// A rawValue is a value that is not yet decoded. Its payload has the size
// that its tag demands.
type rawValue struct {
	tag     byte
	payload []byte
}

// cutValue splits the first value off b, unless it is corrupt.
func cutValue(b []byte) (v rawValue, rest []byte, ok bool) {
	if len(b) == 0 {
		return rawValue{}, nil, false
	}
	tag, b := b[0], b[1:]
	var size uint64
	switch tag {
	case tagNil, tagFalse, tagTrue:
	case tagInt8:
		size = 1
	case tagInt16, tagChar:
		size = 2
	case tagInt32, tagFloat32:
		size = 4
	case tagInt64, tagFloat64:
		size = 8
	case tagString, tagBytes:
		var n int
		if size, n = binary.Uvarint(b); n <= 0 {
			return rawValue{}, nil, false
		}
		b = b[n:]
	default:
		return rawValue{}, nil, false
	}
	if size > uint64(len(b)) {
		return rawValue{}, nil, false
	}
	return rawValue{tag, b[:size]}, b[size:], true
}

// cutEntry splits the first entry off b, unless it is corrupt.
func cutEntry(b []byte) (name []byte, v rawValue, rest []byte, ok bool) {
	if len(b) == 0 || b[0] == 0 || int(b[0]) >= len(b) {
		return nil, rawValue{}, nil, false
	}
	end := 1 + int(b[0])
	name = b[1:end]
	v, rest, ok = cutValue(b[end:])
	return name, v, rest, ok && utf8.Valid(name)
}

func (v rawValue) decode() any {
	be := binary.BigEndian
	switch v.tag {
	case tagFalse, tagTrue:
		return v.tag == tagTrue
	case tagInt8:
		return int8(v.payload[0])
	case tagInt16:
		return int16(be.Uint16(v.payload))
	case tagInt32:
		return int32(be.Uint32(v.payload))
	case tagInt64:
		return int64(be.Uint64(v.payload))
	case tagFloat32:
		return math.Float32frombits(be.Uint32(v.payload))
	case tagFloat64:
		return math.Float64frombits(be.Uint64(v.payload))
	case tagString:
		return string(v.payload)
	case tagBytes:
		return bytes.Clone(v.payload)
	case tagChar:
		return Char(be.Uint16(v.payload))
	}
	return nil
}
