package multicast

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/ipv4"
)

const (
	// sendBuffer bounds what Send has queued for the link. Linux doubles it.
	// It is less than a device's queue holds, because a full socket makes the
	// sender wait while a full device queue drops silently.
	sendBuffer = 128 << 10

	// datagramCharge is what Linux counts against a receive buffer for one full
	// datagram. Other systems count less.
	datagramCharge = 2304

	// portAttempts bounds the search for a port that is free for both UDP and
	// TCP. Windows hands out ports in order, and reserves them by the hundred.
	portAttempts = 256
)

// A socket is an open UDP socket, on the tuned or the portable path.
type socket interface {
	syscall.Conn
	io.Closer
	newSender(maxSegment int) sender
	newReader(capacity int) reader
	configure(func(net.PacketConn) error) error
}

// listenOwn opens the UDP socket and the TCP listener of an endpoint's own port.
func (h *systemHost) listenOwn(p Ports) (*net.UDPConn, net.Listener, error) {
	conn, listener, err := h.listenPair(p.Own)
	if p.Own == 0 || p.OrAny {
		for i := 0; i < portAttempts && portTaken(err); i++ {
			conn, listener, err = h.listenPair(0)
		}
	}
	if portTaken(err) {
		return nil, nil, fmt.Errorf("port %d is taken: choose another, or stop what holds it: %w", p.Own, err)
	}
	return conn, listener, err
}

func (h *systemHost) listenPair(port uint16) (*net.UDPConn, net.Listener, error) {
	conn, err := h.listenUDP(h.local(port))
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp4", conn.LocalAddr().String())
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, listener, nil
}

// listenGroups opens a socket on the shared port, a member of no group yet.
func (h *systemHost) listenGroups(port uint16) (*net.UDPConn, error) {
	// Given any multicast address, package net binds the wildcard address with
	// the options that let sockets share a port on this system.
	conn, err := h.listenUDP(netip.AddrPortFrom(netip.AddrFrom4([4]byte{224, 0, 0, 0}), port))
	if portTaken(err) {
		return nil, fmt.Errorf("multicast port %d is taken and not shared: "+
			"choose another on every peer, or stop what holds it: %w", port, err)
	}
	return conn, err
}

// listenUDP opens a socket whose multicast stays on the interface and the
// local network. Receiving sockets need the options too, because Windows
// applies the loop option on receipt.
func (h *systemHost) listenUDP(addr netip.AddrPort) (*net.UDPConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return hearOnlyJoined(raw)
	}}
	conn, err := config.ListenPacket(context.Background(), "udp4", addr.String())
	if err != nil {
		return nil, err
	}
	options := ipv4.NewPacketConn(conn)
	err = errors.Join(
		options.SetMulticastInterface(&h.nic.Interface),
		options.SetMulticastTTL(1),
		options.SetMulticastLoopback(true),
	)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up multicast on interface %q: %w", h.nic.Name, err), conn.Close())
	}
	return conn.(*net.UDPConn), nil
}

// growReceiveBuffer asks for size bytes, and returns how many full datagrams
// fit in what was granted.
func growReceiveBuffer(conn *net.UDPConn, size int) (capacity int, err error) {
	// Linux clamps a request that is too large, but macOS refuses it.
	for conn.SetReadBuffer(size) != nil && size > MaxDatagram {
		size -= size / 8
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	granted, err := receiveBufferSize(raw)
	if err != nil {
		return 0, fmt.Errorf("read the size of the receive buffer: %w", err)
	}
	// Linux goes on counting datagrams already read, up to a quarter of the buffer.
	return max(1, (granted-granted/4)/datagramCharge), nil
}

// control runs f on the descriptor of a socket.
func control(raw syscall.RawConn, f func(fd uintptr) error) error {
	var inner error
	if err := raw.Control(func(fd uintptr) { inner = f(fd) }); err != nil {
		return err
	}
	return inner
}
