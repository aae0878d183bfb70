package testnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"example.com/hubless/multicast"
)

const (
	// Send waits while the link has more than sendBacklog bytes to carry, until
	// half are gone. Post drops its datagram above postBacklog.
	sendBacklog = 200 << 10
	postBacklog = 2 * sendBacklog

	// A dial that finds acceptBacklog streams waiting to be accepted tries again
	// after redialPause, as TCP does.
	acceptBacklog = 128
	redialPause   = time.Second
)

// An endpoint is the multicast.Endpoint of a simulated host. Like a real one,
// it calls its handler from two goroutines, for unicast and for groups, and
// Send transmits from another port than Addr.
type endpoint struct {
	host                *Host
	addr                netip.AddrPort
	sendPort, groupPort uint16
	capacity            int
	own, shared         *socket
	backlog             chan *stream
	done                chan struct{} // closed by Close
	readers             sync.WaitGroup

	groups   []netip.Addr
	detached bool // killed or closed
	closed   bool
}

func (h *Host) newEndpoint(ownPort, groupPort uint16) *endpoint {
	e := &endpoint{
		host:      h,
		addr:      netip.AddrPortFrom(h.addr, ownPort),
		groupPort: groupPort,
		capacity:  h.link.capacity(),
		own:       newSocket(h),
		shared:    newSocket(h),
		backlog:   make(chan *stream, acceptBacklog),
		done:      make(chan struct{}),
	}
	h.endpoints = append(h.endpoints, e)
	e.sendPort = h.freePort()
	return e
}

func (e *endpoint) lock()   { e.host.network.mu.Lock() }
func (e *endpoint) unlock() { e.host.network.mu.Unlock() }

func (e *endpoint) Addr() netip.AddrPort { return e.addr }

func (e *endpoint) Capacity() int { return e.capacity }

func (e *endpoint) DatagramSize() int {
	e.lock()
	defer e.unlock()
	return min(e.host.link.MTU-packetHeaders, multicast.MaxDatagram)
}

func (e *endpoint) Serve(h multicast.Handler) {
	e.lock()
	defer e.unlock()
	if !e.detached {
		e.readers.Go(func() { e.own.serve(h) })
		e.readers.Go(func() { e.shared.serve(h) })
	}
}

func (e *endpoint) Accept() (net.Conn, error) {
	select {
	case s := <-e.backlog:
		return s, nil
	case <-e.done:
		return nil, net.ErrClosed
	}
}

func (e *endpoint) Join(group netip.Addr) error {
	e.lock()
	defer e.unlock()
	switch {
	case e.closed:
		return net.ErrClosed
	case !group.Is4() || !group.IsMulticast():
		return fmt.Errorf("join %s: a group needs an IPv4 multicast address", group)
	case e.groupPort == 0:
		return fmt.Errorf("join %s: bind the endpoint with a group port first", group)
	case slices.Contains(e.groups, group):
		return nil
	case len(e.groups) == multicast.MaxGroups:
		return fmt.Errorf("join %s: use at most %d groups", group, multicast.MaxGroups)
	}
	e.groups = append(e.groups, group)
	return nil
}

func (e *endpoint) Leave(group netip.Addr) error {
	e.lock()
	defer e.unlock()
	e.groups = slices.DeleteFunc(e.groups, func(g netip.Addr) bool { return g == group })
	return nil
}

func (e *endpoint) Send(to netip.AddrPort, datagrams [][]byte) error {
	e.lock()
	defer e.unlock()
	if err := e.checkOutgoing(to, datagrams...); err != nil {
		return err
	}
	h, n := e.host, e.host.network
	for _, d := range datagrams {
		for !e.detached && h.busy(to, sendBacklog) {
			n.sleep(h.up.backlog(n.now())-h.link.timeFor(sendBacklog/2), e.done)
		}
		if e.closed {
			return net.ErrClosed
		}
		if !e.detached {
			h.transmit(e.sendPort, to, d)
		}
	}
	return nil
}

func (e *endpoint) Post(to netip.AddrPort, datagram []byte) error {
	e.lock()
	defer e.unlock()
	if err := e.checkOutgoing(to, datagram); err != nil {
		return err
	}
	if !e.detached && !e.host.busy(to, postBacklog) {
		e.host.transmit(e.addr.Port(), to, datagram)
	}
	return nil
}

// busy reports whether more than limit bytes are queued on the way to a target.
func (h *Host) busy(to netip.AddrPort, limit int) bool {
	return h.link.Bandwidth > 0 && to.Addr() != h.addr && h.up.backlog(h.network.now()) > h.link.timeFor(limit)
}

// checkOutgoing refuses what a real endpoint refuses.
func (e *endpoint) checkOutgoing(to netip.AddrPort, datagrams ...[]byte) error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !to.Addr().Unmap().Is4() || to.Port() == 0:
		return errors.New("send: the target needs an IPv4 address and a port")
	case slices.ContainsFunc(datagrams, func(d []byte) bool { return len(d) > multicast.MaxDatagram }):
		return fmt.Errorf("send to %s: keep each datagram within %d bytes", to, multicast.MaxDatagram)
	}
	return nil
}

func (e *endpoint) Close() error {
	e.lock()
	if !e.closed {
		e.closed = true
		e.detach()
		close(e.done)
	}
	e.unlock()
	e.readers.Wait()
	return nil
}

// detach takes the endpoint off its host, for good.
func (e *endpoint) detach() {
	e.detached = true
	e.host.endpoints = slices.DeleteFunc(e.host.endpoints, func(other *endpoint) bool { return other == e })
	e.own.close()
	e.shared.close()
	for {
		select {
		case s := <-e.backlog:
			s.abort()
		default:
			return
		}
	}
}
