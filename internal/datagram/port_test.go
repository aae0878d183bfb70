package datagram

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
)

// A gate is a Port on an endpoint that the test drives, with a record of all
// that comes out on either side.
type gate struct {
	multicast.Endpoint
	port    *Port
	handler multicast.Handler

	mu        sync.Mutex
	posted    [][]byte
	passed    []string // handler, sender and payload
	strangers []string
}

func (g *gate) Serve(h multicast.Handler) { g.handler = h }

func (g *gate) Post(_ netip.AddrPort, datagram []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.posted = append(g.posted, bytes.Clone(datagram))
	return nil
}

// newGate makes the gate of the epoch that starts with name, under the key that starts with key.
func newGate(name, key byte) *gate {
	g := &gate{}
	note := func(list *[]string, text string) {
		g.mu.Lock()
		defer g.mu.Unlock()
		*list = append(*list, text)
	}
	pass := func(handler string, p *Packet) {
		from := "?"
		if p.From != nil {
			from = p.From.Name
		}
		note(&g.passed, fmt.Sprintf("%s %s %s", handler, from, p.Payload))
	}
	g.port = New(g, 8670, seal.Key{key}, wire.Epoch{name})
	g.port.Start(Handlers{
		Streams: func(packets []Packet) {
			for i := range packets {
				pass("streams", &packets[i])
			}
		},
		Membership: func(p *Packet) { pass("membership", p) },
		Stranger: func(_ netip.AddrPort, otherVersion, asking bool) {
			note(&g.strangers, fmt.Sprintf("version=%v asking=%v", otherVersion, asking))
		},
	})
	return g
}

func (g *gate) admit(other *gate) {
	epoch := other.port.epoch
	g.port.Admit(&wire.Greeting{Card: wire.Card{Epoch: epoch, Name: string(epoch[:1])}, Sent: other.port.Sent()})
}

func (g *gate) emit(kind wire.Kind, stream wire.Stream, payload string) []byte {
	g.port.Emit(kind, stream, func(b []byte) []byte { return append(b, payload...) }, netip.AddrPort{})
	return g.posted[len(g.posted)-1]
}

func (g *gate) receive(datagrams ...[]byte) {
	var batch []multicast.Datagram
	for _, d := range datagrams {
		batch = append(batch, multicast.Datagram{Data: bytes.Clone(d)})
	}
	g.handler(batch)
}

type drops struct{ malformed, foreign, wrongKey, replayed uint64 }

func (g *gate) drops() drops {
	d := &g.port.Drops
	return drops{d.Malformed.Load(), d.Foreign.Load(), d.WrongKey.Load(), d.Replayed.Load()}
}

func (g *gate) check(t *testing.T, dropped drops, passed ...string) {
	t.Helper()
	if g.drops() != dropped || !slices.Equal(g.passed, passed) {
		t.Errorf("dropped %+v and passed %q, want %+v and %q", g.drops(), g.passed, dropped, passed)
	}
}

// pair returns a sender, and a receiver that has admitted it.
func pair() (a, b *gate) {
	a, b = newGate('a', 1), newGate('b', 1)
	b.admit(a)
	return a, b
}

func changed(datagram []byte, at int, to byte) []byte {
	datagram = bytes.Clone(datagram)
	datagram[at] = to
	return datagram
}

func TestEachKindReachesItsHandler(t *testing.T) {
	a, b := pair()
	for kind := range wire.Kinds {
		b.receive(a.emit(kind, 0, fmt.Sprint(kind)))
	}
	b.check(t, drops{}, "streams a 0", "streams a 1", "streams a 2", "membership a 3", "membership ? 4", "membership ? 5")
}

func TestMixedBatchKeepsOrderAndSenders(t *testing.T) {
	a, b := pair()
	c, stranger := newGate('c', 1), newGate('d', 1)
	b.admit(c)
	b.receive(
		a.emit(wire.KindData, 0, "1"), a.emit(wire.KindData, 0, "2"), a.emit(wire.KindData, 1, "3"),
		c.emit(wire.KindData, 1, "4"), stranger.emit(wire.KindData, 1, "x"), stranger.emit(wire.KindData, 1, "x"),
		c.emit(wire.KindData, 1, "5"), changed(c.emit(wire.KindData, 1, "x"), 23, 1), c.emit(wire.KindData, 1, "6"),
		nil, c.emit(wire.KindReport, 1, "7"),
	)
	b.check(t, drops{malformed: 1, foreign: 2, wrongKey: 1},
		"streams a 1", "streams a 2", "streams a 3", "streams c 4", "streams c 5", "streams c 6", "streams c 7")
}

