package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// A BodyKind says how to read a message's body.
type BodyKind uint8

const (
	// BytesBody is uninterpreted bytes.
	BytesBody BodyKind = iota
	// NoBody marks a message of headers and properties only.
	NoBody
	// TextBody is UTF-8 text.
	TextBody
	// MapBody is typed values by name.
	MapBody
	// StreamBody is a sequence of typed values.
	StreamBody
	// JSONBody is one JSON value.
	JSONBody
)

// String returns "bytes", "none", "text", "map", "stream" or "json".
func (k BodyKind) String() string {
	if k > JSONBody {
		return fmt.Sprintf("BodyKind(%d)", uint8(k))
	}
	return [...]string{"bytes", "none", "text", "map", "stream", "json"}[k]
}

// Empty returns a message with no body.
func Empty() Message { return Message{Kind: NoBody} }

// Text returns a message whose body is text.
func Text(text string) Message { return Message{Kind: TextBody, Body: []byte(text)} }

// Bytes returns a message whose body is body itself, not a copy.
func Bytes(body []byte) Message { return Message{Body: body} }

// Map returns a message whose body is named values. Names are 1 to 255 bytes
// of UTF-8. Values are as for [Stream].
func Map(values map[string]any) (Message, error) {
	var body []byte
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var err error
		if body, err = appendEntry(body, name, values[name]); err != nil {
			return Message{}, fmt.Errorf("map entry %.64q: %w", name, err)
		}
	}
	return validated(Message{Kind: MapBody, Body: body})
}

// Stream returns a message whose body is a sequence of values. Each is a bool,
// int8, int16, int32, int64, float32, float64, string, []byte, [Char] or nil.
// An int is taken as an int64.
func Stream(values ...any) (Message, error) {
	var body []byte
	for i, v := range values {
		var err error
		if body, err = appendValue(body, v); err != nil {
			return Message{}, fmt.Errorf("stream value %d: %w", i, err)
		}
	}
	return validated(Message{Kind: StreamBody, Body: body})
}

// JSON returns a message whose body is value as [json.Marshal] encodes it,
// with the content type application/json.
func JSON(value any) (Message, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return Message{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	return validated(Message{Kind: JSONBody, ContentType: "application/json", Body: body})
}

func validated(m Message) (Message, error) {
	if err := m.Validate(); err != nil {
		return Message{}, err
	}
	return m, nil
}

// Text returns the body as a string, whatever its kind.
func (m Message) Text() string { return string(m.Body) }

// Map decodes a [MapBody]. The result shares no memory with m.
func (m Message) Map() (map[string]any, error) {
	if m.Kind != MapBody {
		return nil, wrongBody(m.Kind, MapBody)
	}
	values := map[string]any{}
	for rest := m.Body; len(rest) > 0; {
		name, v, after, ok := cutEntry(rest)
		if !ok {
			return nil, corruptBody(m.Kind, len(m.Body)-len(rest))
		}
		values[string(name)], rest = v.decode(), after
	}
	return values, nil
}

// Stream decodes a [StreamBody]. The result shares no memory with m.
func (m Message) Stream() ([]any, error) {
	if m.Kind != StreamBody {
		return nil, wrongBody(m.Kind, StreamBody)
	}
	values := []any{}
	for rest := m.Body; len(rest) > 0; {
		v, after, ok := cutValue(rest)
		if !ok {
			return nil, corruptBody(m.Kind, len(m.Body)-len(rest))
		}
		values, rest = append(values, v.decode()), after
	}
	return values, nil
}

// JSON decodes a [JSONBody] as [json.Unmarshal] does.
func (m Message) JSON(into any) error {
	if m.Kind != JSONBody {
		return wrongBody(m.Kind, JSONBody)
	}
	if err := json.Unmarshal(m.Body, into); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	return nil
}

func wrongBody(have, want BodyKind) error {
	return fmt.Errorf("%w: it is %v, not %v: check Kind before reading", ErrWrongBody, have, want)
}

func corruptBody(kind BodyKind, offset int) error {
	return fmt.Errorf("%w: the %v body is corrupt at byte %d: the sender must build it with Map or Stream",
		ErrInvalidMessage, kind, offset)
}
