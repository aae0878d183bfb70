// Package directory answers who, among the live peers, holds or consumes a
// queue, has topic logs, or keeps what others hand over.
package directory

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/registry"
	"example.com/hubless/internal/wire"
)

// A Claim is one peer's record of one role.
type Claim struct {
	Peer   *wire.Card
	Record uint64
}

// A Directory is the registry's roles, indexed, with this peer's own among them.
type Directory struct {
	self     *wire.Card
	registry *registry.Registry
	// OnLoss hears of each role of a peer that went without closing. It must be set
	// before any peer is up, and must not call the registry.
	OnLoss func(*wire.Card, wire.Role)

	feedVersion atomic.Uint64
	anyFeeds    atomic.Bool

	mu      sync.Mutex
	peers   map[wire.Epoch]*peer
	claims  map[wire.Role]map[Claim]struct{}
	feeds   map[wire.Role]int
	changed chan struct{}
}

type peer struct {
	card  *wire.Card
	met   int // rises with each peer met
	roles map[uint64]wire.Role
}

// New returns a directory, which must be made a listener of r.
func New(self *wire.Card, r *registry.Registry) *Directory {
	d := &Directory{
		self: self, registry: r, changed: make(chan struct{}),
		peers: map[wire.Epoch]*peer{}, claims: map[wire.Role]map[Claim]struct{}{}, feeds: map[wire.Role]int{},
	}
	d.Met(self, 0)
	return d
}

// Publish gives this peer a role, until withdraw is called.
func (d *Directory) Publish(role wire.Role) (withdraw func()) {
	record := wire.Record{Role: role}
	record.ID = d.registry.Publish(record)
	d.Changed(d.self, 0, []wire.Record{record}, nil)
	return sync.OnceFunc(func() {
		d.registry.Withdraw(record.ID)
		d.Changed(d.self, 0, nil, []wire.Record{record})
	})
}

// Watch returns a channel that is closed at the next change.
func (d *Directory) Watch() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changed
}

// Claims lists who has a role. A consumer's feed is not part of its role here.
func (d *Directory) Claims(role wire.Role) []Claim {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.claims[role]))
}

// Attended reports whether a queue has a live consumer.
func (d *Directory) Attended(queue string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.claims[wire.Role{Consumes: queue}]) > 0
}

// Peers lists the live peers, this one included, the last met first.
func (d *Directory) Peers() (cards []*wire.Card) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range slices.SortedFunc(maps.Values(d.peers), func(a, b *peer) int { return b.met - a.met }) {
		cards = append(cards, p.card)
	}
	return cards
}

// Up reports whether a run of a peer is live.
func (d *Directory) Up(epoch wire.Epoch) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peers[epoch] != nil
}

// Find returns the live peer with an ID, or nil. Of an ended run that is not yet
// known to be down and the one after it, that is the later.
func (d *Directory) Find(id wire.ID) *wire.Card {
	d.mu.Lock()
	defer d.mu.Unlock()
	var found *peer
	for _, p := range d.peers {
		if p.card.ID == id && p.card.Stored() && (found == nil || p.met > found.met) {
			found = p
		}
	}
	if found == nil {
		return nil
	}
	return found.card
}

// Keeper returns another live peer that keeps what is handed over, or nil. One on
// this host is preferred, and the choice is steady.
func (d *Directory) Keeper() (keeper *wire.Card) {
	near := func(c *wire.Card) bool { return c.Addr.Addr() == d.self.Addr.Addr() }
	for _, c := range d.Peers() {
		if c.Keeper && c != d.self &&
			(keeper == nil || near(c) && !near(keeper) || near(c) == near(keeper) && bytes.Compare(c.ID[:], keeper.ID[:]) < 0) {
			keeper = c
		}
	}
	return keeper
}

// AnyFeeds reports, cheaply, whether Feeds has any.
func (d *Directory) AnyFeeds() bool { return d.anyFeeds.Load() }

// FeedVersion rises whenever Feeds changes.
func (d *Directory) FeedVersion() uint64 { return d.feedVersion.Load() }

// Feeds lists the shared subscriptions that last only while they have a consumer.
func (d *Directory) Feeds() []wire.Role {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.feeds))
}

// Met implements registry.Listener.
func (d *Directory) Met(card *wire.Card, _ uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	met := 0
	for _, p := range d.peers {
		met = max(met, p.met+1)
	}
	d.peers[card.Epoch] = &peer{card: card, met: met, roles: map[uint64]wire.Role{}}
	d.announce()
}

// Changed implements registry.Listener.
func (d *Directory) Changed(card *wire.Card, _ uint64, added, removed []wire.Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.peers[card.Epoch]
	for _, record := range added {
		if record.Role != (wire.Role{}) {
			p.roles[record.ID] = record.Role
			d.index(p, record.ID, 1)
		}
	}
	for _, record := range removed {
		if record.Role != (wire.Role{}) {
			d.index(p, record.ID, -1)
			delete(p.roles, record.ID)
		}
	}
}

// Down implements registry.Listener.
func (d *Directory) Down(card *wire.Card, why membership.Departure) {
	d.mu.Lock()
	p := d.peers[card.Epoch]
	delete(d.peers, card.Epoch)
	for record := range p.roles {
		d.index(p, record, -1)
	}
	d.announce()
	d.mu.Unlock()
	for _, role := range p.roles {
		if why != membership.Left {
			d.OnLoss(card, role)
		}
	}
}

// Forget implements registry.Listener.
func (*Directory) Forget(wire.Epoch) {}

func (d *Directory) index(p *peer, record uint64, change int) {
	role := p.roles[record]
	if role.Feed != "" {
		if d.feeds[role] += change; d.feeds[role] == 0 {
			delete(d.feeds, role)
		}
		d.anyFeeds.Store(len(d.feeds) > 0)
		d.feedVersion.Add(1)
		role = wire.Role{Consumes: role.Consumes}
	}
	if d.claims[role] == nil {
		d.claims[role] = map[Claim]struct{}{}
	}
	if claim := (Claim{p.card, record}); change > 0 {
		d.claims[role][claim] = struct{}{}
	} else if delete(d.claims[role], claim); len(d.claims[role]) == 0 {
		delete(d.claims, role)
	}
	d.announce()
}

func (d *Directory) announce() {
	close(d.changed)
	d.changed = make(chan struct{})
}
