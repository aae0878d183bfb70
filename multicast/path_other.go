//go:build !linux

package multicast

import (
	"net"
	"syscall"
)

func (h *systemHost) adopt(conn *net.UDPConn) (socket, error) { return plainSocket{conn}, nil }

// hearOnlyJoined has nothing to do where sockets hear only their own groups.
func hearOnlyJoined(syscall.RawConn) error { return nil }
