package multicast

import (
	"errors"
	"net"
	"net/netip"
	"time"
)

// macOS reports a full device queue as ENOBUFS, and has no way to wait for
// room. Send tries again every busyPause, and gives up after busyAttempts.
const (
	busyPause    = time.Millisecond
	busyAttempts = 1000
)

// A plainSender writes one datagram for each system call.
type plainSender struct {
	conn interface {
		WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	}
}

func (s plainSender) send(to netip.AddrPort, datagrams [][]byte) error {
	for _, d := range datagrams {
		_, err := s.conn.WriteToUDPAddrPort(d, to)
		for i := 1; i < busyAttempts && errors.Is(err, errNoBuffers); i++ {
			time.Sleep(busyPause)
			_, err = s.conn.WriteToUDPAddrPort(d, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A plainReader reads one datagram for each system call.
type plainReader struct {
	conn   *net.UDPConn
	buffer []byte
	batch  [1]Datagram
}

func newPlainReader(conn *net.UDPConn) *plainReader {
	return &plainReader{conn: conn, buffer: make([]byte, largestRead)}
}

func (r *plainReader) read() ([]Datagram, error) {
	n, from, err := r.conn.ReadFromUDPAddrPort(r.buffer)
	if err != nil {
		return nil, err
	}
	r.batch[0] = Datagram{Data: r.buffer[:n:n], From: from}
	return r.batch[:], nil
}

func (r *plainReader) release() {}

// A plainSocket is a socket of the portable path.
type plainSocket struct{ *net.UDPConn }

func (s plainSocket) newSender(int) sender { return plainSender{s.UDPConn} }

func (s plainSocket) newReader(int) reader { return newPlainReader(s.UDPConn) }

func (s plainSocket) configure(f func(net.PacketConn) error) error { return f(s.UDPConn) }
