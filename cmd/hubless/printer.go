package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"time"
	"unicode/utf8"

	"example.com/hubless/api"
)

// A printer writes one line for each message, buffered until flush.
type printer struct {
	out    *bufio.Writer
	json   *json.Encoder
	asJSON bool
	warn   func(error)
}

func newPrinter(w io.Writer, asJSON bool, warn func(error)) *printer {
	out := bufio.NewWriterSize(w, ioBufferSize)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return &printer{out, encoder, asJSON, warn}
}

func (p *printer) flush() error { return p.out.Flush() }

func (p *printer) print(m *api.Message) error {
	switch {
	case p.asJSON:
		return p.json.Encode(p.record(m))
	case m.Kind == api.MapBody || m.Kind == api.StreamBody:
		body, ok := p.body(m)
		if !ok {
			body = base64Value{m.Body}
		}
		return p.json.Encode(body)
	}
	if _, err := p.out.Write(m.Body); err != nil {
		return err
	}
	return p.out.WriteByte('\n')
}

// A record is a message as --json prints it.
type record struct {
	Destination   api.Destination `json:"destination"`
	ID            api.ID          `json:"id"`
	Sender        any             `json:"sender"`
	Timestamp     time.Time       `json:"timestamp"`
	Expiration    any             `json:"expiration"`
	Mode          string          `json:"mode"`
	Priority      int             `json:"priority"`
	Redelivered   bool            `json:"redelivered"`
	DeliveryCount int             `json:"delivery_count"`
	ReplyTo       any             `json:"reply_to"`
	CorrelationID any             `json:"correlation_id"`
	Type          any             `json:"type"`
	ContentType   any             `json:"content_type"`
	Properties    any             `json:"properties"`
	Kind          string          `json:"kind"`
	Body          any             `json:"body,omitempty"`
	BodyBase64    []byte          `json:"body_base64,omitempty"`
}

func (p *printer) record(m *api.Message) record {
	r := record{
		Destination:   m.Destination,
		ID:            m.ID,
		Sender:        jsonValue(m.Sender),
		Timestamp:     m.Timestamp.UTC(),
		Mode:          m.Mode.String(),
		Priority:      m.Priority(),
		Redelivered:   m.Redelivered,
		DeliveryCount: m.DeliveryCount,
		ReplyTo:       jsonValue(m.ReplyTo.String()),
		CorrelationID: jsonValue(m.CorrelationID),
		Type:          jsonValue(m.Type),
		ContentType:   jsonValue(m.ContentType),
		Properties:    jsonValue(maps.Collect(m.Properties.All())),
		Kind:          m.Kind.String(),
	}
	if !m.Expiration.IsZero() {
		r.Expiration = m.Expiration.UTC()
	}
	if body, ok := p.body(m); ok {
		r.Body = body
	} else {
		r.BodyBase64 = m.Body
	}
	return r
}

// body returns m's body as a JSON value, unless only base64 can carry it.
func (p *printer) body(m *api.Message) (body any, ok bool) {
	var err error
	switch m.Kind {
	case api.NoBody:
		return nil, true
	case api.MapBody:
		body, err = m.Map()
	case api.StreamBody:
		body, err = m.Stream()
	case api.JSONBody:
		return json.RawMessage(m.Body), utf8.Valid(m.Body) && json.Valid(m.Body)
	default:
		return m.Text(), utf8.Valid(m.Body)
	}
	if err != nil {
		p.warn(fmt.Errorf("printing %v from %q in base64: %w", m.ID, m.Sender, err))
	}
	return jsonValue(body), err == nil
}

// A base64Value stands in JSON for bytes that are not text.
type base64Value struct {
	Base64 []byte `json:"base64"`
}

// jsonValue replaces what package json would alter or refuse. It changes maps
// and slices in place.
func jsonValue(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, item := range v {
			v[name] = jsonValue(item)
		}
	case []any:
		for i, item := range v {
			v[i] = jsonValue(item)
		}
	case []byte:
		return base64Value{v}
	case string:
		if !utf8.ValidString(v) {
			return base64Value{[]byte(v)}
		}
	case api.Char:
		return v.String()
	case float32:
		if !finite(float64(v)) {
			return fmt.Sprint(v)
		}
	case float64:
		if !finite(v) {
			return fmt.Sprint(v)
		}
	}
	return value
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
