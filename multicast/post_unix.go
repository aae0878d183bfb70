//go:build unix && !linux

package multicast

import "syscall"

func sendTo(fd uintptr, datagram []byte, to *syscall.SockaddrInet4) error {
	return syscall.Sendto(int(fd), datagram, 0, to)
}
