package testnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"example.com/hubless/multicast"
)

// Free ports are handed out in turn from Linux's default range.
const (
	firstFreePort = 32768
	freePorts     = 28232
)

// A process is one program's view of a host: a multicast.Host that stops
// working at the next Kill.
type process struct {
	*Host
	killsAtStart int
}

func (h *Host) newProcess() process {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	return process{h, h.kills}
}

func (p process) killed() bool { return p.kills != p.killsAtStart }

func (p process) Bind(ports multicast.Ports) (multicast.Endpoint, error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	if p.killed() {
		return nil, errors.New("bind: the process was killed: open a new peer")
	}
	if p.owner(ports.Group) != nil {
		return nil, p.takenError(ports.Group)
	}
	own := ports.Own
	for own == 0 || own == ports.Group || p.taken(own) {
		if ports.Own != 0 && !ports.OrAny {
			return nil, p.takenError(own)
		}
		own = p.freePort()
	}
	if p.off {
		p.off = false
		p.network.retryPaths()
	}
	return p.newEndpoint(own, ports.Group), nil
}

func (p process) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	conn, err := p.dial(ctx, to)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: err}
	}
	return conn, nil
}

func (p process) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	n := p.network
	for ctx.Err() == nil {
		remote := n.byAddr[to.Addr().Unmap()]
		if !p.canDial(remote) {
			rewired := n.rewired
			n.unlocked(func() {
				select {
				case <-rewired:
				case <-ctx.Done():
				}
			})
			continue
		}
		if !n.sleep(p.delayTo(remote)+remote.delayTo(p.Host), ctx.Done()) || !p.canDial(remote) {
			continue
		}
		listener := remote.owner(to.Port())
		if listener == nil {
			return nil, syscall.ECONNREFUSED
		}
		if len(listener.backlog) == cap(listener.backlog) {
			n.sleep(redialPause, ctx.Done())
			continue
		}
		near, far := newStream(p.Host, p.freePort()), newStream(remote, to.Port())
		near.other, far.other = far, near
		listener.backlog <- far
		return near, nil
	}
	return nil, ctx.Err()
}

func (p process) canDial(remote *Host) bool {
	return remote != nil && p.reaches(remote) && !p.killed()
}

// owner returns the endpoint whose own port this is, or nil.
func (h *Host) owner(port uint16) *endpoint {
	for _, e := range h.endpoints {
		if e.addr.Port() == port {
			return e
		}
	}
	return nil
}

func (h *Host) taken(port uint16) bool {
	return slices.ContainsFunc(h.endpoints, func(e *endpoint) bool {
		return port == e.addr.Port() || port == e.sendPort || port == e.groupPort
	})
}

func (h *Host) takenError(port uint16) error {
	return fmt.Errorf("port %d is taken on host %q: choose another: %w", port, h.name, syscall.EADDRINUSE)
}

func (h *Host) freePort() uint16 {
	for {
		port := firstFreePort + h.nextPort
		h.nextPort = (h.nextPort + 1) % freePorts
		if !h.taken(port) {
			return port
		}
	}
}
