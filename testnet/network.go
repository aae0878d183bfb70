// Package testnet runs real peers on an in-memory network, in virtual time.
//
// Make a [Network] inside a [testing/synctest] bubble, add hosts, and open
// peers on them. Then lose, delay or record their datagrams, cut the network in
// two, or kill a host's processes. Everything here blocks only in ways that let
// the bubble's clock advance, an idle network costs nothing, and no goroutine
// is left once the peers are closed.
//
// The hosts hang off one switch, each by its own [Link]. A datagram queues for
// the sender's link, is copied by the switch to each host that wants it, and
// queues again for that host's link.
package testnet

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"example.com/hubless/localstore"
)

// A Network is a switch and its hosts. It is safe for concurrent use.
type Network struct {
	// mu guards the whole network: hosts, endpoints and streams. Nothing sleeps
	// or calls the user's code while holding it, since waiting for a mutex
	// stops a bubble's clock.
	mu       sync.Mutex
	seed     uint64
	random   *rand.Rand
	hosts    []*Host
	byAddr   map[netip.Addr]*Host
	filter   func(Packet) bool
	tap      func(Packet)
	schedule schedule
	stalled  map[*stream]bool // streams whose data waits for a path
	rewired  chan struct{}    // closed and replaced when paths change
}

// A Packet is a datagram on the wire.
type Packet struct {
	// From is the sending host. To is the receiving one, which a tap sees as nil
	// if the target is a group or an address that no host has.
	From, To *Host
	// Source and Target are the addresses in the datagram's headers.
	Source, Target netip.AddrPort
	// Data is the payload. It may be kept, but not changed.
	Data []byte
}

// New returns a network without hosts. The seed decides its random faults. It
// does not replay a run of several goroutines, whose order the runtime chooses.
func New(seed uint64) *Network {
	n := &Network{
		seed:    seed,
		random:  rand.New(rand.NewPCG(seed, 0)),
		byAddr:  make(map[netip.Addr]*Host),
		stalled: make(map[*stream]bool),
		rewired: make(chan struct{}),
	}
	n.schedule = schedule{start: time.Now(), moments: make(map[time.Duration]*moment)}
	return n
}

// AddHost plugs in a new host. The first has the address 10.0.0.1, the second
// 10.0.0.2, and so on.
func (n *Network) AddHost(name string, link Link) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	number := len(n.hosts) + 1
	h := &Host{
		network: n,
		name:    name,
		addr:    netip.AddrFrom4([4]byte{10, byte(number >> 16), byte(number >> 8), byte(number)}),
		link:    link.withDefaults(),
		streams: make(map[*stream]bool),
	}
	h.SetDisk(localstore.NewDisk(n.seed<<8 + uint64(number)))
	n.hosts = append(n.hosts, h)
	n.byAddr[h.addr] = h
	return h
}

// Partition lets hosts reach only their own side. The hosts not named form one
// more side. It replaces any earlier partition. Datagrams between sides are
// lost, even those under way, and streams stall until their hosts meet again.
func (n *Network) Partition(sides ...[]*Host) {
	n.rewire(func() {
		for _, h := range n.hosts {
			h.side = 0
		}
		for i, side := range sides {
			for _, h := range side {
				h.side = i + 1
			}
		}
	})
}

// Heal ends a partition. It does not plug in unplugged hosts.
func (n *Network) Heal() { n.Partition() }

// Filter has keep called for each datagram and each host about to receive it.
// False drops that host's copy. A nil keep removes the filter.
//
// The filter and the tap are called one at a time, as a datagram reaches the
// switch. They may call methods of the network and its hosts, but must not wait.
func (n *Network) Filter(keep func(Packet) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.filter = keep
}

// Tap has see called once for each datagram that is transmitted, whether or not
// any host receives it, under the rules of [Network.Filter]. A nil see removes
// the tap.
func (n *Network) Tap(see func(Packet)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tap = see
}

// rewire changes who reaches whom.
func (n *Network) rewire(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.retryPaths()
}

// retryPaths has waiting dials and streams try again.
func (n *Network) retryPaths() {
	close(n.rewired)
	n.rewired = make(chan struct{})
	for s := range n.stalled {
		s.arriveAt(n.now() + s.host.delayTo(s.other.host))
	}
	clear(n.stalled)
}

// unlocked runs f without the lock, which the caller holds.
func (n *Network) unlocked(f func()) {
	n.mu.Unlock()
	defer n.mu.Lock()
	f()
}

// sleep releases the lock for a time, and reports false if stop ended it early.
func (n *Network) sleep(d time.Duration, stop <-chan struct{}) (slept bool) {
	n.unlocked(func() {
		select {
		case <-time.After(d):
			slept = true
		case <-stop:
		}
	})
	return slept
}
