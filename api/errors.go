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

	// ErrInvalidSelector means that a selector breaks the language's rules or limits.
	ErrInvalidSelector = errors.New("invalid selector")
	// ErrQuota means that a destination or a store holds all that it may.
	ErrQuota = errors.New("quota reached")
	// ErrDiskFull means that the disk has too little room left for a send.
	ErrDiskFull = errors.New("disk nearly full")
	// ErrStoreFailed means that the disk failed, and the peer has stopped.
	ErrStoreFailed = errors.New("store failed")
	// ErrLocked means that another peer has the directory open.
	ErrLocked = errors.New("directory in use")
	// ErrDamaged means that stored data is not what was written.
	ErrDamaged = errors.New("store damaged")
	// ErrNewerFormat means that a later release wrote the directory.
	ErrNewerFormat = errors.New("store has a newer format")
	// ErrInDoubt means that a send or an acknowledgment may or may not have taken effect.
	ErrInDoubt = errors.New("outcome in doubt")
	// ErrUnattended means that a peer without a directory has nobody to give a message to.
	ErrUnattended = errors.New("nobody to take the message")
	// ErrConflict means that a name is already declared or subscribed with other settings.
	ErrConflict = errors.New("conflicting settings")
	// ErrDuplicatePeer means that a copy of this peer's directory is in use.
	ErrDuplicatePeer = errors.New("duplicate peer")
	// ErrNotFound means that no peer, subscription or message has the name or ID.
	ErrNotFound = errors.New("not found")
	// ErrInUse means that a subscription has a consumer, and so cannot be had or changed.
	ErrInUse = errors.New("subscription in use")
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
