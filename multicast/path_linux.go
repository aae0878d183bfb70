package multicast

import (
	"encoding/binary"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (h *systemHost) adopt(conn *net.UDPConn) (socket, error) {
	if h.portable {
		return plainSocket{conn}, nil
	}
	return newQuietSocket(conn)
}

func (s *quietSocket) newSender(maxSegment int) sender { return newBatchSender(s, maxSegment) }

func (s *quietSocket) newReader(capacity int) reader { return newBatchReader(s, capacity) }

// hearOnlyJoined stops a socket from hearing every group that any other socket
// of the machine has joined, which is the default on Linux.
func hearOnlyJoined(raw syscall.RawConn) error {
	return setOption(raw, unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0)
}

func setOption(raw syscall.RawConn, level, option, value int) error {
	return control(raw, func(fd uintptr) error {
		return os.NewSyscallError("setsockopt", unix.SetsockoptInt(int(fd), level, option, value))
	})
}

// transfer calls sendmmsg or recvmmsg, and returns how many messages it moved.
// The wrappers in x/net allocate for every datagram that they read.
//
// The call never blocks, so the scheduler need not know of it. Telling it would
// keep its monitor thread waking every 20 µs.
func transfer(call, fd uintptr, messages []unix.Mmsghdr) (int, syscall.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), 0, 0, 0)
		switch errno {
		case 0:
			return int(n), 0
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// portBytes gives access to an address's port, which is in network byte order.
func portBytes(addr *unix.RawSockaddrInet4) []byte {
	return (*[2]byte)(unsafe.Pointer(&addr.Port))[:]
}

// sendTo sends one datagram without telling the scheduler, as transfer does.
func sendTo(fd uintptr, datagram []byte, to *syscall.SockaddrInet4) error {
	addr := unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr}
	binary.BigEndian.PutUint16(portBytes(&addr), uint16(to.Port))
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(unsafe.SliceData(datagram))),
		uintptr(len(datagram)), 0, uintptr(unsafe.Pointer(&addr)), unix.SizeofSockaddrInet4)
	if errno != 0 {
		return errno
	}
	return nil
}
