package peer_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestT1OpenSendClose(t *testing.T) {
	simulate(t, func(w *world) {
		link := testnet.Link{Loss: 0.02}
		c := w.node("subscriber", link).subscribe(prices)
		host := w.AddHost("script", link)
		for i := range 1000 {
			p, err := host.Open(w.Context(), peer.Config{})
			w.must(err)
			_, err = p.Send(w.Context(), prices, api.Text(fmt.Sprint(i)))
			w.must(errors.Join(err, p.Close()))
			if m, err := c.ReceiveWithin(0); err != nil || m.Text() != fmt.Sprint(i) {
				w.Fatalf("run %d: received %q, %v", i, m.Body, err)
			}
		}
		w.expectNothing(c)
	})
}

func TestT2LostTailWithDeadPeerListed(t *testing.T) {
	simulate(t, func(w *world) {
		sender, live, dead := w.node("sender", testnet.Link{}), w.node("live", testnet.Link{}), w.node("dead", testnet.Link{})
		c := live.subscribe(prices)
		dead.subscribe(prices)
		dead.host.Unplug()

		// Both the very first datagram of a stream and a later one can be its last.
		for want, text := range []string{"first", "second"} {
			dropped := false
			w.Filter(func(p testnet.Packet) bool {
				seq, isData := dataSeq(p)
				drop := isData && seq == want && p.To == live.host && !dropped
				dropped = dropped || drop
				return !drop
			})
			sender.send(prices, api.Text(text))
			if m, err := c.ReceiveWithin(200 * time.Millisecond); err != nil || m.Text() != text {
				w.Fatalf("received %q, %v", m.Body, err)
			}
			time.Sleep(time.Second)
		}
		if sender.Stats().Repairs < 2 || len(sender.Peers()) != 2 {
			w.Fatalf("the scenario did not happen: %+v, peers %v", sender.Stats(), sender.Peers())
		}
	})
}

func TestT3LargeMessageReorderedAndDuplicated(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.node("receiver", testnet.Link{Reorder: 0.3, Duplicate: 0.3, Bandwidth: 1e9}).subscribe(prices)
		sender, body := w.node("sender", testnet.Link{Bandwidth: 1e9}), randomBytes(5<<20)
		sender.send(prices, api.Bytes(body))
		if !bytes.Equal(w.receive(c).Body, body) {
			w.Fatal("the body changed")
		}
		w.expectNothing(c)
	})
}

func TestT4SmallSocketBuffers(t *testing.T) {
	simulate(t, func(w *world) {
		link := testnet.Link{ReceiveBuffer: 208 << 10}
		_, tallies := w.audience(2, link)
		sender := w.node("sender", link)
		sender.stream(prices, 0, 3, 10<<20)
		w.complete(10*time.Second, 3, tallies...)
		if s := sender.Stats(); s.Repairs*10 >= s.Datagrams {
			w.Fatalf("%d repairs for %d datagrams", s.Repairs, s.Datagrams)
		}
	})
}

func TestT5AllLoseTheSameBurst(t *testing.T) {
	simulate(t, func(w *world) {
		const from, lost = 200, 40
		link := testnet.Link{Bandwidth: 100e6, Delay: 200 * time.Microsecond}
		receivers, tallies := w.audience(50, link)
		sender := w.node("sender", link)
		copies := map[int]int{}
		w.Tap(func(p testnet.Packet) {
			if seq, isData := dataSeq(p); isData {
				copies[seq]++
			}
		})
		w.Filter(func(p testnet.Packet) bool {
			seq, isData := dataSeq(p)
			return !isData || seq < from || seq >= from+lost || copies[seq] > 1
		})
		sender.stream(prices, 0, 1000, 1024)
		w.complete(5*time.Second, 1000, tallies...)

		var naks uint64
		for _, r := range receivers {
			naks += r.Stats().NAKs
		}
		if repairs := sender.Stats().Repairs; repairs < lost || repairs > 2*lost || naks > 10 {
			w.Fatalf("%d repairs and %d NAKs for %d lost datagrams", repairs, naks, lost)
		}
	})
}

