package link_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
	"example.com/hubless/testnet"
)

// A node is one end of links. Its Registry service echoes a frame.
type node struct {
	link.Links
	host *testnet.Host
	card wire.Card
	stop func()

	admitted atomic.Int32 // one for each link
	refuses  atomic.Bool
	hangsUp  atomic.Bool // after each call
}

var errRefused = errors.New("refused")

func tlsFor(t *testing.T, key byte) *tls.Config {
	t.Helper()
	config, err := seal.Key{key}.TLS()
	check(t, err, nil)
	return config
}

func start(t *testing.T, host *testnet.Host, epoch byte, config *tls.Config) *node {
	t.Helper()
	endpoint, err := host.Bind(multicast.Ports{Own: 8671, Group: 8670})
	check(t, err, nil)
	n := &node{host: host, card: wire.Card{Epoch: wire.Epoch{epoch}, Name: host.Name(), Addr: endpoint.Addr()}}
	n.Start(link.Config{
		Host: host, Endpoint: endpoint, TLS: config,
		Greeting: func() wire.Greeting { return wire.Greeting{Card: n.card} },
		Admit: func(*wire.Greeting) error {
			if n.refuses.Load() {
				return errRefused
			}
			n.admitted.Add(1)
			return nil
		},
		Services: map[link.Service]link.Handler{link.Registry: func(conn *link.Conn) bool {
			var text string
			return wire.ReadFrame(conn, &text) == nil && wire.WriteFrame(conn, text) == nil && !n.hangsUp.Load()
		}},
	})
	n.stop = sync.OnceFunc(func() {
		_ = endpoint.Close()
		n.Close()
	})
	t.Cleanup(n.stop)
	return n
}

// withPair runs a test in virtual time, with two nodes that share a key.
func withPair(t *testing.T, test func(t *testing.T, a, b *node)) {
	synctest.Test(t, func(t *testing.T) {
		network := testnet.New(1)
		t.Cleanup(func() { time.Sleep(time.Second) }) // lets the last bytes land
		test(t, start(t, network.AddHost("a", testnet.Link{}), 1, tlsFor(t, 1)),
			start(t, network.AddHost("b", testnet.Link{}), 2, tlsFor(t, 1)))
	})
}

func echo(conn *link.Conn) error {
	if err := wire.WriteFrame(conn, "ping"); err != nil {
		return err
	}
	var text string
	err := wire.ReadFrame(conn, &text)
	if err == nil && text != "ping" {
		return errors.New("the echo is " + text)
	}
	return err
}

func (n *node) call(to *node) error {
	ctx, cancel := context.WithTimeout(context.Background(), link.Window)
	defer cancel()
	return n.Call(ctx, &to.card, link.Registry, echo)
}

func check(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func (n *node) checkLinks(t *testing.T, want int32) {
	t.Helper()
	time.Sleep(time.Millisecond) // a greeting may be under way
	if got := n.admitted.Load(); got != want {
		t.Errorf("%s admitted %d links, want %d", n.card.Name, got, want)
	}
}

func TestCallsShareALinkUntilItIdles(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		check(t, a.Reach(t.Context(), &b.card), nil)
		for range 10 {
			check(t, a.call(b), nil)
			time.Sleep(9 * time.Second)
		}
		b.checkLinks(t, 1)
		time.Sleep(2 * time.Second)
		check(t, a.call(b), nil)
		b.checkLinks(t, 2)
	})
}

func TestConcurrentCallsDoNotMix(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		results := make(chan error)
		for range 8 {
			go func() { results <- errors.Join(a.call(b), b.call(a), a.call(b)) }()
		}
		for range 8 {
			if err := <-results; err != nil {
				t.Error(err)
			}
		}
	})
}

func TestOpenLinkKnowsItsPeerAndOutlivesItsContext(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		ctx, cancel := context.WithCancel(t.Context())
		conn, err := a.Open(ctx, b.card.Addr, link.Registry)
		cancel()
		check(t, err, nil)
		if conn.Peer != b.card {
			t.Errorf("linked to %+v", conn.Peer)
		}
		check(t, errors.Join(echo(conn), conn.Close()), nil)
	})
}

