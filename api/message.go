package api

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

const (
	// MaxBodySize is the largest body, in bytes.
	MaxBodySize = 64 << 20
	// MaxHeaderLength is the longest CorrelationID, Type or ContentType, in bytes.
	MaxHeaderLength = 4096
	// DefaultPriority is the priority of a message that was given none.
	DefaultPriority = 4

	maxPriority = 9
)

// A DeliveryMode says whether a message is stored on its way.
type DeliveryMode uint8

const (
	// DefaultDelivery leaves the choice to the sending peer.
	DefaultDelivery DeliveryMode = iota
	// Transient messages are kept in memory only.
	Transient
	// Persistent messages are on disk when the send returns.
	Persistent
)

// String returns "default", "transient" or "persistent".
func (m DeliveryMode) String() string {
	if m > Persistent {
		return fmt.Sprintf("DeliveryMode(%d)", uint8(m))
	}
	return [...]string{"default", "transient", "persistent"}[m]
}

// A Message is headers, properties and a body. The zero value is a valid
// message with an empty body of bytes.
//
// Messages are passed by value. Copies share the bytes of Body and nothing
// else that can change.
type Message struct {
	// Destination is where the message was sent. Set on receipt.
	Destination Destination
	// ID identifies the message. Set on receipt.
	ID ID
	// Timestamp is when the message was sent. Set on receipt.
	Timestamp time.Time
	// Expiration is when the message expires, or zero for never. Set on
	// receipt. A send honours the earlier of TimeToLive and a non-zero
	// Expiration, so a forwarded message keeps its expiry.
	Expiration time.Time
	// Sender is the name of the sending peer. Set on receipt.
	Sender string
	// DeliveryCount is how often the message has been delivered, this time
	// included. Set on receipt.
	DeliveryCount int
	// DeliveryTag tells this delivery from any other of the same message, where
	// the application acknowledges. Set on receipt.
	DeliveryTag uint64
	// Redelivered says that an application may have seen the message before.
	// Set on receipt.
	Redelivered bool

	// Mode says whether the message is stored on its way.
	Mode DeliveryMode
	// Kind says how to read Body.
	Kind BodyKind
	// priority is relative to DefaultPriority, so that zero means the default.
	priority int8
	// TimeToLive is how long after the send the message expires. Zero is never.
	TimeToLive time.Duration
	// ReplyTo is where to send an answer. It is zero or names one destination.
	ReplyTo Destination
	// CorrelationID links the message to another, such as a reply to its request.
	CorrelationID string
	// Type is the application's name for this sort of message.
	Type string
	// ContentType is the media type of Body.
	ContentType string
	// Properties are the application's own typed headers.
	Properties Properties
	// Body is the payload. A received Body is the consumer's own, but see
	// [Message.Clone] before keeping it for long.
	Body []byte
}

// Priority returns the priority, from 0 (lowest) to 9.
func (m *Message) Priority() int { return int(m.priority) + DefaultPriority }

// SetPriority sets the priority, from 0 (lowest) to 9.
func (m *Message) SetPriority(priority int) error {
	if priority < 0 || priority > maxPriority {
		return priorityError(priority)
	}
	m.priority = int8(priority - DefaultPriority)
	return nil
}

// A priorityError is formatted late, which keeps SetPriority inlinable.
type priorityError int

func (e priorityError) Error() string {
	return fmt.Sprintf("%v: priority %d is out of range: use 0 to %d", ErrInvalidMessage, int(e), maxPriority)
}

func (priorityError) Unwrap() error { return ErrInvalidMessage }

// Clone returns a copy that shares no memory with m.
//
// A received Body shares an allocation of up to 32 KiB with the messages that
// arrived next to it, and keeps all of it alive. Clone the few that you keep
// out of many.
func (m Message) Clone() Message {
	m.Body = bytes.Clone(m.Body)
	m.Properties.encoded = bytes.Clone(m.Properties.encoded)
	for _, s := range []*string{
		&m.Destination.name, &m.Sender, &m.ReplyTo.name, &m.CorrelationID, &m.Type, &m.ContentType,
	} {
		*s = strings.Clone(*s)
	}
	return m
}

// Validate reports why m cannot be sent, with an error that matches
// [ErrInvalidMessage] or [ErrTooLarge]. It does not decode body or properties.
func (m *Message) Validate() error {
	switch {
	case m.Kind > JSONBody:
		return fmt.Errorf("%w: unknown %v: use one of the BodyKind constants", ErrInvalidMessage, m.Kind)
	case m.Mode > Persistent:
		return fmt.Errorf("%w: unknown %v: use Transient or Persistent", ErrInvalidMessage, m.Mode)
	case m.Kind == NoBody && len(m.Body) > 0:
		return fmt.Errorf("%w: Kind is NoBody but Body has %d bytes: set another Kind", ErrInvalidMessage, len(m.Body))
	case m.TimeToLive < 0:
		return fmt.Errorf("%w: time to live %v is negative: use zero for no expiry", ErrInvalidMessage, m.TimeToLive)
	case len(m.Body) > MaxBodySize:
		return tooLarge("the body", len(m.Body), MaxBodySize, "split it over several messages")
	case len(m.CorrelationID) > MaxHeaderLength:
		return tooLarge("CorrelationID", len(m.CorrelationID), MaxHeaderLength, "shorten it")
	case len(m.Type) > MaxHeaderLength:
		return tooLarge("Type", len(m.Type), MaxHeaderLength, "shorten it")
	case len(m.ContentType) > MaxHeaderLength:
		return tooLarge("ContentType", len(m.ContentType), MaxHeaderLength, "shorten it")
	case len(m.Properties.encoded) > MaxPropertiesSize:
		return propertiesTooLarge(len(m.Properties.encoded))
	case m.ReplyTo.IsZero():
		return nil
	case m.ReplyTo.IsPattern():
		return fmt.Errorf("%w: ReplyTo: %w %q: a reply cannot go to a pattern: remove the wildcard",
			ErrInvalidMessage, ErrInvalidDestination, m.ReplyTo)
	}
	if err := m.ReplyTo.Validate(); err != nil {
		return fmt.Errorf("%w: ReplyTo: %w", ErrInvalidMessage, err)
	}
	return nil
}

func tooLarge(what string, size, limit int, remedy string) error {
	return fmt.Errorf("%w: %d bytes in %s, and the limit is %d: %s", ErrTooLarge, size, what, limit, remedy)
}
