package membership

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
)

// BeaconGroup is where peers announce themselves, whatever their key.
func BeaconGroup() netip.Addr { return netip.AddrFrom4([4]byte{239, 194, 86, 1}) }

// A Seed is an address at which to look for a peer.
type Seed struct {
	Host string
	Port uint16
}

const (
	// An opening peer says hello every helloEvery. It listens for quietWindow
	// if nobody answers, and otherwise for answerWindow, since whoever answers
	// knows the rest.
	helloEvery   = 20 * time.Millisecond
	answerWindow = 60 * time.Millisecond
	quietWindow  = 300 * time.Millisecond

	retryEvery = time.Second
	// A peer that memberlist has not listed this long after it last answered is checked.
	unlistedGrace = 2 * time.Second
	// A peer that left, or was only a rumour, is remembered while gossip about it may go round.
	rumourLife = 10 * time.Second

	// The peers together send at most about this many beacons a second.
	beaconRate = 8
	// Hellos go to this many former peers a second.
	formerRate = 32
)

// Discover announces this peer, and returns once it has tried to reach every
// peer that answered and every peer that those know of.
func (m *Membership) Discover(ctx context.Context) error {
	if err := m.Port.Join(BeaconGroup()); err != nil {
		return err
	}
	m.resolveSeeds(ctx)
	began := time.Now()
	pulse := time.NewTicker(helloEvery)
	defer pulse.Stop()
	for waited := time.Duration(0); waited < quietWindow; waited = time.Since(began) {
		if waited >= answerWindow && len(m.Names()) > 0 {
			break
		}
		m.announce(wire.KindHello, append(m.lostAddresses(), m.Port.Group(BeaconGroup()))...)
		select {
		case <-pulse.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := m.settle(ctx, true); err != nil {
		return err
	}
	m.mu.Lock()
	joined := m.rejoin()
	m.mu.Unlock()
	select {
	case <-joined:
	case <-ctx.Done():
		return ctx.Err()
	}
	m.checkAlone()
	if lost := m.lostAddresses(); len(lost) > 0 && len(m.Names()) == 0 {
		m.Trouble(fmt.Errorf("no peer answers at %v, and this one will keep trying: check the address, the port and the key", lost))
	}
	m.work.Go(m.maintain)
	defer m.discovered.Store(true)
	return m.settle(ctx, false)
}

// settle waits for the attempts to reach peers that are under way, or just for
// one peer to be up.
func (m *Membership) settle(ctx context.Context, oneIsEnough bool) error {
	began := time.Now()
	for {
		m.mu.Lock()
		waiting, found, attempted := false, false, m.attempted
		for _, p := range m.members {
			waiting = waiting || p.state == rumoured && p.reaching && !p.triedAt.After(began)
			found = found || p.state == up
		}
		m.mu.Unlock()
		if !waiting || found && oneIsEnough {
			return nil
		}
		select {
		case <-attempted:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// OnPacket takes in gossip, a hello or a beacon.
func (m *Membership) OnPacket(packet *datagram.Packet) {
	if packet.Kind == wire.KindGossip {
		m.gossip.deliver(packet)
		return
	}
	var card wire.Card
	if json.Unmarshal(packet.Payload, &card) != nil || card.Epoch != packet.Epoch {
		m.Port.Drops.Malformed.Add(1)
		return
	}
	if card.Addr.Addr().IsLoopback() != m.Self.Addr.Addr().IsLoopback() || m.ctx.Err() != nil {
		return // on this host, but on another network
	}
	if packet.Kind == wire.KindHello {
		m.announce(wire.KindBeacon, card.Addr) // even if incompatible, so that it learns why
	}
	if m.check(&card) == nil && packet.Kind == wire.KindBeacon {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.heardOf(&card)
	}
}

func (m *Membership) announce(kind wire.Kind, to ...netip.AddrPort) {
	if len(to) > 0 {
		m.Port.Emit(kind, 0, func(b []byte) []byte { return append(b, m.gossip.card...) }, to...)
	}
}

// maintain heals what partitions and restarts break, for as long as the peer runs.
func (m *Membership) maintain() {
	m.work.Go(m.followSeeds)
	ticker := time.NewTicker(retryEvery)
	defer ticker.Stop()
	for round := rand.IntN(1 << 16); ; round++ {
		select {
		case <-ticker.C:
		case <-m.ctx.Done():
			return
		}
		if alive := m.review(); round%(2+alive/beaconRate) == 0 {
			m.announce(wire.KindBeacon, m.Port.Group(BeaconGroup()))
		}
		m.announce(wire.KindHello, m.lostAddresses()...)
		m.checkAlone()
	}
}

// review brings this table and memberlist's into line, and counts the peers that are up.
func (m *Membership) review() (alive int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var former []*member
	for _, p := range m.members {
		age := time.Since(p.changedAt)
		switch {
		case p.state == up:
			alive++
			if !p.listed && age > unlistedGrace {
				m.reach(p)
			}
		case p.listed:
			m.heardOf(p.card)
		case p.state == down:
			former = append(former, p)
		case age > rumourLife && !p.reaching:
			m.forget(p)
		}
	}
	if len(former) > maxFormer {
		slices.SortFunc(former, func(a, b *member) int { return b.changedAt.Compare(a.changedAt) })
		for _, p := range former[maxFormer:] {
			m.forget(p)
		}
	}
	m.rejoin()
	return alive
}

// rejoin merges memberlist's view with that of a peer that is up and missing
// from it. memberlist never does that by itself once a partition has lasted.
// It needs m.mu, and returns a channel that is closed when it is done.
func (m *Membership) rejoin() <-chan struct{} {
	latest := m.latest(false)
	done := make(chan struct{})
	if latest == nil || m.rejoining || m.ctx.Err() != nil {
		close(done)
		return done
	}
	m.rejoining = true
	m.work.Go(func() {
		defer close(done)
		m.gossip.join(latest.Addr)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.rejoining = false
	})
	return done
}

// lostAddresses lists the seeds, and some former peers, where no peer is up.
func (m *Membership) lostAddresses() []netip.AddrPort {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := map[netip.AddrPort]bool{m.Self.Addr: true}
	var former []netip.AddrPort
	for _, p := range m.members {
		switch p.state {
		case up:
			taken[p.card.Addr] = true
		case down:
			former = append(former, p.card.Addr)
		}
	}
	rand.Shuffle(len(former), func(i, j int) { former[i], former[j] = former[j], former[i] })
	return slices.DeleteFunc(slices.Concat(m.seeds, former[:min(len(former), formerRate)]), func(addr netip.AddrPort) bool {
		skip := taken[addr]
		taken[addr] = true
		return skip
	})
}

func (m *Membership) followSeeds() {
	for len(m.Seeds) > 0 {
		select {
		case <-time.After(5 * retryEvery):
			m.resolveSeeds(m.ctx)
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Membership) resolveSeeds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, link.Window)
	defer cancel()
	var seeds []netip.AddrPort
	for _, seed := range m.Seeds {
		addrs, err := m.Host.Resolve(ctx, seed.Host)
		if err != nil {
			m.unresolved(seed, err)
		}
		for _, addr := range addrs {
			seeds = append(seeds, netip.AddrPortFrom(addr, seed.Port))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seeds = seeds
}
