package multicast

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"example.com/hubless/internal/lan/lantest"
)

const (
	groupPort = 18670
	// patience only turns a hang into a failure.
	patience = 20 * time.Second
)

func TestMain(m *testing.M) { lantest.Main(m) }

// onBothPaths runs a test with the system's best I/O and with the portable one.
func onBothPaths(t *testing.T, test func(*testing.T, Options)) {
	lantest.Private(t)
	t.Run("default", func(t *testing.T) { test(t, Options{}) })
	t.Run("portable", func(t *testing.T) { test(t, Options{Portable: true}) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHost(t testing.TB, o Options) Host {
	t.Helper()
	h, err := NewHost(o)
	must(t, err)
	return h
}

func bind(t testing.TB, o Options) *endpoint {
	t.Helper()
	e, err := newHost(t, o).Bind(Ports{Group: groupPort})
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return e.(*endpoint)
}

func group(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{239, 192, 0, byte(n)}), groupPort)
}

// sized returns datagrams of the given sizes, each with content of its own.
func sized(sizes ...int) [][]byte {
	datagrams := make([][]byte, len(sizes))
	for i, size := range sizes {
		datagrams[i] = bytes.Repeat([]byte{byte(i), byte(i >> 8), 0xA5}, size/3+1)[:size]
	}
	return datagrams
}

// An inbox has copies of what an endpoint received.
type inbox chan Datagram

func serve(e Endpoint) inbox {
	in := make(inbox, 1<<14)
	e.Serve(func(batch []Datagram) {
		for _, d := range batch {
			in <- Datagram{bytes.Clone(d.Data), d.From}
			clear(d.Data[:cap(d.Data)]) // A handler may, and it must not harm the next.
		}
	})
	return in
}

func (in inbox) next(t testing.TB) Datagram {
	t.Helper()
	select {
	case d := <-in:
		return d
	case <-time.After(patience):
		t.Fatal("no datagram arrived")
		return Datagram{}
	}
}

// expect checks that the next datagrams are exactly these, in order.
func (in inbox) expect(t testing.TB, want ...[]byte) {
	t.Helper()
	for i, w := range want {
		if got := in.next(t).Data; !bytes.Equal(got, w) {
			t.Fatalf("datagram %d of %d: got %d bytes, %.12q; want %d bytes, %.12q", i, len(want), len(got), got, len(w), w)
		}
	}
}
