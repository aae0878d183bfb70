//go:build !linux

package multicast

import (
	"net"
	"syscall"
)

func (h *systemHost) newSender(conn *net.UDPConn) (sender, error) { return plainSender{conn}, nil }

func (h *systemHost) newReader(conn *net.UDPConn) (reader, error) { return newPlainReader(conn), nil }

// hearOnlyJoined has nothing to do where sockets hear only their own groups.
func hearOnlyJoined(syscall.RawConn) error { return nil }
