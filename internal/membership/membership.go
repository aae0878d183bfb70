// Package membership knows which peers are alive, and never stops looking for more.
//
// Beacons and memberlist's gossip say where peers may be. A peer is up only once
// it has answered on a link, and down only once memberlist has given it up and a
// link to it has failed, or its host says that it has ended.
package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
)

// A Departure is why a peer is down.
type Departure int

// The ways to depart.
const (
	Unreachable Departure = iota // it may come back
	Crashed                      // its process has ended, unannounced
	Left                         // it closed
)

func (d Departure) String() string { return [...]string{"unreachable", "crashed", "left"}[d] }

// An Observer hears of changes, one at a time. It must not call back.
type Observer interface {
	Up(*wire.Card)
	Down(*wire.Card, Departure)
	// Forget follows Down, when the peer is no longer remembered.
	Forget(wire.Epoch)
	// Digest is gossiped to the others, whose observers get it through Gossiped.
	Digest() uint64
	Gossiped(from wire.Epoch, digest uint64)
}

// Config is what Membership needs of its peer.
type Config struct {
	Self     wire.Card
	Seeds    []Seed
	Host     multicast.Host
	Port     *datagram.Port
	Links    *link.Links
	Observer Observer
	Log      *slog.Logger
	Trouble  func(error)
	// Fail stops the peer.
	Fail func(error)
}

// maxFormer is how many peers that went down unannounced are remembered.
const maxFormer = 256

type state int

const (
	rumoured state = iota // heard of, and not yet reached
	up
	down
	left
)

type member struct {
	card      *wire.Card
	state     state
	listed    bool      // memberlist holds it to be alive
	changedAt time.Time // when it last answered on a link, or changed state
	reaching  bool
	triedAt   time.Time
}

// Membership is one peer's view of the others.
type Membership struct {
	Config
	started    time.Time
	discovered atomic.Bool
	gossip     *gossip
	strangers  strangers
	ctx        context.Context
	cancel     context.CancelFunc
	work       sync.WaitGroup

	mu        sync.Mutex
	members   map[wire.Epoch]*member
	seeds     []netip.AddrPort // as last resolved
	attempted chan struct{}    // closed and replaced whenever an attempt to reach ends
	rejoining bool
}

// New returns a membership that answers others, and looks for them after Discover.
func New(config Config) (*Membership, error) {
	m := &Membership{Config: config, started: time.Now(), members: map[wire.Epoch]*member{}, attempted: make(chan struct{})}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	var err error
	m.gossip, err = startGossip(m)
	return m, err
}

// Close tells memberlist's other members that this one leaves, if ctx allows, and stops.
func (m *Membership) Close(ctx context.Context) {
	m.mu.Lock()
	witness := m.latest(true)
	m.mu.Unlock()
	m.gossip.stop(ctx, witness)
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.work.Wait()
}

