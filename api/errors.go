package api

import (
	"errors"
	"fmt"
)

// Match these with [errors.Is]. The error that wraps one gives the details.
var (
	// ErrClosed means the peer or consumer has been closed.
	ErrClosed = errors.New("closed")
	// ErrNoMessage means no message came in the time allowed.
	ErrNoMessage = errors.New("no message")
	// ErrInvalidDestination means a destination is malformed or unfit for its use.
	ErrInvalidDestination = errors.New("invalid destination")
	// ErrInvalidMessage means a header, property or body holds an unusable value.
	ErrInvalidMessage = errors.New("invalid message")
	// ErrTooLarge means a body, a header or the properties exceed their limit.
	ErrTooLarge = errors.New("message too large")
	// ErrWrongBody means a body was read as a kind that it is not.
	ErrWrongBody = errors.New("wrong kind of body")
	// ErrNoProperty means a message has no property of that name.
	ErrNoProperty = errors.New("no such property")
	// ErrGap means messages may be missing. See [GapError].
	ErrGap = errors.New("messages may be missing")
	// ErrUnconfirmed means a subscriber did not confirm what was sent.
	ErrUnconfirmed = errors.New("delivery not confirmed")
	// ErrSlowReceiver means a receiver was cut loose so that the others could go on.
	ErrSlowReceiver = errors.New("slow receiver")
	// ErrLossyReceiver means one receiver loses far more packets than the rest.
	ErrLossyReceiver = errors.New("lossy receiver")
	// ErrWrongKey means peers with another key were heard.
	ErrWrongKey = errors.New("wrong key")
	// ErrIncompatible means a peer has another protocol version or group mapping.
	ErrIncompatible = errors.New("incompatible peer")
	// ErrInvalidConfig means a setting is malformed or contradicts another.
	ErrInvalidConfig = errors.New("invalid configuration")
	// ErrLimit means a stated limit was reached.
	ErrLimit = errors.New("limit reached")
)

// A GapError tells a consumer that it may have missed messages from one
// sender. It is not fatal: later messages follow. It matches [ErrGap].
type GapError struct {
	// Sender is the name of the peer whose messages may be missing.
	Sender string
	// Destination is what the consumer subscribed to.
	Destination Destination
	// Reason says why, for people.
	Reason string
}

// Error names the sender and the reason.
func (e *GapError) Error() string {
	text := fmt.Sprintf("messages from %q", e.Sender)
	if !e.Destination.IsZero() {
		text += fmt.Sprintf(" to %q", e.Destination)
	}
	text += " may be missing"
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	return text
}

// Unwrap returns [ErrGap].
func (e *GapError) Unwrap() error { return ErrGap }
