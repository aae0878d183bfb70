package testnet

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"example.com/hubless/localstore"
	"example.com/hubless/multicast"
)

// A Host is a simulated machine. It implements [multicast.Host], and can hold
// any number of peers.
type Host struct {
	network *Network
	name    string
	addr    netip.Addr

	disk        atomic.Pointer[localstore.Disk]
	clockOffset atomic.Int64

	link        Link
	up, down    lane          // to and from the switch
	lastArrival time.Duration // keeps jitter from reordering
	side        int
	unplugged   bool
	off         bool // from a power cut to the next Bind

	kills     int
	endpoints []*endpoint // those that hold ports
	streams   map[*stream]bool
	nextPort  uint16
}

var _ multicast.Host = (*Host)(nil)

// Name returns the name that the host was added with.
func (h *Host) Name() string { return h.name }

// Addr returns the host's address.
func (h *Host) Addr() netip.Addr { return h.addr }

// SetLink replaces the host's link. What is under way keeps its timing.
func (h *Host) SetLink(link Link) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.link = link.withDefaults()
}

// Unplug cuts the host off without a sign to anyone, as a pulled cable does. The
// host's own peers still reach each other.
func (h *Host) Unplug() { h.network.rewire(func() { h.unplugged = true }) }

// Plug undoes Unplug.
func (h *Host) Plug() { h.network.rewire(func() { h.unplugged = false }) }

// Inject transmits any bytes as a datagram from a port that no endpoint has. It
// never waits.
func (h *Host) Inject(to netip.AddrPort, data []byte) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.transmit(h.freePort(), to, data)
}

// Bind takes the ports of one peer. The error for a port that is taken matches
// syscall.EADDRINUSE.
func (h *Host) Bind(p multicast.Ports) (multicast.Endpoint, error) {
	return h.newProcess().Bind(p)
}

// Dial opens a stream to an endpoint, which takes one round trip. The error
// matches syscall.ECONNREFUSED if nothing listens. While there is no path to the
// address, Dial waits for one until ctx ends.
//
// The host cannot tell who calls, so this works after Kill too. Only a peer made
// by Open loses the ability to dial.
func (h *Host) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return h.newProcess().Dial(ctx, to)
}

// Resolve returns a literal IPv4 address, or those of the hosts with a name.
func (h *Host) Resolve(_ context.Context, name string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(name); err == nil && addr.Is4() {
		return []netip.Addr{addr}, nil
	}
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	var addrs []netip.Addr
	for _, other := range h.network.hosts {
		if other.name == name {
			addrs = append(addrs, other.addr)
		}
	}
	if addrs == nil {
		return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	return addrs, nil
}

func (h *Host) reaches(other *Host) bool {
	return h == other || h.online() && other.online() && h.side == other.side
}

func (h *Host) online() bool { return !h.unplugged && !h.off }

func (h *Host) delayTo(other *Host) time.Duration {
	if h == other {
		return minDelay
	}
	return other.link.Delay
}
