package multicast

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/hubless/internal/lan/lantest"
)

func TestAnyMixOfSizesArrivesInOrder(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		e, tuned, portable := bind(t, o), bind(t, Options{}), bind(t, Options{Portable: true})
		var members []inbox
		for _, member := range []Endpoint{e, tuned, portable} {
			members = append(members, serve(member))
			must(t, member.Join(group(1).Addr()))
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 40 {
			var sizes []int
			for count := 1 + random.IntN(min(500, e.Capacity())); len(sizes) < count; {
				size := []int{1, MaxDatagram, 1 + random.IntN(MaxDatagram)}[random.IntN(3)]
				run := min(1+random.IntN(1<<random.IntN(8)), count-len(sizes))
				sizes = append(sizes, slices.Repeat([]int{size}, run)...)
			}
			datagrams := sized(sizes...)
			must(t, e.Send(group(1), datagrams))
			for _, in := range members {
				in.expect(t, datagrams...)
			}
			must(t, e.Send(tuned.Addr(), datagrams))
			members[1].expect(t, datagrams...)
		}
	})
}

func TestPostComesFromTheOwnPort(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		a, b := bind(t, o), bind(t, o)
		in := serve(b)
		must(t, b.Join(group(1).Addr()))
		for _, to := range []netip.AddrPort{b.Addr(), group(1)} {
			// A coalesced message goes first, to show that its size does not stick.
			run := sized(10, 10, 10)
			must(t, a.Send(to, run))
			in.expect(t, run...)
			for _, size := range []int{1, 25, MaxDatagram} {
				must(t, a.Post(to, make([]byte, size)))
				if d := in.next(t); d.From != a.Addr() || len(d.Data) != size {
					t.Errorf("to %s: got %d bytes from %s, want %d from %s", to, len(d.Data), d.From, size, a.Addr())
				}
			}
		}
	})
}

func TestOnlyJoinedGroupsAreHeard(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		a, b := bind(t, o), bind(t, o)
		inA, inB := serve(a), serve(b)
		must(t, errors.Join(a.Join(group(1).Addr()), a.Join(group(2).Addr()), b.Join(group(2).Addr()), b.Join(group(2).Addr())))
		d := sized(1, 2, 3, 4)
		must(t, errors.Join(a.Post(group(1), d[0]), a.Post(group(2), d[1])))
		inA.expect(t, d[0], d[1])
		inB.expect(t, d[1])

		must(t, errors.Join(a.Leave(group(2).Addr()), a.Leave(group(2).Addr())))
		must(t, errors.Join(a.Post(group(2), d[2]), a.Post(group(1), d[3])))
		inA.expect(t, d[3])
		inB.expect(t, d[2])
	})
}

func TestGroupsUpToTheLimit(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		e := bind(t, o)
		in := serve(e)
		for n := range MaxGroups {
			must(t, e.Join(group(n).Addr()))
		}
		if e.Join(group(MaxGroups).Addr()) == nil {
			t.Error("joined a group past the limit")
		}
		sockets := len(e.shared)
		must(t, errors.Join(e.Leave(group(0).Addr()), e.Join(group(MaxGroups).Addr())))
		if len(e.shared) != sockets {
			t.Error("a freed membership was not reused")
		}
		for n := 1; n <= MaxGroups; n++ {
			must(t, e.Post(group(n), []byte{byte(n)}))
			in.expect(t, []byte{byte(n)})
		}
	})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		e := bind(t, o)
		groupless, err := newHost(t, o).Bind(Ports{})
		must(t, err)
		defer func() { must(t, groupless.Close()) }()
		for name, err := range map[string]error{
			"join a unicast address": e.Join(e.Addr().Addr()),
			"join no address":        e.Join(netip.Addr{}),
			"join without a port":    groupless.Join(group(1).Addr()),
			"send too much":          e.Send(e.Addr(), sized(1, MaxDatagram+1)),
			"post too much":          e.Post(e.Addr(), make([]byte, MaxDatagram+1)),
			"send nowhere":           e.Send(netip.AddrPort{}, sized(1)),
			"post to IPv6":           e.Post(netip.MustParseAddrPort("[::1]:1"), nil),
		} {
			if err == nil {
				t.Errorf("%s: no error", name)
			}
		}
	})
}