func TestDropsAreCountedByCause(t *testing.T) {
	good, otherKey := newGate('a', 1).emit(wire.KindHeartbeat, 0, "payload"), newGate('a', 2)
	for name, test := range map[string]struct {
		datagram []byte
		want     drops
		stranger string
	}{
		"empty":               {nil, drops{malformed: 1}, ""},
		"cut in the header":   {good[:wire.HeaderSize-1], drops{malformed: 1}, ""},
		"too short for a tag": {good[:seal.Overhead-1], drops{malformed: 1}, ""},
		"oversized":           {slices.Concat(good, make([]byte, multicast.MaxDatagram)), drops{malformed: 1}, ""},
		"unknown kind":        {changed(good, 2, byte(wire.Kinds)), drops{malformed: 1}, ""},
		"another protocol":    {[]byte("M-SEARCH * HTTP/1.1"), drops{foreign: 1}, ""},
		"another version":     {changed(good, 1, wire.Version+1), drops{foreign: 1}, "version=true asking=false"},
		"unknown epoch":       {newGate('c', 1).emit(wire.KindData, 0, "x"), drops{foreign: 1}, ""},
		"cut in the tag":      {good[:len(good)-1], drops{wrongKey: 1}, ""},
		"changed kind":        {changed(good, 2, byte(wire.KindReport)), drops{wrongKey: 1}, ""},
		"changed stream":      {changed(good, 3, 1), drops{wrongKey: 1}, ""},
		"changed sequence":    {changed(good, 23, 1), drops{wrongKey: 1}, ""},
		"data, other key":     {otherKey.emit(wire.KindData, 0, "x"), drops{wrongKey: 1}, ""},
		"hello, other key":    {otherKey.emit(wire.KindHello, 0, "x"), drops{wrongKey: 1}, "version=false asking=true"},
		"beacon, other key":   {otherKey.emit(wire.KindBeacon, 0, "x"), drops{wrongKey: 1}, "version=false asking=false"},
		"our own":             {newGate('b', 1).emit(wire.KindHello, 0, "x"), drops{}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair()
			b.receive(test.datagram, good)
			b.check(t, test.want, "streams a payload")
			if got := fmt.Sprint(b.strangers); got != "["+test.stranger+"]" {
				t.Errorf("strangers: %s", got)
			}
			if kept := len(b.port.source(a.port.epoch).ciphers); kept != 1 {
				t.Errorf("%d ciphers kept", kept)
			}
		})
	}
}

func TestControlPassesOnceInAnyOrder(t *testing.T) {
	for kind, handler := range map[wire.Kind]string{wire.KindHeartbeat: "streams", wire.KindReport: "streams", wire.KindGossip: "membership"} {
		a, b := pair()
		first, second := a.emit(kind, 0, "1"), a.emit(kind, 1, "2")
		b.receive(second, second, first)
		b.admit(a) // as at every later link
		b.receive(first)
		b.check(t, drops{replayed: 2}, handler+" a 2", handler+" a 1")
	}
}

func TestRepairsPassThoughTheyRepeat(t *testing.T) {
	a, b := pair()
	data := a.emit(wire.KindData, 0, "1")
	b.receive(data, data)
	b.check(t, drops{}, "streams a 1", "streams a 1")
}

func TestForgettingDoesNotLetRecordingsIn(t *testing.T) {
	a, b := pair()
	recorded := a.emit(wire.KindReport, 0, "old")
	b.receive(recorded)
	b.port.Forget(a.port.epoch)
	b.receive(recorded)
	if card := b.port.Card(a.port.epoch); card != nil {
		t.Errorf("still knows %v", card)
	}
	b.admit(a)
	b.receive(recorded, a.emit(wire.KindReport, 0, "new"))
	b.check(t, drops{foreign: 1, replayed: 1}, "streams a old", "streams a new")
}

func TestConcurrentSendersAndReadersPassEachOnce(t *testing.T) {
	const workers, each = 4, 100
	a, b := pair()
	together := func(work func()) {
		var group sync.WaitGroup
		for range workers {
			group.Go(work)
		}
		group.Wait()
	}
	together(func() {
		for i := range each {
			a.port.Emit(wire.KindReport, wire.Stream(i%3), func(b []byte) []byte { return b }, netip.AddrPort{})
		}
	})
	together(func() { b.receive(a.posted...) })
	b.check(t, drops{replayed: (workers - 1) * workers * each}, slices.Repeat([]string{"streams a "}, workers*each)...)
}

func FuzzGate(f *testing.F) {
	sender := newGate('a', 1)
	for kind := range wire.Kinds {
		f.Add(sender.emit(kind, 0, "genuine"), []byte("H"))
		f.Add(sender.emit(kind, 1, "genuine"), changed(sender.posted[0], 3, 1))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var genuine, own uint64
		_, b := pair()
		for _, datagram := range [][]byte{first, second} {
			var h wire.Header
			if slices.ContainsFunc(sender.posted, func(d []byte) bool { return bytes.Equal(d, datagram) }) {
				genuine++
			} else if h.Decode(datagram) == nil && h.Epoch == b.port.epoch {
				own++ // may be dropped uncounted
			}
		}
		b.receive(first, second)
		d := b.drops()
		refused := d.malformed + d.foreign + d.wrongKey
		if uint64(len(b.passed))+d.replayed != genuine || refused > 2-genuine || refused < 2-genuine-own {
			t.Errorf("of %d genuine datagrams: passed %q, dropped %+v", genuine, b.passed, d)
		}
	})
}
