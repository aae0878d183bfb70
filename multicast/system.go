package multicast

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
)

const defaultReceiveBuffer = 4 << 20

// Options configures a host. The zero value talks only to this machine.
type Options struct {
	// Interface is the name or IPv4 address of a network interface. Empty means
	// loopback.
	Interface string
	// ReceiveBuffer is the number of bytes to ask for on each receiving socket,
	// 4 MiB by default. The system may grant less: see [Endpoint.Capacity].
	ReceiveBuffer int
	// Portable moves one datagram for each system call on Linux too, as on
	// other systems, instead of using batches and offload.
	Portable bool
}

// A systemHost is a Host on the operating system's sockets.
type systemHost struct {
	nic           nic
	receiveBuffer int
	portable      bool
}

// NewHost returns this machine's attachment to the network on one interface.
// It opens no socket yet. If the interface cannot be used, the error matches
// [ErrInterface].
func NewHost(o Options) (Host, error) {
	if o.ReceiveBuffer < 0 || o.ReceiveBuffer > math.MaxInt32 {
		return nil, fmt.Errorf("receive buffer of %d bytes: give a size below 2 GiB, or 0 for the default", o.ReceiveBuffer)
	}
	nics, err := listNICs()
	if err != nil {
		return nil, err
	}
	chosen, err := chooseNIC(nics, o.Interface)
	if err != nil {
		return nil, err
	}
	return &systemHost{
		nic:           chosen,
		receiveBuffer: cmp.Or(o.ReceiveBuffer, defaultReceiveBuffer),
		portable:      o.Portable,
	}, nil
}

func (h *systemHost) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(h.local(0))}
	conn, err := dialer.DialContext(ctx, "tcp4", to.String())
	if err != nil {
		return nil, dialError(err)
	}
	return conn, nil
}

func (h *systemHost) Resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", name)
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	return addrs, err
}

// local returns a port at the interface's address.
func (h *systemHost) local(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(h.nic.addrs[0], port)
}
