package testnet

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// A History is what applications did and saw, for [History.Check] to judge. The
// zero value is empty, and it is safe for concurrent use.
//
// It is for persistent messages of one priority that do not expire, and for consumers
// without selectors. The caller names each message with a text of its own, such
// as its body. Record nothing for a process that has been killed.
type History struct {
	mu     sync.Mutex
	events []Event
}

// A Consumer describes one consumer, from its opening to its end.
type Consumer struct {
	// Name is unique in the history.
	Name string
	// From is a queue, or the topic or pattern of a subscription.
	From api.Destination
	// Subscription names the durable or shared durable subscription, if From is
	// a topic. Different subscriptions need different names.
	Subscription string
	// Mode is that of its session.
	Mode peer.AckMode
}

// source names what the consumer competes for with others.
func (c Consumer) source() string {
	if c.From.IsQueue() {
		return c.From.String()
	}
	return "subscription:" + c.Subscription
}

// An Event is one entry of a history, to be printed.
type Event struct {
	number   int // its place, from 1
	time     time.Time
	action   action
	message  string
	consumer Consumer
	sender   string
	to       api.Destination
}

type action string

const (
	subscribing  action = "began to subscribe"
	subscribed   action = "subscribed"
	stopped      action = "stopped"
	sending      action = "began to send"
	sent         action = "had confirmed the send of"
	sendRefused  action = "was refused the send of"
	sendInDoubt  action = "was left in doubt of the send of"
	delivered    action = "received"
	redelivered  action = "received, marked as redelivered,"
	deadLettered action = "found among the dead letters"
	gap          action = "was told of a gap from"
	acking       action = "began to acknowledge"
	acked        action = "had confirmed the acknowledgment of"
	ackInDoubt   action = "was left in doubt of the acknowledgment of"
)

// String says when who did what.
func (e Event) String() string {
	at := e.time.UTC().Format("15:04:05.000000")
	if e.consumer == (Consumer{}) {
		return fmt.Sprintf("%s %q %s %q to %q", at, e.sender, e.action, e.message, e.to)
	}
	text := fmt.Sprintf("%s %q of %q %s", at, e.consumer.Name, e.consumer.source(), e.action)
	if object := e.message + e.sender; object != "" {
		text += fmt.Sprintf(" %q", object)
	}
	return text
}

func (h *History) add(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.number, e.time = len(h.events)+1, time.Now()
	h.events = append(h.events, e)
}

// Subscribing records a subscribe call that is about to be made. Pass the result to done.
func (h *History) Subscribing(c Consumer) (done func(error)) {
	h.add(Event{action: subscribing, consumer: c})
	return func(err error) {
		if err == nil {
			h.add(Event{action: subscribed, consumer: c})
		} else {
			h.Stopped(c)
		}
	}
}

// Stopped records that a consumer has been closed, or its process killed.
func (h *History) Stopped(c Consumer) { h.add(Event{action: stopped, consumer: c}) }

// Sending records a send that is about to be made. One sender's sends to one
// destination must be made in the order in which they are recorded. Pass the
// result to done; until then, the send is in doubt.
func (h *History) Sending(sender string, to api.Destination, message string) (done func(error)) {
	record := func(a action) { h.add(Event{action: a, sender: sender, to: to, message: message}) }
	record(sending)
	return func(err error) {
		switch {
		case err == nil:
			record(sent)
		case errors.Is(err, api.ErrInDoubt):
			record(sendInDoubt)
		default:
			record(sendRefused)
		}
	}
}

// Delivered records that a consumer has received a message, with or without the
// mark [api.Message.Redelivered].
func (h *History) Delivered(c Consumer, message string, marked bool) {
	e := Event{action: delivered, consumer: c, message: message}
	if marked {
		e.action = redelivered
	}
	h.add(e)
}

// DeadLettered records that a message has left the consumer's queue or
// subscription for a dead-letter queue.
func (h *History) DeadLettered(c Consumer, message string) {
	h.add(Event{action: deadLettered, consumer: c, message: message})
}

// Gap records that a consumer has got a gap error that names a sender.
func (h *History) Gap(c Consumer, sender string) {
	h.add(Event{action: gap, consumer: c, sender: sender})
}

// Acknowledging records an acknowledgment that is about to be made, with all the
// messages that it covers. Pass the result to done; until then, it is in doubt.
func (h *History) Acknowledging(c Consumer, messages ...string) (done func(error)) {
	record := func(a action) {
		for _, message := range messages {
			h.add(Event{action: a, consumer: c, message: message})
		}
	}
	record(acking)
	return func(err error) {
		if err == nil {
			record(acked)
		} else {
			record(ackInDoubt)
		}
	}
}
