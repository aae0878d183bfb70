package selector

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"example.com/hubless/api"
)

const casesFile = "testdata/selector-cases.jsonl"

type labelledCase struct {
	line     int
	Selector string
	Headers  struct {
		JMSDeliveryMode, JMSMessageID, JMSCorrelationID, JMSType string
		JMSPriority                                              *int
		JMSTimestamp                                             int64
		JMSXDeliveryCount                                        int
	}
	Properties map[string]struct{ Type, Value string }
	Want       string
}

func readCases(t testing.TB, path string) []labelledCase {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []labelledCase
	for i, line := range bytes.Split(data, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		c := labelledCase{line: i + 1}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatalf("%s:%d: %v", path, c.line, err)
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", path)
	}
	return cases
}

func typed(javaType, text string) (any, error) {
	switch javaType {
	case "string":
		return text, nil
	case "bool":
		return strconv.ParseBool(text)
	case "byte":
		n, err := strconv.ParseInt(text, 10, 8)
		return int8(n), err
	case "short":
		n, err := strconv.ParseInt(text, 10, 16)
		return int16(n), err
	case "int":
		n, err := strconv.ParseInt(text, 10, 32)
		return int32(n), err
	case "long":
		return strconv.ParseInt(text, 10, 64)
	case "float":
		f, err := strconv.ParseFloat(text, 32)
		return float32(f), err
	case "double":
		return strconv.ParseFloat(text, 64)
	}
	return nil, fmt.Errorf("unknown type %q", javaType)
}

func (c labelledCase) message() (*api.Message, error) {
	h := c.Headers
	m := &api.Message{
		Mode: api.Persistent, Timestamp: time.UnixMilli(h.JMSTimestamp),
		CorrelationID: h.JMSCorrelationID, Type: h.JMSType, DeliveryCount: h.JMSXDeliveryCount,
	}
	if h.JMSDeliveryMode == "NON_PERSISTENT" {
		m.Mode = api.Transient
	}
	if h.JMSPriority != nil {
		if err := m.SetPriority(*h.JMSPriority); err != nil {
			return nil, err
		}
	}
	for name, p := range c.Properties {
		v, err := typed(p.Type, p.Value)
		if err == nil {
			err = m.Properties.Set(name, v)
		}
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (c labelledCase) outcome() (string, error) {
	m, err := c.message()
	if err != nil {
		return "", err
	}
	s, err := Compile(c.Selector)
	if errors.Is(err, api.ErrInvalidSelector) {
		return "invalid", err
	}
	matches := s.Matches(m)
	if s != nil && c.Headers.JMSMessageID != "" {
		// The cases have IDs such as "ID:abc-1", which no api.ID prints as.
		matches = s.matches(m, c.Headers.JMSMessageID)
	}
	if matches {
		return "match", err
	}
	return "no-match", err
}

func TestCases(t *testing.T) {
	path := cmp.Or(os.Getenv("SELECTOR_CASES"), casesFile)
	cases, passed := readCases(t, path), 0
	for _, c := range cases {
		if got, err := c.outcome(); got == c.Want && got != "" {
			passed++
		} else {
			t.Errorf("%s:%d: %q on %v gives %q (error: %v), want %q", path, c.line, c.Selector, c.Properties, got, err, c.Want)
		}
	}
	t.Logf("%d of %d cases pass", passed, len(cases))
}
