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

func (e *endpoint) joinOn(conn *net.UDPConn, group netip.Addr) error {
	err := ipv4.NewPacketConn(conn).JoinGroup(&e.host.nic.Interface, &net.IPAddr{IP: group.AsSlice()})
	if err == nil {
		e.joined[group] = conn
	}
	return err
}

func (e *endpoint) hasGroups(conn *net.UDPConn) bool {
	for _, member := range e.joined {
		if member == conn {
			return true
		}
	}
	return false
}

// addSharedSocket opens one more socket on the group port. It stays open until
// Close.
func (e *endpoint) addSharedSocket() (*net.UDPConn, error) {
	conn, err := e.host.listenGroups(e.groupPort)
	if err != nil {
		return nil, err
	}
	// The socket has the wildcard address, where other machines can reach it by
	// unicast even though the endpoint is on loopback.
	onlyLoopback := e.host.local(0).Addr().IsLoopback()
	if err := e.receiveFrom(conn, onlyLoopback); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	e.sockets = append(e.sockets, conn)
	e.shared = append(e.shared, conn)
	return conn, nil
}

func (e *endpoint) Leave(group netip.Addr) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	conn := e.joined[group]
	if conn == nil || e.closed() {
		return nil
	}
	if err := ipv4.NewPacketConn(conn).LeaveGroup(&e.host.nic.Interface, &net.IPAddr{IP: group.AsSlice()}); err != nil {
		return fmt.Errorf("leave group %s on interface %q: %w", group, e.host.nic.Name, err)
	}
	delete(e.joined, group)
	return nil
}
