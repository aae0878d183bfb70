package api

import (
	"encoding/binary"
	"math"
	"reflect"
)

// A RawProperty is one property, read in place without allocating. It is for
// filters and the like; [Properties.Get] suits most uses.
type RawProperty struct {
	// Name shares the bytes of the properties, and must not be changed.
	Name  []byte
	value rawValue
}

// CutProperty splits the first property off what [Properties.Encoded]
// returned, or off an earlier rest. It fails at the end and at a corrupt entry.
func CutProperty(encoded []byte) (p RawProperty, rest []byte, ok bool) {
	name, v, rest, ok := cutEntry(encoded)
	if !ok || v.tag < tagFalse || v.tag > tagString {
		return RawProperty{}, nil, false
	}
	return RawProperty{name, v}, rest, true
}

// Kind returns the kind of type that the property was set with.
func (p RawProperty) Kind() reflect.Kind {
	switch p.value.tag {
	case tagFalse, tagTrue:
		return reflect.Bool
	case tagInt8:
		return reflect.Int8
	case tagInt16:
		return reflect.Int16
	case tagInt32:
		return reflect.Int32
	case tagInt64:
		return reflect.Int64
	case tagFloat32:
		return reflect.Float32
	case tagFloat64:
		return reflect.Float64
	case tagString:
		return reflect.String
	}
	return reflect.Invalid
}

// Bool returns the value of a bool, and false for any other kind.
func (p RawProperty) Bool() bool { return p.value.tag == tagTrue }

// Int returns the value of an integer of any width, and 0 for any other kind.
func (p RawProperty) Int() int64 {
	switch p.value.tag {
	case tagInt8:
		return int64(int8(p.value.payload[0]))
	case tagInt16:
		return int64(int16(binary.BigEndian.Uint16(p.value.payload)))
	case tagInt32:
		return int64(int32(binary.BigEndian.Uint32(p.value.payload)))
	case tagInt64:
		return int64(binary.BigEndian.Uint64(p.value.payload))
	}
	return 0
}

// Float returns the value of a float of either width, and 0 for any other kind.
func (p RawProperty) Float() float64 {
	switch p.value.tag {
	case tagFloat32:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(p.value.payload)))
	case tagFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(p.value.payload))
	}
	return 0
}

// Text returns the bytes of a string, which must not be changed, and nil for
// any other kind.
func (p RawProperty) Text() []byte {
	if p.value.tag != tagString {
		return nil
	}
	return p.value.payload
}
