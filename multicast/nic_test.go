package multicast

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func testNICs() []nic {
	addr := netip.MustParseAddr
	return []nic{
		{net.Interface{Name: "eth0", Flags: net.FlagUp}, []netip.Addr{addr("192.0.2.1"), addr("192.0.2.2")}},
		{net.Interface{Name: "Local Loop", Flags: net.FlagUp | net.FlagLoopback}, []netip.Addr{addr("127.0.0.1")}},
		{net.Interface{Name: "eth1"}, []netip.Addr{addr("192.0.2.3")}},
		{net.Interface{Name: "eth2", Flags: net.FlagUp}, nil},
	}
}

func TestInterfaceIsFoundByFlagNameOrAddress(t *testing.T) {
	for name, want := range map[string]string{"": "127.0.0.1", "eth0": "192.0.2.1", "192.0.2.2": "192.0.2.2"} {
		n, err := chooseNIC(testNICs(), name)
		if err != nil || n.addrs[0].String() != want {
			t.Errorf("%q: got %v, %v; want %s", name, n.addrs, err, want)
		}
	}
}

func TestUnusableInterfaceIsExplained(t *testing.T) {
	for name, want := range map[string]string{
		"eth9":      `"eth9" was not found`,
		"192.0.2.9": `"192.0.2.9" was not found`,
		"a\nb":      `"a\nb" was not found`,
		"eth1":      "is down: bring it up",
		"192.0.2.3": "is down: bring it up",
		"eth2":      "has no IPv4 address",
	} {
		_, err := chooseNIC(testNICs(), name)
		if !errors.Is(err, ErrInterface) || !strings.Contains(err.Error(), want) ||
			!strings.HasSuffix(err.Error(), "(eth0 at 192.0.2.1, Local Loop at 127.0.0.1)") {
			t.Errorf("%q: got %v; want %q and the usable interfaces", name, err, want)
		}
	}
}

func TestNewHostRefusesBadOptions(t *testing.T) {
	if _, err := NewHost(Options{Interface: "no such thing"}); !errors.Is(err, ErrInterface) {
		t.Errorf("unknown interface: got %v", err)
	}
	if _, err := NewHost(Options{ReceiveBuffer: -1}); err == nil {
		t.Error("a negative buffer was accepted")
	}
}

func TestDatagramSizeFollowsTheMTU(t *testing.T) {
	for mtu, want := range map[int]int{-1: 1472, 1280: 1252, 1500: 1472, 65536: 1472} {
		if got := (nic{Interface: net.Interface{MTU: mtu}}).datagramSize(); got != want {
			t.Errorf("MTU %d: got %d, want %d", mtu, got, want)
		}
	}
}
