// Package multicast moves datagrams: sockets, groups and batched I/O.
//
// It knows nothing of what the datagrams hold. A peer reaches the network only
// through a [Host], so a simulated network runs the same code as a real one.
package multicast

import (
	"context"
	"net"
	"net/netip"
)

// MaxDatagram is the largest UDP payload that fits a 1,500-byte IPv4 packet.
const MaxDatagram = 1472

// A Host is one machine's attachment to one network.
type Host interface {
	// Bind takes the ports of one peer.
	Bind(Ports) (Endpoint, error)
	// Dial opens a stream to the listener of another endpoint. The error
	// matches syscall.ECONNREFUSED if the host is up and nothing listens.
	Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Resolve returns the IPv4 addresses of a host name or literal address.
	Resolve(ctx context.Context, name string) ([]netip.Addr, error)
}

// Ports says which ports an endpoint takes.
type Ports struct {
	// Own is the endpoint's own port, for unicast datagrams and for streams.
	// Zero takes any free one.
	Own uint16
	// OrAny takes any free port if Own is in use.
	OrAny bool
	// Group is the port of every multicast group. Endpoints share it.
	Group uint16
}

// A Datagram is one received UDP payload.
type Datagram struct {
	Data []byte
	From netip.AddrPort
}

// A Handler takes datagrams that arrived together. It may overwrite them, must
// not keep them, and is called from one goroutine for each socket.
type Handler func([]Datagram)

// An Endpoint is the sockets of one peer. It is safe for concurrent use.
//
// What it sends to a group also reaches the members on its own host, itself
// included.
type Endpoint interface {
	// Addr is where others reach this endpoint, by datagram and by stream.
	Addr() netip.AddrPort
	// Serve starts passing received datagrams to h. Call it once, before Join.
	Serve(h Handler)
	// Accept waits for the next stream. After Close the error matches
	// net.ErrClosed.
	Accept() (net.Conn, error)
	// Join starts receiving a group.
	Join(group netip.Addr) error
	// Leave stops receiving a group.
	Leave(group netip.Addr) error
	// Send transmits datagrams in order to a group or an endpoint, and waits
	// while the link is busy. Runs of equal size are the cheapest.
	Send(to netip.AddrPort, datagrams [][]byte) error
	// Post transmits one datagram from Addr. It never waits behind Send, and
	// drops the datagram rather than wait for the link.
	Post(to netip.AddrPort, datagram []byte) error
	// DatagramSize is the largest payload that the link carries unfragmented,
	// at most MaxDatagram.
	DatagramSize() int
	// Capacity is how many full datagrams the receive buffer that the system
	// granted holds without loss.
	Capacity() int
	// Close releases the sockets, ends a waiting Send, and returns once no
	// Handler call is running.
	Close() error
}