func TestT6OneLossyReceiverAmongFifty(t *testing.T) {
	simulate(t, func(w *world) {
		link := testnet.Link{Bandwidth: 16e6}
		receivers, tallies := w.audience(50, link)
		sender := w.node("sender", link)
		go func() {
			body := make([]byte, 1024)
			for i := 0; w.Context().Err() == nil; i++ {
				body[0], body[1], body[2] = byte(i), byte(i>>8), byte(i>>16)
				if _, err := sender.Send(w.Context(), prices, api.Bytes(body)); err != nil {
					return
				}
			}
		}()
		rate := func(over time.Duration) float64 {
			before := tallies[1].read().got
			time.Sleep(over)
			return float64(tallies[1].read().got-before) / over.Seconds()
		}
		rate(500 * time.Millisecond)
		clean := rate(time.Second)
		link.Loss = 0.3
		receivers[0].host.SetLink(link)
		rate(5 * time.Second) // what one failure may cost the others
		if lossy := rate(2 * time.Second); lossy < 0.95*clean {
			w.Errorf("the others get %.0f messages a second, and got %.0f", lossy, clean)
		}
		for _, t := range tallies[1:] {
			if t.read().gaps > 0 {
				w.Fatal("a healthy receiver has a gap")
			}
		}
		named := sender.reported(api.ErrLossyReceiver)
		if len(named) != 1 || !strings.Contains(named[0].Error(), `"receiver0"`) {
			w.Errorf("reported %v", named)
		}
	})
}

func TestT7FrozenConsumer(t *testing.T) {
	for _, place := range []string{"on its own peer", "beside others", "beside the sender"} {
		t.Run(place, func(t *testing.T) {
			simulate(t, func(w *world) {
				const count, size = 40_000, 1024
				link := testnet.Link{Bandwidth: 1e9}
				sender, other := w.node("sender", link), w.node("other", link)
				home := map[string]*node{"beside others": other, "beside the sender": sender}[place]
				if home == nil {
					home = w.node("frozen", link)
				}
				frozen, healthy := home.subscribe(prices), w.follow(other.subscribe(prices), 0)

				sender.stream(prices, 0, count, size)
				w.complete(time.Second, count, healthy)
				if held := healthy.read().longest; held < time.Second || held > 5*time.Second {
					w.Errorf("the other consumer waited %v", held)
				}

				thawed := w.follow(frozen, 0)
				w.await(time.Second, "a gap", func() bool { return thawed.read().gaps == 1 })
				kept := thawed.read().got
				if kept*size < peer.DefaultBuffer/2 || kept*size > 2*peer.DefaultBuffer {
					w.Errorf("it had buffered %d bytes", kept*size)
				}
				if err := sender.Flush(w.Context()); home != sender && !errors.Is(err, api.ErrUnconfirmed) {
					w.Errorf("flush: %v", err)
				}
				sender.stream(prices, count, 2*count, size)
				w.must(sender.Flush(w.Context()))
				w.await(time.Second, "resuming", func() bool { return thawed.read().got == kept+count })
			})
		})
	}
}

func TestT8TwoClustersShareHostsAndPorts(t *testing.T) {
	simulate(t, func(w *world) {
		hosts := []*testnet.Host{w.AddHost("a", testnet.Link{}), w.AddHost("b", testnet.Link{})}
		var senders []*node
		var consumers []*peer.Consumer
		for cluster := range 2 {
			config := peer.Config{Key: peer.NewKey(), Join: []string{"a", "b"}, Name: fmt.Sprint("cluster", cluster)}
			senders = append(senders, w.open(hosts[0], config))
			consumers = append(consumers, w.open(hosts[1], config).subscribe(api.Topic(">")))
		}
		time.Sleep(time.Minute)
		for _, sender := range senders {
			sender.send(prices, api.Text(sender.Name()))
		}
		for i, sender := range senders {
			w.expect(consumers[i], sender.Name())
			w.expectNothing(consumers[i])
			if peers := sender.Peers(); len(peers) != 1 || peers[0] != sender.Name() || sender.Stats().WrongKey == 0 {
				w.Errorf("%s has peers %v, and %+v", sender.Name(), peers, sender.Stats())
			}
		}
	})
}

