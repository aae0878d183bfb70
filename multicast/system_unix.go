//go:build unix

package multicast

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"syscall"
)

const errNoBuffers = syscall.ENOBUFS

func portTaken(err error) bool { return errors.Is(err, syscall.EADDRINUSE) }

func dialError(err error) error { return err }

func receiveBufferSize(raw syscall.RawConn) (size int, err error) {
	err = control(raw, func(fd uintptr) (err error) {
		size, err = syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF)
		return err
	})
	return size, err
}

// A poster writes single datagrams, and drops those that its socket has no room
// for, where package net would wait. It allocates nothing.
type poster struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) // p.write, bound once

	mu       sync.Mutex
	to       syscall.SockaddrInet4
	datagram []byte
	err      error
}

func newPoster(conn socket) (*poster, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	p := &poster{raw: raw}
	p.attempt = p.write
	return p, nil
}

func (p *poster) post(to netip.AddrPort, datagram []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.to.Addr, p.to.Port, p.datagram = to.Addr().As4(), int(to.Port()), datagram
	err := p.raw.Control(p.attempt)
	p.datagram = nil
	if err != nil || errors.Is(p.err, syscall.EAGAIN) || errors.Is(p.err, errNoBuffers) {
		return err
	}
	return os.NewSyscallError("sendto", p.err)
}

// write cannot block, because package net's sockets are non-blocking.
func (p *poster) write(fd uintptr) {
	p.err = sendTo(fd, p.datagram, &p.to)
}
