package multicast

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// ErrInterface means that a network interface is unknown, is down or has no
// IPv4 address.
var ErrInterface = errors.New("unusable network interface")

// headerBytes is the size of the IPv4 and UDP headers.
const headerBytes = 28

// A nic is a network interface and its IPv4 addresses. Sockets use the first.
type nic struct {
	net.Interface
	addrs []netip.Addr
}

func listNICs() ([]nic, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	nics := make([]nic, len(interfaces))
	for i, ifi := range interfaces {
		addrs, err := ifi.Addrs()
		if err != nil {
			return nil, fmt.Errorf("list the addresses of interface %q: %w", ifi.Name, err)
		}
		nics[i].Interface = ifi
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().Is4() {
				nics[i].addrs = append(nics[i].addrs, prefix.Addr())
			}
		}
	}
	return nics, nil
}

// chooseNIC finds a usable interface by name or address, or loopback if name is
// empty.
func chooseNIC(nics []nic, name string) (nic, error) {
	cause, remedy := "was not found", "check the name or address"
	addr, _ := netip.ParseAddr(name) // A name gives the zero Addr, which matches nothing.
	for _, n := range nics {
		switch {
		case slices.Contains(n.addrs, addr):
			n.addrs = []netip.Addr{addr}
		case n.Name == name, name == "" && n.Flags&net.FlagLoopback != 0:
		default:
			continue
		}
		if cause, remedy = n.fault(); cause == "" {
			return n, nil
		}
	}
	subject := fmt.Sprintf("%q", name)
	if name == "" {
		subject = "loopback"
	}
	return nic{}, fmt.Errorf("%w: %s %s: %s, or choose a usable one (%s)",
		ErrInterface, subject, cause, remedy, usable(nics))
}

// fault says why an interface cannot be used, or nothing if it can. The
// multicast flag is not required: Linux's loopback works without it.
func (n nic) fault() (cause, remedy string) {
	switch {
	case n.Flags&net.FlagUp == 0:
		return "is down", "bring it up"
	case len(n.addrs) == 0:
		return "has no IPv4 address", "give it one"
	}
	return "", ""
}

func usable(nics []nic) string {
	var names []string
	for _, n := range nics {
		if cause, _ := n.fault(); cause == "" {
			names = append(names, fmt.Sprintf("%s at %s", n.Name, n.addrs[0]))
		}
	}
	if len(names) == 0 {
		return "there is none"
	}
	return strings.Join(names, ", ")
}

func (n nic) datagramSize() int {
	if n.MTU <= headerBytes { // Windows gives loopback an MTU of -1.
		return MaxDatagram
	}
	return min(n.MTU-headerBytes, MaxDatagram)
}
