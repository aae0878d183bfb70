package testnet

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/multicast"
)

const ownPort, groupPort = 8671, 8670

func testGroup() netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("239.192.0.1"), groupPort)
}

// simulate runs a test in a bubble, which fails it if a goroutine is left.
func simulate(t *testing.T, test func(*testing.T, *Network)) {
	synctest.Test(t, func(t *testing.T) { test(t, New(1)) })
}

// settle lets everything under way arrive.
func settle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bindOn(t *testing.T, h *Host) multicast.Endpoint {
	t.Helper()
	e, err := h.Bind(multicast.Ports{Own: ownPort, OrAny: true, Group: groupPort})
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return e
}

// A member is an endpoint in the test group, with a record of what it received.
type member struct {
	multicast.Endpoint
	host *Host

	mu      sync.Mutex
	numbers []int
	times   []time.Time
	batches int
	from    netip.AddrPort // of the last datagram
}

func addMember(t *testing.T, n *Network, link Link) *member {
	return newMember(t, n.AddHost("member", link))
}

func newMember(t *testing.T, h *Host) *member {
	m := &member{Endpoint: bindOn(t, h), host: h}
	m.Serve(func(batch []multicast.Datagram) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.batches++
		for _, d := range batch {
			m.numbers = append(m.numbers, int(binary.BigEndian.Uint32(d.Data)))
			m.times = append(m.times, time.Now())
			m.from = d.From
			clear(d.Data) // Other members must have copies of their own.
		}
	})
	must(t, m.Join(testGroup().Addr()))
	return m
}

// expect checks the numbers of the datagrams received since the last call.
func (m *member) expect(t *testing.T, want ...int) {
	t.Helper()
	settle()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.numbers, want) {
		t.Errorf("%s received %v, want %v", m.Addr(), m.numbers, want)
	}
	m.numbers = nil
}

func datagram(number, size int) []byte {
	d := make([]byte, size)
	binary.BigEndian.PutUint32(d, uint32(number))
	return d
}

// numbered returns datagrams that count from zero.
func numbered(count, size int) [][]byte {
	datagrams := make([][]byte, count)
	for i := range datagrams {
		datagrams[i] = datagram(i, size)
	}
	return datagrams
}

func (m *member) post(t *testing.T, to netip.AddrPort, number int) {
	t.Helper()
	must(t, m.Post(to, datagram(number, 4)))
}

func between[T int | time.Duration](t *testing.T, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: got %v, want %v to %v", what, got, low, high)
	}
}
