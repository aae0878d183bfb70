package topic

import (
	"math"
	"time"

	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/wire"
)

// An audience is what another peer wants to receive.
type audience struct {
	card    *wire.Card
	salt    uint64
	plain   bool              // it has had a subscription that is not durable
	topics  map[uint64]string // by record
	tickets map[int]uint64    // by group
	// absences are from when it was last given up for dead, by ticket.
	absences  map[uint64]absence
	stalledAt time.Time // on any stream
}

// An absence holds, for each stream of a group, the serial of the last message
// that a peer is known to have had. If it has moved on, the peer has a gap.
type absence [2]uint64

const neverWhole = math.MaxUint64

// Met implements registry.Listener.
func (e *Engine) Met(peer *wire.Card, salt uint64) { e.inlets.met(peer.Epoch, salt) }

// Changed implements registry.Listener.
func (e *Engine) Changed(peer *wire.Card, salt uint64, added, removed []wire.Record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	a := e.audiences[peer.Epoch]
	if a == nil {
		a = &audience{card: peer, topics: map[uint64]string{}, tickets: map[int]uint64{}, absences: map[uint64]absence{}}
		e.audiences[peer.Epoch] = a
	}
	if salt != a.salt { // it has forgotten us, and so its place in our streams
		a.salt = salt
		for group, ticket := range a.tickets {
			a.absences[ticket] = e.dismiss(a, group, false)
			added = append(added, wire.Record{Group: group, Ticket: ticket})
		}
	}
	e.routes.change(func() {
		for _, record := range removed {
			delete(a.topics, record.ID)
			e.routes.remote.Remove(record.Topic, interest{peer.Epoch, record.ID})
		}
		for _, record := range added {
			if record.Topic != "" {
				a.topics[record.ID], a.plain = record.Topic, a.plain || !record.Durable
				e.routes.remote.Add(record.Topic, interest{peer.Epoch, record.ID})
			}
		}
	})
	for _, record := range added {
		if record.Ticket != 0 && record.Group >= 0 && record.Group < len(e.Mapping.groups) {
			a.tickets[record.Group] = record.Ticket
			for l := range e.lanesOf(record.Group) {
				l.add(a)
			}
		}
	}
	for _, record := range removed {
		if record.Ticket != 0 && a.tickets[record.Group] == record.Ticket {
			e.dismiss(a, record.Group, false)
		}
	}
	if len(added) > 0 {
		clear(a.absences) // all its records have come back at once
	}
}

// Down implements registry.Listener.
func (e *Engine) Down(peer *wire.Card, why membership.Departure) {
	e.inlets.abandon(peer.Epoch, why == membership.Left)
	e.mu.Lock()
	defer e.mu.Unlock()
	a := e.audiences[peer.Epoch]
	if a == nil {
		return
	}
	for group, ticket := range a.tickets {
		// Only a peer that may still be running is owed what it lacks.
		a.absences[ticket] = e.dismiss(a, group, why == membership.Unreachable)
	}
	e.routes.change(func() {
		for id, topic := range a.topics {
			e.routes.remote.Remove(topic, interest{peer.Epoch, id})
		}
	})
	clear(a.topics)
}

// Forget implements registry.Listener.
func (e *Engine) Forget(peer wire.Epoch) {
	e.inlets.forget(peer)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.audiences, peer)
}

// suspectFor is about how long membership takes to give up a dead peer.
const suspectFor = 20 * time.Second

// suspect spares the other streams the whole wait for a peer that has stalled on one.
func (e *Engine) suspect(peer wire.Epoch) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if a := e.audiences[peer]; a != nil {
		a.stalledAt = time.Now()
	}
	for l := range e.eachLane {
		l.senderMu.Lock()
		l.sender.Suspect(peer)
		l.senderMu.Unlock()
	}
}

// dismiss takes a peer off the streams of a group. It needs e.mu.
func (e *Engine) dismiss(a *audience, group int, owed bool) (had absence) {
	delete(a.tickets, group)
	for l := range e.lanesOf(group) {
		had[l.stream&1] = l.remove(a.card, owed)
	}
	return had
}

func (e *Engine) lanesOf(group int) func(yield func(*lane) bool) {
	return func(yield func(*lane) bool) {
		for _, priority := range [...]int{0, 9} {
			if l := e.lanes[wire.StreamOf(group, priority)].Load(); l != nil && !yield(l) {
				return
			}
		}
	}
}

func (e *Engine) eachLane(yield func(*lane) bool) {
	for group := range e.Mapping.groups {
		for l := range e.lanesOf(group) {
			if !yield(l) {
				return
			}
		}
	}
}

// add makes a peer a receiver of the lane, if it has joined the group.
func (l *lane) add(a *audience) {
	ticket := a.tickets[l.stream.Group()]
	if ticket == 0 {
		return
	}
	l.senderMu.Lock()
	defer l.senderMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	had, wasAbsent := a.absences[ticket]
	l.sender.Add(a.card.Epoch, ticket^a.salt, wasAbsent && had[l.stream&1] != l.serial)
	if time.Since(a.stalledAt) < suspectFor {
		l.sender.Suspect(a.card.Epoch)
	}
	l.nudge()
}

// remove undoes add, and returns the serial up to which the peer has everything.
// If it lacks something that it is owed, the next flush says so.
func (l *lane) remove(peer *wire.Card, owed bool) (serial uint64) {
	l.senderMu.Lock()
	defer l.senderMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nudge()
	if l.sender.Remove(peer.Epoch) && len(l.backlog) == 0 {
		return l.serial
	}
	if owed && len(l.vanished) < maxNamed {
		l.vanished = append(l.vanished, peer)
	}
	return neverWhole
}