func TestT10SenderRestartsUnderTheSameName(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.node("receiver", testnet.Link{}).subscribe(prices)
		host, ids := w.AddHost("sender", testnet.Link{}), map[api.ID]bool{}
		for run := range 6 {
			sender := w.open(host, peer.Config{})
			for i := range 3 {
				text := fmt.Sprint(run, i)
				ids[sender.send(prices, api.Text(text))] = true
				m, err := c.ReceiveWithin(time.Second)
				if errors.Is(err, api.ErrGap) { // for an earlier run that was killed
					m, err = c.ReceiveWithin(time.Second)
				}
				if err != nil || m.Text() != text {
					w.Fatalf("received %q, %v; want %q", m.Body, err, text)
				}
			}
			if run%2 == 0 {
				host.Kill()
			} else {
				w.must(sender.Close())
			}
		}
		if len(ids) != 18 {
			w.Errorf("%d distinct IDs", len(ids))
		}
	})
}

func TestT11ReuniteAfterAnHourApart(t *testing.T) {
	for name, link := range map[string]testnet.Link{"by beacon": {}, "by memory": {NoMulticast: true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				first := w.node("first", link)
				var nodes []*node
				for i := range 4 {
					nodes = append(nodes, w.open(w.AddHost(fmt.Sprint("peer", i), link), peer.Config{Join: []string{"first"}}))
				}
				c := nodes[3].subscribe(prices)
				first.host.Unplug()
				w.Partition([]*testnet.Host{nodes[0].host, nodes[1].host})
				time.Sleep(time.Hour)
				if peers := nodes[0].Peers(); len(peers) != 1 {
					w.Fatalf("while apart, the peers are %v", peers)
				}

				w.Heal()
				time.Sleep(10 * time.Second)
				for _, n := range nodes {
					if len(n.Peers()) != 3 {
						w.Errorf("%s has peers %v", n.Name(), n.Peers())
					}
				}
				nodes[0].send(prices, api.Text("again"))
				w.expect(c, "again")
			})
		})
	}
}

func TestT12RecordedTrafficIsNotDelivered(t *testing.T) {
	simulate(t, func(w *world) {
		var recording []testnet.Packet
		w.Tap(func(p testnet.Packet) { recording = append(recording, p) })
		sender, victim := w.node("sender", testnet.Link{}), w.node("victim", testnet.Link{})
		c := victim.subscribe(prices)
		sender.send(prices, api.Text("sell everything"))
		w.expect(c, "sell everything")
		time.Sleep(5 * time.Second)
		w.Tap(nil)
		recorder := w.AddHost("recorder", testnet.Link{})
		replay := func(c *peer.Consumer) {
			w.Helper()
			for _, p := range recording {
				if bytes.Contains(p.Data, []byte("sell")) || bytes.Contains(p.Data, []byte("prices")) {
					w.Fatal("a datagram is readable")
				}
				recorder.Inject(p.Target, p.Data)
				time.Sleep(time.Millisecond)
			}
			w.expectNothing(c)
		}

		replay(c)
		w.must(c.Close())
		replay(victim.subscribe(prices))

		victim.host.Kill()
		restarted := w.open(victim.host, peer.Config{})
		c = restarted.subscribe(prices)
		replay(c)
		sender.send(prices, api.Text("fresh"))
		w.expect(c, "fresh")

		w.must(sender.Close())
		replay(c)
		if s := restarted.Stats(); s.Replayed == 0 {
			w.Errorf("no replay was counted: %+v", s)
		}
	})
}
