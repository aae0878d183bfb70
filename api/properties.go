package api

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// MaxPropertiesSize is the most that one message's properties take, encoded,
// in bytes.
const MaxPropertiesSize = 64 << 10

// Properties are typed values by name. The zero value is empty and ready to use.
//
// Invariant: the encoded bytes are never written to. Set and Delete replace
// them, so a copy never sees another's changes. They are decoded on demand, and
// whatever follows a corrupt entry is taken to be absent.
type Properties struct {
	encoded []byte
}

// EncodedProperties wraps what [Properties.Encoded] returned, without copying
// or checking it. The caller must not change encoded afterwards.
func EncodedProperties(encoded []byte) Properties { return Properties{encoded} }

// Encoded returns the wire form, which the caller must not change.
func (p Properties) Encoded() []byte { return slices.Clip(p.encoded) }

// Set adds or replaces a property. The name is 1 to 255 bytes of UTF-8. The
// value is a bool, int8, int16, int32, int64, float32, float64 or string; an
// int is taken as an int64. After an error, p is unchanged.
func (p *Properties) Set(name string, value any) error {
	switch value.(type) {
	case bool, int8, int16, int32, int64, int, float32, float64, string:
	default:
		return fmt.Errorf("property %.64q: %w: type %T is not supported: use a bool, signed integer, float or string",
			name, ErrInvalidMessage, value)
	}
	encoded, err := appendEntry(p.without(name), name, value)
	if err == nil && len(encoded) > MaxPropertiesSize {
		err = propertiesTooLarge(len(encoded))
	}
	if err != nil {
		return fmt.Errorf("property %.64q: %w", name, err)
	}
	p.encoded = encoded
	return nil
}

// Delete removes a property, if it is there.
func (p *Properties) Delete(name string) { p.encoded = p.without(name) }

// Get returns a property with the type it was set with, and whether it is there.
func (p Properties) Get(name string) (any, bool) {
	for e := range p.entries {
		if string(e.name) == name {
			return e.value.decode(), true
		}
	}
	return nil, false
}

// Len returns the number of properties.
func (p Properties) Len() int {
	n := 0
	for range p.entries {
		n++
	}
	return n
}

// All yields the properties in the order in which they were last set.
func (p Properties) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for e := range p.entries {
			if !yield(string(e.name), e.value.decode()) {
				return
			}
		}
	}
}

// Bool reads a bool, or a string: as in JMS, "true" in any letter case is true
// and any other is false.
//
// Like Int, Float and String, it returns an error matching [ErrNoProperty] if
// the property is absent, and [ErrInvalidMessage] if it does not convert.
func (p Properties) Bool(name string) (bool, error) {
	value, _ := p.Get(name)
	switch v := value.(type) {
	case bool:
		return v, nil
	case string:
		return strings.EqualFold(v, "true"), nil
	}
	return false, unreadable(name, value, "a bool")
}

// Int reads an integer of any width, or a string that holds one in decimal.
func (p Properties) Int(name string) (int64, error) {
	value, _ := p.Get(name)
	switch v := value.(type) {
	case int8:
		return int64(v), nil
	case int16:
		return int64(v), nil
	case int32:
		return int64(v), nil
	case int64:
		return v, nil
	case string:
		if n, err := strconv.ParseInt(v, 10, 64); err == nil {
			return n, nil
		}
	}
	return 0, unreadable(name, value, "an integer")
}

// Float reads a float of either width, or a string that holds a number. As in
// JMS, an integer does not convert.
func (p Properties) Float(name string) (float64, error) {
	value, _ := p.Get(name)
	switch v := value.(type) {
	case float32:
		return float64(v), nil
	case float64:
		return v, nil
	case string:
		if f, err := strconv.ParseFloat(strings.TrimSpace(v), 64); err == nil {
			return f, nil
		}
	}
	return 0, unreadable(name, value, "a float")
}

// String reads a property of any type as text.
func (p Properties) String(name string) (string, error) {
	value, ok := p.Get(name)
	if !ok {
		return "", unreadable(name, nil, "a string")
	}
	if s, ok := value.(string); ok {
		return s, nil
	}
	return fmt.Sprint(value), nil
}

type property struct {
	name    []byte
	value   rawValue
	encoded []byte // the whole entry
}

// entries yields the properties up to the first corrupt one.
func (p Properties) entries(yield func(property) bool) {
	for b := p.encoded; ; {
		raw, rest, ok := CutProperty(b)
		if !ok || !yield(property{raw.Name, raw.value, b[:len(b)-len(rest)]}) {
			return
		}
		b = rest
	}
}

// without returns a fresh encoding of all properties but the named one.
func (p Properties) without(name string) []byte {
	var kept []byte
	for e := range p.entries {
		if string(e.name) != name {
			kept = append(kept, e.encoded...)
		}
	}
	return kept
}

// unreadable explains a failed conversion. A nil value is an absent property.
func unreadable(name string, value any, want string) error {
	if value == nil {
		return fmt.Errorf("%w: %.64q", ErrNoProperty, name)
	}
	return fmt.Errorf("%w: property %q is the %T %.64q, which does not convert to %s: read it with Get or String",
		ErrInvalidMessage, name, value, fmt.Sprint(value), want)
}

func propertiesTooLarge(size int) error {
	return tooLarge("the properties", size, MaxPropertiesSize, "move large values into the body")
}
