package testnet

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"example.com/hubless/multicast"
)

// A packet is a datagram under way. All its receivers share it, so it never
// changes.
type packet struct {
	from           *Host
	source, target netip.AddrPort
	data           []byte
}

// An arrival is one host's copy of a packet.
type arrival struct {
	packet *packet
	to     *Host
}

// transmit queues a copy of data for the host's link.
func (h *Host) transmit(port uint16, to netip.AddrPort, data []byte) {
	n := h.network
	p := &packet{
		from:   h,
		source: netip.AddrPortFrom(h.addr, port),
		target: netip.AddrPortFrom(to.Addr().Unmap(), to.Port()),
		data:   bytes.Clone(data),
	}
	leaves := n.now()
	if p.target.Addr() != h.addr {
		leaves = h.up.add(leaves, h.link.timeFor(len(data)+frameHeaders))
	}
	m := n.at(leaves)
	m.departures = append(m.departures, p)
}

// forward is the switch: it offers a packet to the hosts that it is meant for.
func (n *Network) forward(p *packet, now time.Duration) {
	to := n.byAddr[p.target.Addr()]
	if tap := n.tap; tap != nil {
		n.unlocked(func() { tap(p.view(to)) })
	}
	if to != nil {
		n.offer(arrival{p, to}, now)
		return
	}
	for _, h := range n.hosts {
		crosses := h == p.from || !h.link.NoMulticast && !p.from.link.NoMulticast
		if crosses && slices.ContainsFunc(h.endpoints, p.reachesGroupOf) {
			n.offer(arrival{p, h}, now)
		}
	}
}

// offer decides whether and when one host gets a packet.
func (n *Network) offer(a arrival, now time.Duration) {
	p, h := a.packet, a.to
	if !p.from.reaches(h) || !n.passesFilter(a) {
		return
	}
	if h == p.from {
		n.arriveAt(now+minDelay, a)
		return
	}

	link := &h.link
	if min(len(p.data)+packetHeaders, p.from.link.MTU) > link.MTU {
		return
	}
	crossing := link.timeFor(len(p.data) + frameHeaders)
	if backlog := h.down.backlog(now); backlog > 0 && crossing > 0 && backlog+crossing > link.timeFor(link.Queue) {
		return
	}
	due := h.down.add(now, crossing) + link.Delay
	if n.chance(link.Loss) {
		return
	}
	h.lastArrival = max(h.lastArrival, due+n.upTo(link.Jitter))

	copies := 1
	if n.chance(link.Duplicate) {
		copies++
	}
	for range copies {
		due := h.lastArrival
		if n.chance(link.Reorder) {
			due += n.upTo(link.Delay + reorderSpan)
		}
		n.arriveAt(due, a)
	}
}

func (n *Network) passesFilter(a arrival) bool {
	keep := true
	if filter := n.filter; filter != nil {
		n.unlocked(func() { keep = filter(a.packet.view(a.to)) })
	}
	return keep
}

func (n *Network) arriveAt(t time.Duration, a arrival) {
	m := n.at(t)
	m.arrivals = append(m.arrivals, a)
}

func (n *Network) chance(share float64) bool { return share > 0 && n.random.Float64() < share }

func (n *Network) upTo(d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	return 1 + time.Duration(n.random.Int64N(int64(d)))
}

// deliver puts a packet in the sockets that it is meant for. Like a real
// endpoint, it leaves out what is empty or oversized.
func (a arrival) deliver() {
	p := a.packet
	if !p.from.reaches(a.to) || len(p.data) == 0 || len(p.data) > multicast.MaxDatagram {
		return
	}
	for _, e := range a.to.endpoints {
		switch {
		case p.target == e.addr:
			e.own.put(p)
		case p.reachesGroupOf(e):
			e.shared.put(p)
		}
	}
}

func (p *packet) reachesGroupOf(e *endpoint) bool {
	return p.target.Port() == e.groupPort && slices.Contains(e.groups, p.target.Addr())
}

func (p *packet) view(to *Host) Packet {
	return Packet{From: p.from, To: to, Source: p.source, Target: p.target, Data: p.data}
}
