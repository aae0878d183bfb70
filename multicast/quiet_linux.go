package multicast

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A quietSocket wakes the process only while a goroutine waits for it.
//
// Go's poller watches a socket all the time, so a thread is woken for every
// datagram that arrives or leaves, whether or not anyone is waiting. Under load
// that costs more than the datagrams do. So the socket is kept out of the poller,
// which instead watches a private epoll instance that is armed just for each wait.
//
// One goroutine at a time may wait.
type quietSocket struct {
	file, gate   *os.File
	raw, gateRaw syscall.RawConn

	// The current wait, kept here so that it allocates nothing.
	fd      uintptr
	events  unix.EpollEvent
	attempt func(fd uintptr) bool
	onFile  func(fd uintptr)
	onGate  func(fd uintptr) bool
	armed   bool
	err     error
}

// newQuietSocket takes over conn.
func newQuietSocket(conn *net.UDPConn) (_ *quietSocket, err error) {
	defer func() { err = errors.Join(err, conn.Close()) }()
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if err := control(raw, func(original uintptr) (err error) {
		fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("fcntl", err)
	}); err != nil {
		return nil, err
	}
	gate, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_create1", err), unix.Close(fd))
	}
	// NewFile gives a descriptor to the poller exactly if it is non-blocking.
	err = errors.Join(unix.SetNonblock(fd, false), unix.SetNonblock(gate, true),
		unix.EpollCtl(gate, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLET}))
	s := &quietSocket{file: os.NewFile(uintptr(fd), "udp"), gate: os.NewFile(uintptr(gate), "epoll")}
	if err := errors.Join(err, unix.SetNonblock(fd, true)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.raw, _ = s.file.SyscallConn() // these fail only for a nil file
	s.gateRaw, _ = s.gate.SyscallConn()
	s.onFile, s.onGate = s.waitOnGate, s.try
	return s, nil
}

func (s *quietSocket) SyscallConn() (syscall.RawConn, error) { return s, nil }

func (s *quietSocket) Control(f func(fd uintptr)) error { return closedError(s.raw.Control(f)) }

func (s *quietSocket) Read(f func(fd uintptr) bool) error { return s.wait(unix.EPOLLIN, f) }

func (s *quietSocket) Write(f func(fd uintptr) bool) error { return s.wait(unix.EPOLLOUT, f) }

func (s *quietSocket) wait(events uint32, attempt func(fd uintptr) bool) error {
	s.events.Events, s.attempt, s.armed = events|unix.EPOLLET, attempt, false
	if err := s.Control(s.onFile); err != nil {
		return err
	}
	return closedError(s.err)
}

func (s *quietSocket) waitOnGate(fd uintptr) {
	s.fd = fd
	s.err = s.gateRaw.Read(s.onGate)
}

// try leaves the gate armed exactly if the attempt must be repeated.
func (s *quietSocket) try(gate uintptr) (done bool) {
	if done = s.attempt(s.fd); !done && !s.armed {
		s.arm(gate, true)
		done = s.attempt(s.fd) // arming need not report what came just before it
	}
	if done && s.armed {
		s.arm(gate, false)
	}
	return done
}

func (s *quietSocket) arm(gate uintptr, armed bool) {
	if s.armed = armed; !armed {
		s.events.Events = unix.EPOLLET
	}
	_ = unix.EpollCtl(int(gate), unix.EPOLL_CTL_MOD, int(s.fd), &s.events) // a change needs no resources
}

// closedError names the only way in which a file refuses access to its descriptor.
func closedError(err error) error {
	if err != nil {
		return net.ErrClosed
	}
	return nil
}

func (s *quietSocket) configure(f func(net.PacketConn) error) error {
	conn, err := net.FilePacketConn(s.file) // a second descriptor of the same socket
	if err != nil {
		return err
	}
	return errors.Join(f(conn), conn.Close())
}

func (s *quietSocket) Close() error { return errors.Join(s.gate.Close(), s.file.Close()) }
