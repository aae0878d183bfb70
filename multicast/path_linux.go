package multicast

import (
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (h *systemHost) newSender(conn *net.UDPConn) (sender, error) {
	if h.portable {
		return plainSender{conn}, nil
	}
	return newBatchSender(conn, h.nic.datagramSize())
}

func (h *systemHost) newReader(conn *net.UDPConn) (reader, error) {
	if h.portable {
		return newPlainReader(conn), nil
	}
	return newBatchReader(conn)
}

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
func transfer(call, fd uintptr, messages []unix.Mmsghdr) (int, syscall.Errno) {
	for {
		n, _, errno := unix.Syscall6(call, fd, uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), 0, 0, 0)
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
