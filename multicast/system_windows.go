package multicast

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

const errNoBuffers = windows.WSAENOBUFS

// postPatience is how long Post may take. Package net's sockets on Windows have
// no write that fails instead of waiting, so a deadline stands in for one.
const postPatience = 20 * time.Millisecond

// portTaken includes the error for a port that is reserved or held exclusively.
func portTaken(err error) bool {
	return errors.Is(err, windows.WSAEADDRINUSE) || errors.Is(err, windows.WSAEACCES)
}

// dialError makes a refusal match syscall.ECONNREFUSED, a value that Windows
// itself never returns.
func dialError(err error) error {
	if errors.Is(err, windows.WSAECONNREFUSED) {
		return fmt.Errorf("%w: %w", syscall.ECONNREFUSED, err)
	}
	return err
}

func receiveBufferSize(raw syscall.RawConn) (size int, err error) {
	err = control(raw, func(fd uintptr) (err error) {
		size, err = windows.GetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, windows.SO_RCVBUF)
		return err
	})
	return size, err
}

// A poster writes single datagrams, and drops those that its socket has no room
// for.
type poster struct{ conn *net.UDPConn }

func newPoster(s socket) (*poster, error) { return &poster{s.(plainSocket).UDPConn}, nil }

func (p *poster) post(to netip.AddrPort, datagram []byte) error {
	if err := p.conn.SetWriteDeadline(time.Now().Add(postPatience)); err != nil {
		return err
	}
	_, err := p.conn.WriteToUDPAddrPort(datagram, to)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errNoBuffers) {
		return nil
	}
	return err
}
