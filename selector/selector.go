// Package selector filters messages by their headers and properties, in the
// selector language of Jakarta Messaging (JMS), section 3.8.1:
//
//	JMSType = 'car' AND color IN ('blue', 'red') AND weight > 2500
//
// docs/selectors.md describes the language.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"example.com/hubless/api"
)

const (
	// MaxLength is the longest selector, in bytes.
	MaxLength = 64 << 10
	// MaxDepth is how deeply parentheses, NOT and signs may nest. A chain such
	// as "a OR b OR c" or "a + b + c" does not nest, however long it is.
	MaxDepth = 256
)

// A Selector is a compiled condition. It never changes, so it is safe for
// concurrent use. A nil *Selector matches every message.
type Selector struct {
	text string
	root *node
	// slots numbers the properties that the text names.
	slots   map[string]int
	needsID bool
}

// Compile parses a selector. Blank text gives nil, which matches every
// message. Any error is an [*Error].
func Compile(text string) (*Selector, error) {
	if len(text) > MaxLength {
		return nil, errorAt(text, MaxLength, fmt.Sprintf("the text has %d bytes, and the limit is %d", len(text), MaxLength),
			"shorten it")
	}
	if strings.Trim(text, whitespace) == "" {
		return nil, nil
	}
	return parse(text)
}

// String returns the text that s was compiled from, or "" if s is nil.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// Matches reports whether s is true for m, rather than false or unknown. It
// neither allocates nor keeps m.
func (s *Selector) Matches(m *api.Message) bool {
	if s == nil {
		return true
	}
	var id []byte
	if s.needsID && !m.ID.IsZero() {
		id = m.ID.AppendTo(make([]byte, 0, api.IDTextLength))
	}
	return s.matches(m, view(id))
}

// matches is Matches with the message's ID already in text form.
func (s *Selector) matches(m *api.Message, id string) bool {
	if len(s.slots) > fewSlots {
		return s.matchesMany(m, id)
	}
	var places [fewSlots]place
	return s.run(m, id, places[:len(s.slots)])
}

// matchesMany stands apart so that only selectors that need its large stack
// frame pay for it.
//
//go:noinline
func (s *Selector) matchesMany(m *api.Message, id string) bool {
	var places [maxSlots]place
	return s.run(m, id, places[:len(s.slots)])
}

func (s *Selector) run(m *api.Message, id string, places []place) bool {
	locate(m.Properties.Encoded(), s.slots, places)
	// Entering the recursion at test instead would make m escape: the compiler
	// follows a pointer only into the result of the function that was called.
	return s.root.evaluate(&subject{m, id, places}).truth() == yes
}

// An Error says where and why a selector is invalid. It matches
// [api.ErrInvalidSelector].
type Error struct {
	// Column counts Unicode code points from the start of the text, from 1.
	// A line break counts like any other.
	Column int
	// Cause says what is wrong, for people.
	Cause string
	// Remedy says what to do about it, for people.
	Remedy string
}

// Error gives the column, the cause and the remedy.
func (e *Error) Error() string {
	return fmt.Sprintf("%v: column %d: %s: %s", api.ErrInvalidSelector, e.Column, e.Cause, e.Remedy)
}

// Unwrap returns [api.ErrInvalidSelector].
func (e *Error) Unwrap() error { return api.ErrInvalidSelector }

func errorAt(text string, offset int, cause, remedy string) *Error {
	return &Error{utf8.RuneCountInString(text[:offset]) + 1, cause, remedy}
}