// Names lists the peers that are up.
func (m *Membership) Names() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.members {
		if p.state == up {
			names = append(names, p.card.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Greeting is what this peer says first on a link.
func (m *Membership) Greeting() wire.Greeting {
	return wire.Greeting{Card: m.Self, Sent: m.Port.Sent(), Uptime: time.Since(m.started)}
}

// Admit takes the greeting of a peer that has proved itself on a link.
func (m *Membership) Admit(greeting *wire.Greeting) error {
	card := greeting.Card
	if err := m.check(&card); err != nil {
		return err
	}
	if card.Stored() && card.ID == m.Self.ID {
		return m.refuseTwin(greeting)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return api.ErrClosed
	}
	p := m.member(&card)
	if p.state == left {
		return nil
	}
	p.changedAt = time.Now()
	if p.state != up {
		p.state = up
		m.Port.Admit(greeting)
		m.Log.Debug("peer is up", "peer", card.Name, "address", card.Addr)
		m.Observer.Up(p.card)
	}
	return nil
}

// check refuses a peer that this one cannot work with.
func (m *Membership) check(card *wire.Card) error {
	if card.Epoch == m.Self.Epoch {
		return errors.New("this peer's own address")
	}
	if card.Mapping == m.Self.Mapping {
		return nil
	}
	err := fmt.Errorf("%w: %q at %v maps topics to other multicast groups or uses another multicast port: "+
		"give every peer the same group rules and multicast port", api.ErrIncompatible, card.Name, card.Addr)
	if m.strangers.isNews(card.Addr.Addr(), api.ErrIncompatible) {
		m.Trouble(err)
	}
	return err
}

// refuseTwin stops the younger of two peers that run on copies of one directory.
// If they are of an age, both stop.
func (m *Membership) refuseTwin(twin *wire.Greeting) error {
	err := fmt.Errorf("%w: %q at %v runs on a copy of this peer's directory, and both would deliver its messages: "+
		"stop one, and give it an empty directory", api.ErrDuplicatePeer, twin.Name, twin.Addr)
	if !m.discovered.Load() || twin.Uptime+link.Window/100 >= time.Since(m.started) {
		m.Fail(err)
	} else if m.strangers.isNews(twin.Addr, api.ErrDuplicatePeer) {
		m.Trouble(err)
	}
	return err
}

// Left takes a peer's own word that it is closing.
func (m *Membership) Left(epoch wire.Epoch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.members[epoch]; p != nil {
		m.depart(p, Left)
	}
}

// Probe finds out soon whether a peer that has gone quiet has crashed.
func (m *Membership) Probe(epoch wire.Epoch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.members[epoch]; p != nil && p.state == up {
		m.reach(p)
	}
}

// The methods below need m.mu.

func (m *Membership) member(card *wire.Card) *member {
	p := m.members[card.Epoch]
	if p == nil {
		p = &member{card: card, changedAt: time.Now()}
		m.members[card.Epoch] = p
	}
	return p
}

// latest returns the peer that answered last, and so is the likeliest to answer
// again, among those that are up and that memberlist lists, or does not.
func (m *Membership) latest(listed bool) (card *wire.Card) {
	var at time.Time
	for _, p := range m.members {
		if p.state == up && p.listed == listed && p.changedAt.After(at) {
			card, at = p.card, p.changedAt
		}
	}
	return card
}

// heardOf follows up a beacon or a rumour.
func (m *Membership) heardOf(card *wire.Card) *member {
	p := m.member(card)
	// One that had our address has ended.
	if (p.state == rumoured || p.state == down) && card.Addr != m.Self.Addr && time.Since(p.triedAt) >= retryEvery {
		m.reach(p)
	}
	return p
}

func (m *Membership) reach(p *member) {
	if p.reaching || m.ctx.Err() != nil {
		return
	}
	p.reaching, p.triedAt = true, time.Now()
	m.work.Go(func() {
		ctx, cancel := context.WithTimeout(m.ctx, link.Window)
		defer cancel()
		err := m.Links.Reach(ctx, p.card)

		m.mu.Lock()
		defer m.mu.Unlock()
		p.reaching = false
		switch {
		case err == nil || m.ctx.Err() != nil:
		case errors.Is(err, link.ErrGone):
			m.depart(p, Crashed)
		case p.state == up && !p.listed && p.changedAt.Before(p.triedAt):
			m.depart(p, Unreachable)
		case p.state == rumoured && !p.listed:
			m.Log.Debug("cannot reach peer", "peer", p.card.Name, "address", p.card.Addr, "error", err)
		}
		close(m.attempted)
		m.attempted = make(chan struct{})
	})
}

func (m *Membership) depart(p *member, why Departure) {
	if p.state != up {
		return
	}
	p.state, p.changedAt = down, time.Now()
	if why == Left {
		p.state = left
	}
	m.Log.Debug("peer is down", "peer", p.card.Name, "why", why)
	m.Observer.Down(p.card, why)
}

func (m *Membership) forget(p *member) {
	delete(m.members, p.card.Epoch)
	if p.state != rumoured {
		m.Port.Forget(p.card.Epoch)
		m.Observer.Forget(p.card.Epoch)
	}
}
