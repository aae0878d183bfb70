package api

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxDestinationLength is the longest name of a topic or queue, in bytes.
const MaxDestinationLength = 255

const (
	topicPrefix = "topic:"
	queuePrefix = "queue:"
)

// A Destination is a topic, a pattern of topics, or a queue. Destinations are
// comparable, and the zero value means "none".
//
// A name is 1 to [MaxDestinationLength] bytes of UTF-8: non-empty segments
// separated by dots, without white space or control characters. In a topic's
// name, the segment "*" matches any one segment, and ">" as the last segment
// matches one or more.
type Destination struct {
	name   string
	traits traits
}

// traits are worked out once, so that a send need not scan the name.
type traits uint8

const (
	isQueue traits = 1 << iota
	isPattern
	isValid
)

// Topic returns the topic, or pattern of topics, with that name. A bad name is
// reported by [Destination.Validate] and wherever the destination is used.
func Topic(name string) Destination { return Destination{name, classify(name, 0)} }

// Queue returns the queue with that name. A bad name is reported by
// [Destination.Validate] and wherever the destination is used.
func Queue(name string) Destination { return Destination{name, classify(name, isQueue)} }

// ParseDestination reads "queue:orders", "topic:a.b" or plain "a.b", which is
// a topic. The prefix may be in any letter case.
func ParseDestination(s string) (Destination, error) {
	var d Destination
	switch {
	case hasPrefixFold(s, queuePrefix):
		d = Queue(s[len(queuePrefix):])
	case hasPrefixFold(s, topicPrefix):
		d = Topic(s[len(topicPrefix):])
	default:
		d = Topic(s)
	}
	if err := d.Validate(); err != nil {
		return Destination{}, err
	}
	return d, nil
}

// Name returns the name without a "topic:" or "queue:" prefix.
func (d Destination) Name() string { return d.name }

// IsQueue reports whether d is a queue.
func (d Destination) IsQueue() bool { return d.traits&isQueue != 0 }

// IsPattern reports whether d is a valid topic name with a wildcard.
func (d Destination) IsPattern() bool { return d.traits&isPattern != 0 }

// IsZero reports whether d is the zero Destination.
func (d Destination) IsZero() bool { return d.traits == 0 && d.name == "" }

// String returns the form that [ParseDestination] reads. A topic has a prefix
// only if its name would otherwise be taken for one.
func (d Destination) String() string {
	switch {
	case d.IsQueue():
		return queuePrefix + d.name
	case hasPrefixFold(d.name, queuePrefix), hasPrefixFold(d.name, topicPrefix):
		return topicPrefix + d.name
	}
	return d.name
}

// Validate returns an error matching [ErrInvalidDestination] if the name is bad.
func (d Destination) Validate() error {
	if d.traits&isValid != 0 {
		return nil
	}
	return d.invalid()
}

func (d Destination) invalid() error {
	_, fault := scanName(d.name, d.IsQueue())
	if len(d.name) > MaxDestinationLength {
		return fmt.Errorf("%w %.32q... (%d bytes): %s", ErrInvalidDestination, d, len(d.name), fault)
	}
	return fmt.Errorf("%w %q: %s", ErrInvalidDestination, d, fault)
}

// MarshalText returns d's String, which is empty for the zero Destination.
func (d Destination) MarshalText() ([]byte, error) {
	if err := d.Validate(); err != nil && !d.IsZero() {
		return nil, err
	}
	return []byte(d.String()), nil
}

// UnmarshalText reads what [ParseDestination] does, and empty text as zero.
func (d *Destination) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*d = Destination{}
		return nil
	}
	parsed, err := ParseDestination(string(text))
	if err == nil {
		*d = parsed
	}
	return err
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func classify(name string, kind traits) traits {
	switch wildcard, fault := scanName(name, kind == isQueue); {
	case fault != "":
		return kind
	case wildcard:
		return kind | isValid | isPattern
	}
	return kind | isValid
}

// scanName reports whether a name has a wildcard, or else what is wrong with it.
func scanName(name string, queue bool) (wildcard bool, fault string) {
	const emptySegment = "a segment is empty: remove the leading, trailing or doubled dot"
	switch {
	case name == "":
		return false, "the name is empty: give one such as prices.nasdaq"
	case len(name) > MaxDestinationLength:
		return false, "the name is longer than 255 bytes: shorten it"
	}
	segment := 0 // where the current segment starts
	for i, r := range name {
		switch {
		case r == '.':
			if i == segment {
				return false, emptySegment
			}
			segment = i + 1
		case r == '*' || r == '>':
			last := i == len(name)-1
			switch {
			case queue:
				return false, "a queue's name cannot have a wildcard: remove * and >, or use a topic"
			case i != segment || (!last && name[i+1] != '.'):
				return false, "a wildcard must be a whole segment: write it as in prices.* or prices.>"
			case r == '>' && !last:
				return false, "> must be the last segment: use * to match one in the middle"
			}
			wildcard = true
		case r > ' ' && r <= '~':
		case r == utf8.RuneError && !strings.HasPrefix(name[i:], string(utf8.RuneError)):
			return false, "the name is not valid UTF-8: convert it"
		case unicode.IsSpace(r) || unicode.IsControl(r):
			return false, "the name has white space or a control character: remove it, or use - or _"
		}
	}
	if segment == len(name) {
		return false, emptySegment
	}
	return wildcard, ""
}
