package multicast

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
)

// An endpoint is the Endpoint of a systemHost.
//
// Send has a socket to itself, so that filling its buffer never holds up or
// drops what Post sends from the own port.
type endpoint struct {
	host      *systemHost
	addr      netip.AddrPort
	groupPort uint16
	listener  net.Listener
	sender    sender
	poster    *poster
	done      chan struct{} // closed by Close
	readers   sync.WaitGroup

	mu       sync.Mutex
	sockets  []io.Closer // all that Close releases
	handler  Handler
	unserved []func() // read loops that wait for Serve
	capacity int      // of the smallest receive buffer
	shared   []socket
	joined   map[netip.Addr]socket
}

// A sender writes datagrams of at most MaxDatagram bytes to an IPv4 address,
// waiting while its socket is full. It is safe for concurrent use.
type sender interface {
	send(to netip.AddrPort, datagrams [][]byte) error
}

func (h *systemHost) Bind(p Ports) (Endpoint, error) {
	e := &endpoint{
		host:      h,
		groupPort: p.Group,
		done:      make(chan struct{}),
		joined:    make(map[netip.Addr]socket),
	}
	if err := e.open(p); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *endpoint) open(p Ports) error {
	// The shared port goes first, so that "any free port" cannot turn out to be it.
	if p.Group != 0 {
		if _, err := e.addSharedSocket(); err != nil {
			return err
		}
	}

	own, listener, err := e.host.listenOwn(p)
	if err != nil {
		return err
	}
	e.sockets = append(e.sockets, listener)
	e.listener = listener
	e.addr = e.host.local(own.LocalAddr().(*net.UDPAddr).AddrPort().Port())
	ownSocket, err := e.receiveFrom(own, false)
	if err != nil {
		return err
	}
	if e.poster, err = newPoster(ownSocket); err != nil {
		return err
	}

	out, err := e.host.listenUDP(e.host.local(0))
	if err != nil {
		return err
	}
	if err := out.SetWriteBuffer(sendBuffer); err != nil {
		return errors.Join(err, out.Close())
	}
	outSocket, err := e.adopt(out)
	if err == nil {
		e.sender = outSocket.newSender(e.DatagramSize())
	}
	return err
}

// adopt takes over a socket, until Close.
func (e *endpoint) adopt(conn *net.UDPConn) (socket, error) {
	s, err := e.host.adopt(conn)
	if err == nil {
		e.sockets = append(e.sockets, s)
	}
	return s, err
}

func (e *endpoint) Addr() netip.AddrPort { return e.addr }

func (e *endpoint) Accept() (net.Conn, error) { return e.listener.Accept() }

func (e *endpoint) DatagramSize() int { return e.host.nic.datagramSize() }

func (e *endpoint) Capacity() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.capacity
}

func (e *endpoint) Send(to netip.AddrPort, datagrams [][]byte) error {
	err := checkOutgoing(to, datagrams...)
	if err == nil {
		err = e.sender.send(to, datagrams)
	}
	return sendError(to, err)
}

func (e *endpoint) Post(to netip.AddrPort, datagram []byte) error {
	err := checkOutgoing(to, datagram)
	if err == nil {
		err = e.poster.post(to, datagram)
	}
	return sendError(to, err)
}

func checkOutgoing(to netip.AddrPort, datagrams ...[]byte) error {
	if !to.Addr().Unmap().Is4() || to.Port() == 0 {
		return errors.New("the target needs an IPv4 address and a port")
	}
	for _, d := range datagrams {
		if len(d) > MaxDatagram {
			return fmt.Errorf("a datagram of %d bytes is over the limit of %d: split it", len(d), MaxDatagram)
		}
	}
	return nil
}

func sendError(to netip.AddrPort, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("send to %s: %w", to, err)
}

func (e *endpoint) Close() error {
	e.mu.Lock()
	if !e.closed() {
		close(e.done)
	}
	sockets := e.sockets
	e.sockets, e.unserved = nil, nil
	e.mu.Unlock()

	var err error
	for _, s := range sockets {
		err = errors.Join(err, s.Close())
	}
	e.readers.Wait()
	return err
}

func (e *endpoint) closed() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}