func TestReaderSurvivesOddDatagrams(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		e, gone := bind(t, o), bind(t, o)
		in := serve(e)
		must(t, gone.Close())
		must(t, e.Post(gone.Addr(), []byte("provokes port unreachable")))

		conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(e.Addr()))
		must(t, err)
		defer func() { must(t, conn.Close()) }()
		must(t, conn.SetWriteBuffer(1<<17))
		odd := sized(0, MaxDatagram+1, 16000, 7)
		for _, d := range odd {
			_, err := conn.Write(d)
			must(t, err)
		}
		in.expect(t, odd[3])

		d := sized(5, 5, 0, 0, 5, 0)
		must(t, e.Send(e.Addr(), d))
		in.expect(t, d[0], d[1], d[4])
	})
}

func TestOwnPortRules(t *testing.T) {
	lantest.Private(t)
	h := newHost(t, Options{})
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()

	for _, taken := range []uint16{port, bind(t, Options{}).Addr().Port()} {
		if _, err := h.Bind(Ports{Own: taken}); !portTaken(err) {
			t.Fatalf("binding taken port %d: got %v", taken, err)
		}
		e, err := h.Bind(Ports{Own: taken, OrAny: true})
		must(t, err)
		if e.Addr().Port() == taken {
			t.Errorf("port %d was bound twice", taken)
		}
		must(t, e.Close())
	}

	must(t, listener.Close())
	for range 2 { // Neither the failed attempts nor Close may leave the port held.
		e, err := h.Bind(Ports{Own: port, OrAny: true})
		must(t, err)
		if e.Addr().Port() != port {
			t.Errorf("got port %d, want %d", e.Addr().Port(), port)
		}
		must(t, e.Close())
	}
}

func TestStreams(t *testing.T) {
	lantest.Private(t)
	h, e := newHost(t, Options{}), bind(t, Options{})
	addrs, err := h.Resolve(t.Context(), "127.0.0.1")
	if err != nil || !slices.Equal(addrs, []netip.Addr{e.Addr().Addr()}) {
		t.Fatalf("resolved to %v, %v", addrs, err)
	}
	near, err := h.Dial(t.Context(), e.Addr())
	must(t, err)
	far, err := e.Accept()
	must(t, err)
	_, err = io.WriteString(near, "hello")
	must(t, errors.Join(err, near.Close()))
	if got, err := io.ReadAll(far); string(got) != "hello" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
	must(t, errors.Join(far.Close(), e.Close()))
	if _, err := h.Dial(t.Context(), e.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial after Close: got %v", err)
	}
}

func TestCloseEndsEverything(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		e := bind(t, o)
		var finished atomic.Bool
		entered := make(chan struct{})
		enter := sync.OnceFunc(func() { close(entered) })
		e.Serve(func([]Datagram) {
			enter()
			if _, err := e.Accept(); !errors.Is(err, net.ErrClosed) { // It waits for Close.
				t.Errorf("Accept: got %v", err)
			}
			if err := e.Join(group(1).Addr()); !errors.Is(err, net.ErrClosed) {
				t.Errorf("Join: got %v", err)
			}
			finished.Store(true)
		})
		must(t, e.Post(e.Addr(), []byte{1}))
		<-entered
		must(t, e.Close())
		if !finished.Load() {
			t.Error("Close returned while the handler ran")
		}
		for _, err := range []error{e.Send(group(1), sized(9, 9)), e.Post(group(1), []byte{1})} {
			if !errors.Is(err, net.ErrClosed) {
				t.Errorf("after Close: got %v", err)
			}
		}
	})
}
