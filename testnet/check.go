package testnet

import (
	"fmt"
	"slices"
	"strings"

	"example.com/hubless/api"
	"example.com/hubless/internal/pattern"
	"example.com/hubless/peer"
)

// A Kind is a way to break the guarantees.
type Kind string

const (
	// Lost is a confirmed message that its queue, or a subscription made before it,
	// never delivered, or did not deliver again though nobody acknowledged it. A dead
	// letter is not lost, nor is what a subscription with a gap from the sender lacks.
	Lost Kind = "lost"
	// Phantom is the delivery of a message that was not sent there, or was refused.
	Phantom Kind = "phantom"
	// DeliveredAfterAck is a delivery, or a dead letter, after a confirmed acknowledgment.
	DeliveredAfterAck Kind = "delivered after acknowledgment"
	// AckedTwice is a second confirmed acknowledgment of one message.
	AckedTwice Kind = "acknowledged twice"
	// Unmarked is a delivery after the first that is not marked as redelivered.
	Unmarked Kind = "repeated without the mark"
	// OutOfOrder is an unmarked delivery after that of a message which the same sender
	// sent later to the same destination. It is none if a competing consumer may have
	// prefetched the earlier message and returned it.
	OutOfOrder Kind = "out of order"
)

// A Violation is one breach of the guarantees.
type Violation struct {
	Kind    Kind
	Message string
	// Source is the queue, or "subscription:" and a name.
	Source string
	// Events are all that bear on it, in order.
	Events []Event
}

// String gives the violation, and then its events a line each.
func (v Violation) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %q in %q", v.Kind, v.Message, v.Source)
	for _, e := range v.Events {
		fmt.Fprintf(&text, "\n\t%s", e)
	}
	return text.String()
}

// Check judges the history against the guarantees. Call it once every peer has been
// reachable and the consumers have taken all there is: whatever still waits counts as lost.
func (h *History) Check() []Violation {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := checker{
		events: h.events, sends: map[string]*send{}, fates: map[copyKey]*fate{}, spans: map[Consumer]*span{},
		latest: map[orderKey]string{}, gaps: map[gapKey]bool{}, made: map[string]Event{},
	}
	for _, e := range h.events {
		c.note(e)
	}
	for _, e := range h.events {
		c.judge(e)
	}
	for _, e := range h.events {
		if e.action == sent {
			c.findLosses(c.sends[e.message])
		}
	}
	return c.violations
}

type checker struct {
	events     []Event
	violations []Violation

	sends    map[string]*send
	spans    map[Consumer]*span
	made     map[string]Event     // the first subscribing to each subscription
	patterns pattern.Trie[string] // the sources that are subscriptions
	gaps     map[gapKey]bool

	fates  map[copyKey]*fate
	latest map[orderKey]string // the last sent of the messages delivered unmarked
}

type send struct {
	Event
	refused bool
}

// A span is the numbers of a consumer's first and last events.
type span struct{ from, to int }

// A fate is what has become of one source's copy of a message.
type fate struct{ delivered, consumed, acked bool }

type (
	copyKey  struct{ source, message string }
	gapKey   struct{ source, sender string }
	orderKey struct {
		consumer, sender string
		to               api.Destination
	}
)

// note collects what holds wherever in the history it is recorded.
func (c *checker) note(e Event) {
	switch source := e.consumer.source(); e.action {
	case sending:
		c.sends[e.message] = &send{Event: e}
	case sendRefused:
		c.sends[e.message].refused = true
	case gap:
		c.gaps[gapKey{source, e.sender}] = true
	case stopped:
		if s := c.spans[e.consumer]; s != nil {
			s.to = min(s.to, e.number)
		}
	case subscribing: // it prefetches before the call returns
		c.spans[e.consumer] = &span{e.number, len(c.events)}
	case subscribed:
		if _, known := c.made[source]; !known && !e.consumer.From.IsQueue() {
			c.made[source] = e
			c.patterns.Add(e.consumer.From.Name(), source)
		}
	}
}

func (c *checker) fate(source, message string) *fate {
	key := copyKey{source, message}
	if c.fates[key] == nil {
		c.fates[key] = &fate{}
	}
	return c.fates[key]
}

// sources lists where a message may be delivered.
func (c *checker) sources(s *send) []string {
	if s.to.IsQueue() {
		return []string{s.to.String()}
	}
	return slices.Sorted(slices.Values(c.patterns.Match(s.to.Name(), nil)))
}

func (c *checker) judge(e Event) {
	source := e.consumer.source()
	switch e.action {
	case delivered, redelivered, deadLettered:
		c.judgeArrival(e, c.fate(source, e.message))
	case acking:
		c.fate(source, e.message).consumed = true
	case acked:
		f := c.fate(source, e.message)
		if f.acked {
			c.report(AckedTwice, source, e.message)
		}
		f.acked = true
	}
}

func (c *checker) judgeArrival(e Event, f *fate) {
	source, s := e.consumer.source(), c.sends[e.message]
	switch {
	case s == nil || s.refused || s.number > e.number || !slices.Contains(c.sources(s), source):
		c.report(Phantom, source, e.message)
	case f.acked:
		c.report(DeliveredAfterAck, source, e.message)
	case e.action == delivered && f.delivered:
		c.report(Unmarked, source, e.message)
	case e.action == delivered:
		c.judgeOrder(e, s)
	}
	automatic := e.consumer.Mode == peer.AutoAck || e.consumer.Mode == peer.DupsOK
	f.delivered, f.consumed = true, f.consumed || automatic || e.action == deadLettered
}

func (c *checker) judgeOrder(e Event, s *send) {
	key := orderKey{e.consumer.Name, s.sender, s.to}
	if latest, found := c.latest[key]; !found || c.sends[latest].number < s.number {
		c.latest[key] = e.message
	} else if !c.competed(e.consumer, span{s.number, e.number}) {
		c.report(OutOfOrder, e.consumer.source(), e.message, latest)
	}
}

// competed reports whether a consumer shared its source with another at some time in a span.
func (c *checker) competed(consumer Consumer, during span) bool {
	if own := c.spans[consumer]; own != nil {
		during.from = max(during.from, own.from)
	}
	for other, open := range c.spans {
		if other != consumer && other.source() == consumer.source() && open.from < during.to && open.to > during.from {
			return true
		}
	}
	return false
}

func (c *checker) findLosses(s *send) {
	for _, source := range c.sources(s) {
		owed := s.to.IsQueue() || c.made[source].number < s.number && !c.gaps[gapKey{source, s.sender}]
		if owed && !c.fate(source, s.message).consumed {
			c.report(Lost, source, s.message)
		}
	}
}

// report adds a violation for the first of the messages, with the events of all.
func (c *checker) report(kind Kind, source string, messages ...string) {
	v := Violation{Kind: kind, Message: messages[0], Source: source}
	for _, e := range c.events {
		relevant := e.consumer == (Consumer{}) || e.consumer.source() == source
		if relevant && slices.Contains(messages, e.message) || kind == Lost && e.number == c.made[source].number {
			v.Events = append(v.Events, e)
		}
	}
	c.violations = append(c.violations, v)
}
