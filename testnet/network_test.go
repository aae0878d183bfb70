package testnet

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"example.com/hubless/multicast"
)

func TestHostsHaveAddressesInOrder(t *testing.T) {
	n := New(1)
	a, b := n.AddHost("a", Link{}), n.AddHost("b", Link{})
	if a.Name() != "a" || a.Addr().String() != "10.0.0.1" {
		t.Errorf("the first host is %s at %s", a.Name(), a.Addr())
	}
	for _, name := range []string{"b", "10.0.0.2"} {
		if addrs, err := a.Resolve(t.Context(), name); err != nil || !slices.Equal(addrs, []netip.Addr{b.Addr()}) {
			t.Errorf("%s resolved to %v, %v", name, addrs, err)
		}
	}
	var notFound *net.DNSError
	if _, err := a.Resolve(t.Context(), "c"); !errors.As(err, &notFound) {
		t.Errorf("unknown name: got %v", err)
	}
}

func TestPortRules(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		h := n.AddHost("h", Link{})
		first, second := newMember(t, h), newMember(t, h)
		if first.Addr().Port() != ownPort || second.Addr().Port() == ownPort {
			t.Errorf("got %s and %s", first.Addr(), second.Addr())
		}
		for _, ports := range []multicast.Ports{{Own: ownPort}, {Own: groupPort}, {Group: ownPort}} {
			if _, err := h.Bind(ports); !errors.Is(err, syscall.EADDRINUSE) {
				t.Errorf("%+v: got %v", ports, err)
			}
		}
		first.post(t, second.Addr(), 1)
		first.expect(t)
		second.expect(t, 1)
		if second.from != first.Addr() {
			t.Errorf("Post came from %s", second.from)
		}
		must(t, first.Send(second.Addr(), numbered(1, 4)))
		second.expect(t, 0)
		if second.from == first.Addr() {
			t.Error("Send came from the own port, which a real endpoint's does not")
		}
		must(t, first.Close())
		if got := bindOn(t, h).Addr(); got != first.Addr() {
			t.Errorf("after Close, got %s", got)
		}
	})
}

func TestOnlyMembersHearAGroup(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		stays := addMember(t, n, Link{})
		leaves := newMember(t, stays.host)
		must(t, leaves.Leave(testGroup().Addr()))
		leaves.post(t, testGroup(), 1)
		leaves.post(t, netip.AddrPortFrom(testGroup().Addr(), groupPort+10), 2)
		stays.expect(t, 1)
		leaves.expect(t)
	})
}

func TestEndpointRefusesWhatARealOneDoes(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		m := addMember(t, n, Link{})
		for i := 1; i < multicast.MaxGroups; i++ {
			must(t, m.Join(netip.AddrFrom4([4]byte{239, 193, 0, byte(i)})))
		}
		for name, err := range map[string]error{
			"join too many":          m.Join(netip.MustParseAddr("239.194.0.1")),
			"join a unicast address": m.Join(m.host.Addr()),
			"send too much":          m.Send(m.Addr(), numbered(1, multicast.MaxDatagram+1)),
			"post nowhere":           m.Post(netip.AddrPort{}, nil),
		} {
			if err == nil {
				t.Errorf("%s: no error", name)
			}
		}
	})
}

func TestCloseWaitsForTheHandler(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		e := bindOn(t, n.AddHost("h", Link{}))
		e.Serve(func([]multicast.Datagram) { time.Sleep(time.Hour) })
		start := time.Now()
		must(t, e.Post(e.Addr(), []byte{1}))
		settle()
		must(t, e.Close())
		between(t, "Close returned", time.Since(start), time.Hour, time.Hour+time.Second)
		if _, err := e.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept: got %v", err)
		}
	})
}

func TestPartitionAndHeal(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		link := Link{Delay: time.Second}
		a, b, c, d := addMember(t, n, link), addMember(t, n, link), addMember(t, n, link), addMember(t, n, link)
		a.post(t, b.Addr(), 0)
		time.Sleep(time.Millisecond) // It is under way.
		n.Partition([]*Host{a.host}, []*Host{b.host})
		a.post(t, testGroup(), 1)
		b.post(t, a.Addr(), 2)
		c.post(t, testGroup(), 3)
		a.expect(t, 1)
		b.expect(t)
		d.expect(t, 3)

		n.Heal()
		a.post(t, testGroup(), 4)
		b.expect(t, 4)
		d.expect(t, 4)
	})
}

func TestUnplugIsSilentBothWays(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		a, b := addMember(t, n, Link{}), addMember(t, n, Link{})
		a.host.Unplug()
		n.Heal()
		a.post(t, testGroup(), 1)
		b.post(t, testGroup(), 2)
		a.expect(t, 1)
		b.expect(t, 2)
		a.host.Plug()
		b.post(t, a.Addr(), 3)
		a.expect(t, 3)
	})
}

func TestKilledEndpointIsMuteAndItsPortFree(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		old, other := addMember(t, n, Link{}), addMember(t, n, Link{})
		old.host.Kill()
		fresh := newMember(t, old.host)
		old.post(t, testGroup(), 1)
		must(t, old.Send(testGroup(), numbered(1, 4)))
		other.post(t, testGroup(), 2)
		old.expect(t)
		other.expect(t, 2)
		fresh.expect(t, 2)

		must(t, old.Close()) // It must not take the port from its successor.
		other.post(t, old.Addr(), 3)
		fresh.expect(t, 3)
	})
}

func TestFilterTapAndInject(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		a, b, c := addMember(t, n, Link{}), addMember(t, n, Link{}), addMember(t, n, Link{})
		var recording []Packet
		n.Tap(func(p Packet) { recording = append(recording, p) })
		n.Filter(func(p Packet) bool { return p.To != b.host })
		a.post(t, testGroup(), 1)
		a.post(t, b.Addr(), 2)
		b.expect(t)
		c.expect(t, 1)

		n.Tap(nil)
		n.Filter(nil)
		c.host.Inject(b.Addr(), nil)
		c.host.Inject(b.Addr(), datagram(9, multicast.MaxDatagram+1))
		for _, p := range recording {
			c.host.Inject(p.Target, p.Data)
		}
		settle()
		slices.Sort(b.numbers) // They came through two sockets.
		b.expect(t, 1, 2)
		if len(recording) != 2 || recording[0].To != nil || recording[1].To != b.host ||
			recording[0].From != a.host || recording[0].Source != a.Addr() {
			t.Errorf("recorded %+v", recording)
		}
	})
}

func TestFilterMayUseTheNetwork(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		a, b := addMember(t, n, Link{}), addMember(t, n, Link{})
		n.Filter(func(p Packet) bool {
			n.Filter(nil)
			p.From.Inject(p.Target, datagram(2, 4))
			p.From.Kill()
			return false
		})
		a.post(t, b.Addr(), 1)
		b.expect(t, 2)
	})
}