func TestAnotherKeyIsRefusedByEitherEnd(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		b.stop()
		trusting := tlsFor(t, 2)
		trusting.VerifyConnection = nil // so that only a's checks count
		b = start(t, b.host, 3, trusting)
		check(t, a.call(b), api.ErrWrongKey)
		if b.call(a) == nil {
			t.Error("a served another key")
		}
		a.checkLinks(t, 0)
		b.checkLinks(t, 0)
	})
}

func TestCopiedCertificateIsRefused(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		b.stop()
		copied := tlsFor(t, 1)
		copied.Certificates[0].PrivateKey = tlsFor(t, 2).Certificates[0].PrivateKey
		b = start(t, b.host, 3, copied)
		if a.call(b) == nil || b.call(a) == nil {
			t.Error("the certificate alone was enough")
		}
		a.checkLinks(t, 0)
	})
}

func TestRefusedGreetingEndsTheLink(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		a.refuses.Store(true)
		check(t, a.call(b), errRefused)
		if b.call(a) == nil {
			t.Error("a served a peer that it refused")
		}
	})
}

func TestEndedOrReplacedPeerIsGone(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		check(t, a.call(b), nil)
		b.host.Kill()
		check(t, a.call(b), link.ErrGone)
		successor := start(t, b.host, 3, tlsFor(t, 1))
		check(t, a.Reach(t.Context(), &b.card), link.ErrGone)
		check(t, a.call(successor), nil)
		successor.checkLinks(t, 1)
	})
}

func TestSilentPeerIsNotGone(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		check(t, a.call(b), nil)
		b.host.Unplug()
		for range 2 { // on the kept link, then dialling
			began := time.Now()
			check(t, a.call(b), context.DeadlineExceeded)
			if waited := time.Since(began); waited != link.Window {
				t.Errorf("gave up after %v", waited)
			}
		}
		time.AfterFunc(link.Window/2, b.host.Plug)
		check(t, a.call(b), nil)
	})
}

func TestDeadKeptLinkIsReplaced(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		b.hangsUp.Store(true)
		for range 3 {
			check(t, a.call(b), nil)
		}
		b.checkLinks(t, 3)
	})
}

func TestUnknownServiceFailsOnlyThatCall(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		if a.Call(t.Context(), &b.card, 99, echo) == nil {
			t.Error("an unknown service answered")
		}
		check(t, a.call(b), nil)
	})
}

func dialRaw(t *testing.T, from *node, to netip.AddrPort) net.Conn {
	t.Helper()
	raw, err := from.host.Dial(t.Context(), to)
	check(t, err, nil)
	t.Cleanup(func() { _ = raw.Close() })
	return raw
}

func TestStrayConnectionsAreDroppedAndHoldUpNobody(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		silent, browser := dialRaw(t, a, b.card.Addr), dialRaw(t, a, b.card.Addr)
		_, err := io.WriteString(browser, "GET / HTTP/1.1\r\n\r\n")
		check(t, err, nil)
		check(t, a.call(b), nil)
		for _, raw := range []net.Conn{browser, silent} {
			check(t, raw.SetDeadline(time.Now().Add(3*link.Window)), nil)
			_, err := io.ReadAll(raw)
			if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
				t.Error("a stray connection was kept")
			}
		}
		b.checkLinks(t, 1)
	})
}

func TestCloseWaitsForNobody(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *node) {
		dialRaw(t, a, b.card.Addr)
		stalled, err := a.Open(t.Context(), b.card.Addr, link.Registry)
		check(t, errors.Join(err, b.call(a)), nil)
		a.host.Unplug()
		began := time.Now()
		if b.stop(); time.Since(began) > 0 {
			t.Errorf("closing took %v", time.Since(began))
		}
		check(t, stalled.Close(), nil)
	})
}
