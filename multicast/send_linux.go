package multicast

import (
	"encoding/binary"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxSegments is how many full datagrams fit the 64 KiB of one offloaded
	// message.
	maxSegments = 44
	// The most messages and datagrams that one system call takes.
	sendMessages  = 64
	sendDatagrams = 8 * maxSegments
)

// A segmentOption is the control message that has the kernel or the device cut
// a message into datagrams of one size.
type segmentOption struct {
	header unix.Cmsghdr
	size   uint16
}

// A batchSender writes with sendmmsg and UDP segmentation offload. It keeps
// everything that a system call needs, so that sending allocates nothing.
type batchSender struct {
	raw        syscall.RawConn
	maxSegment int                   // the kernel refuses to offload what it would fragment
	attempt    func(fd uintptr) bool // s.write, bound once

	mu       sync.Mutex
	offload  bool
	to       unix.RawSockaddrInet4
	messages []unix.Mmsghdr
	options  [sendMessages]segmentOption
	vectors  [sendDatagrams]unix.Iovec
	sent     int // messages that the last system call took
	errno    syscall.Errno
}

func newBatchSender(raw syscall.RawConn, maxSegment int) *batchSender {
	s := &batchSender{raw: raw, maxSegment: maxSegment, messages: make([]unix.Mmsghdr, 0, sendMessages)}
	s.attempt = s.write
	// Kernels before 4.18 ignore the control message and would send one huge
	// datagram, but they do refuse the socket option.
	s.offload = setOption(raw, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil
	return s
}

func (s *batchSender) send(to netip.AddrPort, datagrams [][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr().As4()}
	binary.BigEndian.PutUint16(portBytes(&s.to), to.Port())

	for len(datagrams) > 0 {
		n, err := s.sendSome(datagrams, s.offload)
		if err != nil && s.offloadRefused() {
			// Offload is to blame only if the same datagrams go without it.
			n, err = s.sendSome(datagrams, false)
			s.offload = err != nil
		}
		if err != nil {
			return err
		}
		datagrams = datagrams[n:]
	}
	return nil
}

// offloadRefused reports whether the last call failed on an offloaded message,
// in the way it does when the device has no checksum offload, the route uses
// IPsec or the path's MTU is too small.
func (s *batchSender) offloadRefused() bool {
	return s.messages[0].Hdr.Iovlen > 1 &&
		(s.errno == unix.EIO || s.errno == unix.EINVAL || s.errno == unix.EMSGSIZE)
}

// sendSome waits for room, and returns how many datagrams one call then took.
func (s *batchSender) sendSome(datagrams [][]byte, offload bool) (int, error) {
	used := s.gather(datagrams[:min(len(datagrams), sendDatagrams)], offload)
	defer clear(s.vectors[:used]) // Do not keep the caller's memory alive.

	s.errno = 0
	if err := s.raw.Write(s.attempt); err != nil {
		return 0, err
	}
	if s.errno != 0 {
		return 0, os.NewSyscallError("sendmmsg", s.errno)
	}
	n := 0
	for i := range s.sent {
		n += int(s.messages[i].Hdr.Iovlen)
	}
	return n, nil
}

func (s *batchSender) write(fd uintptr) bool {
	s.sent, s.errno = transfer(unix.SYS_SENDMMSG, fd, s.messages)
	return s.errno != unix.EAGAIN
}

// gather fills s.messages, and returns how many datagrams they hold.
func (s *batchSender) gather(datagrams [][]byte, offload bool) (used int) {
	s.messages = s.messages[:0]
	for used < len(datagrams) && len(s.messages) < sendMessages {
		size, n := len(datagrams[used]), 1
		if offload && size <= s.maxSegment {
			n = runLength(datagrams[used:])
		}
		for i := used; i < used+n; i++ {
			s.vectors[i].Base = unsafe.SliceData(datagrams[i])
			s.vectors[i].SetLen(len(datagrams[i]))
		}
		header := unix.Msghdr{
			Name:    (*byte)(unsafe.Pointer(&s.to)),
			Namelen: unix.SizeofSockaddrInet4,
			Iov:     &s.vectors[used],
		}
		header.SetIovlen(n)
		if n > 1 {
			option := &s.options[len(s.messages)]
			*option = segmentOption{unix.Cmsghdr{Level: unix.IPPROTO_UDP, Type: unix.UDP_SEGMENT}, uint16(size)}
			option.header.SetLen(unix.CmsgLen(int(unsafe.Sizeof(option.size))))
			header.Control = (*byte)(unsafe.Pointer(option))
			header.SetControllen(int(unsafe.Sizeof(*option)))
		}
		s.messages = append(s.messages, unix.Mmsghdr{Hdr: header})
		used += n
	}
	return used
}

// runLength returns how many of the first datagrams can share a message: those
// of the first one's size, and one shorter but not empty to end it.
func runLength(datagrams [][]byte) int {
	size := len(datagrams[0])
	limit := min(len(datagrams), maxSegments)
	for n := 1; n < limit; n++ {
		switch next := len(datagrams[n]); {
		case next == 0 || next > size:
			return n
		case next < size:
			return n + 1
		}
	}
	return limit
}
