package multicast

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
)

// MaxGroups is the number of groups that one endpoint can be in at once.
const MaxGroups = 128

func (e *endpoint) Join(group netip.Addr) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.join(group); err != nil {
		return fmt.Errorf("join group %s on interface %q: %w", group, e.host.nic.Name, err)
	}
	return nil
}

func (e *endpoint) join(group netip.Addr) error {
	switch {
	case e.closed():
		return net.ErrClosed
	case !group.Is4() || !group.IsMulticast():
		return errors.New("not an IPv4 multicast address: choose one in 239.192.0.0/14")
	case e.groupPort == 0:
		return errors.New("the endpoint has no group port: bind it with one")
	case e.joined[group] != nil:
		return nil
	case len(e.joined) == MaxGroups:
		return fmt.Errorf("already in %d groups, which is the limit: use fewer", MaxGroups)
	}

	// A socket takes only so many groups, 20 on Linux, and each system has its
	// own error for that. A refusal is final only from a socket that has none.
	for _, conn := range e.shared {
		if err := e.joinOn(conn, group); err == nil || !e.hasGroups(conn) {
			return err
		}
	}
	conn, err := e.addSharedSocket()
	if err != nil {
		return err
	}
	return e.joinOn(conn, group)
}

func (e *endpoint) joinOn(conn socket, group netip.Addr) error {
	err := e.setMembership(conn, group, (*ipv4.PacketConn).JoinGroup)
	if err == nil {
		e.joined[group] = conn
	}
	return err
}

func (e *endpoint) setMembership(s socket, group netip.Addr, set func(*ipv4.PacketConn, *net.Interface, net.Addr) error) error {
	return s.configure(func(conn net.PacketConn) error {
		return set(ipv4.NewPacketConn(conn), &e.host.nic.Interface, &net.IPAddr{IP: group.AsSlice()})
	})
}

func (e *endpoint) hasGroups(conn socket) bool {
	for _, member := range e.joined {
		if member == conn {
			return true
		}
	}
	return false
}

// addSharedSocket opens one more socket on the group port. It stays open until
// Close.
func (e *endpoint) addSharedSocket() (socket, error) {
	conn, err := e.host.listenGroups(e.groupPort)
	if err != nil {
		return nil, err
	}
	// The socket has the wildcard address, where other machines can reach it by
	// unicast even though the endpoint is on loopback.
	onlyLoopback := e.host.local(0).Addr().IsLoopback()
	s, err := e.receiveFrom(conn, onlyLoopback)
	if err == nil {
		e.shared = append(e.shared, s)
	}
	return s, err
}

func (e *endpoint) Leave(group netip.Addr) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	conn := e.joined[group]
	if conn == nil || e.closed() {
		return nil
	}
	if err := e.setMembership(conn, group, (*ipv4.PacketConn).LeaveGroup); err != nil {
		return fmt.Errorf("leave group %s on interface %q: %w", group, e.host.nic.Name, err)
	}
	delete(e.joined, group)
	return nil
}
