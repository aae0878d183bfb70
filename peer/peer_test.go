package peer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

// nearAndFar runs a test with the consumer on the sender's peer, and on another.
func nearAndFar(t *testing.T, test func(w *world, sender, receiver *node)) {
	for _, place := range []string{"near", "far"} {
		t.Run(place, func(t *testing.T) {
			simulate(t, func(w *world) {
				sender := w.node("sender", testnet.Link{})
				if place == "near" {
					test(w, sender, sender)
				} else {
					test(w, sender, w.node("receiver", testnet.Link{}))
				}
			})
		})
	}
}

func TestMessageArrivesWhole(t *testing.T) {
	nearAndFar(t, func(w *world, sender, receiver *node) {
		c := receiver.subscribe(api.Topic("prices.*"))
		want, err := api.Map(map[string]any{"bid": 1.5})
		w.must(errors.Join(err, want.SetPriority(7), want.Properties.Set("lots", int16(3))))
		want.ReplyTo, want.CorrelationID, want.Type, want.ContentType = api.Queue("answers"), "c", "quote", "x/y"
		want.Timestamp, want.ID = time.Unix(0, time.Now().UnixNano()), sender.send(prices, want)
		want.Destination, want.Sender, want.Mode, want.DeliveryCount = prices, "sender", api.Transient, 1
		if got := w.receive(c); !reflect.DeepEqual(got, want) {
			w.Errorf("received %+v\nwant     %+v", got, want)
		}
	})
}

func TestConsumersNeverShareAMessage(t *testing.T) {
	nearAndFar(t, func(w *world, sender, receiver *node) {
		consumers := []*peer.Consumer{receiver.subscribe(prices), receiver.subscribe(prices), receiver.subscribe(prices)}
		sizes := []int{10, 10, 100_000}
		for _, size := range sizes {
			body := bytes.Repeat([]byte{1}, size)
			sender.send(prices, api.Bytes(body))
			clear(body)
		}
		for _, c := range consumers {
			for _, size := range sizes {
				m := w.receive(c)
				if !bytes.Equal(m.Body, bytes.Repeat([]byte{1}, size)) {
					w.Fatal("another's change shows")
				}
				clear(m.Body[:cap(m.Body)])
			}
		}
	})
}

func TestWildcardsAndNoLocal(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.node("a", testnet.Link{}), w.node("b", testnet.Link{})
		matches := map[string][]string{
			"x": {"x"}, "x.*": {"x.y"}, "x.>": {"x.y", "x.y.z"}, "*.y.z": {"x.y.z", "q.y.z"}, ">": {"x", "x.y", "x.y.z", "q.y.z"},
		}
		consumers := map[string]*peer.Consumer{}
		for pattern := range matches {
			consumers[pattern] = b.subscribe(api.Topic(pattern), peer.NoLocal())
		}
		for _, topic := range matches[">"] {
			a.send(api.Topic(topic), api.Text(topic))
			b.send(api.Topic(topic), api.Text("local"))
			w.must(a.Flush(w.Context()))
		}
		for pattern, topics := range matches {
			w.expect(consumers[pattern], topics...)
			w.expectNothing(consumers[pattern])
		}
	})
}

func TestUnwantedMessagesStayOffTheNetwork(t *testing.T) {
	simulate(t, func(w *world) {
		sender, receiver := w.node("sender", testnet.Link{}), w.node("receiver", testnet.Link{})
		receiver.subscribe(api.Topic("prices.other"))
		w.must(receiver.subscribe(prices).Close())
		time.Sleep(time.Second)
		sender.stream(prices, 0, 100, 100)
		w.must(sender.Flush(w.Context()))
		if s := sender.Stats(); s.Sent != 100 || s.Datagrams != 0 {
			w.Errorf("%+v", s)
		}
	})
}

func TestHigherPriorityOvertakes(t *testing.T) {
	nearAndFar(t, func(w *world, sender, receiver *node) {
		c := receiver.subscribe(prices)
		for i, priority := range []int{0, 4, 9, 4, 5, 9} {
			m := api.Text(fmt.Sprint(priority, "/", i))
			w.must(m.SetPriority(priority))
			sender.send(prices, m)
		}
		w.must(sender.Flush(w.Context()))
		w.expect(c, "9/2", "9/5", "5/4", "4/1", "4/3", "0/0")
	})
}

func TestTimeToLive(t *testing.T) {
	nearAndFar(t, func(w *world, sender, receiver *node) {
		c, began := receiver.subscribe(prices), time.Now()
		for _, ttl := range []time.Duration{time.Second, 5 * time.Second, 0, 1<<63 - 1} {
			m := api.Text(ttl.String())
			m.TimeToLive = ttl
			sender.send(prices, m)
		}
		time.Sleep(2 * time.Second)
		m := w.receive(c)
		if late := m.Expiration.Sub(began) - 5*time.Second; m.Text() != "5s" || late < 0 || late > 10*time.Millisecond {
			w.Errorf("received %q, to expire after %v", m.Body, m.Expiration.Sub(began))
		}
		if forever := w.receive(c); !forever.Expiration.IsZero() {
			w.Errorf("%q expires at %v", forever.Body, forever.Expiration)
		}
		w.receive(c)

		sender.send(prices, m) // forwarding keeps the expiry
		time.Sleep(4 * time.Second)
		w.expectNothing(c)
	})
}

func TestExpiredMessagesDoNotProlongAWait(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.node("alone", testnet.Link{})
		c := n.subscribe(prices)
		for i := range 10 {
			time.AfterFunc(time.Duration(i)*300*time.Millisecond, func() {
				n.send(prices, api.Message{Expiration: time.Now().Add(-time.Second)})
			})
		}
		began := time.Now()
		if _, err := c.ReceiveWithin(time.Second); !errors.Is(err, api.ErrNoMessage) || time.Since(began) != time.Second {
			w.Errorf("%v after %v", err, time.Since(began))
		}
		time.Sleep(3 * time.Second)
	})
}

func TestTimeSpentInRepairCountsAgainstALifetime(t *testing.T) {
	simulate(t, func(w *world) {
		sender, receiver := w.node("sender", testnet.Link{}), w.node("receiver", testnet.Link{})
		c, stale := receiver.subscribe(prices), api.Text("stale")
		stale.TimeToLive = time.Second
		receiver.host.Unplug()
		sender.send(prices, stale)
		sender.send(prices, api.Text("lasting"))
		time.Sleep(2 * time.Second)
		receiver.host.Plug()
		w.expect(c, "lasting")
	})
}

func TestLargestMessagePasses(t *testing.T) {
	simulate(t, func(w *world) {
		sender, c := w.node("sender", testnet.Link{}), w.node("receiver", testnet.Link{}).subscribe(prices)
		body := randomBytes(api.MaxBodySize + 1)
		if _, err := sender.Send(w.Context(), prices, api.Bytes(body)); !errors.Is(err, api.ErrTooLarge) {
			w.Errorf("one byte over: %v", err)
		}
		sender.send(prices, api.Bytes(body[1:]))
		if !bytes.Equal(w.receive(c).Body, body[1:]) {
			w.Error("the body changed")
		}
	})
}

func TestConcurrentSendersAndReceivers(t *testing.T) {
	nearAndFar(t, func(w *world, sender, receiver *node) {
		const workers, each = 4, 5000
		c := receiver.subscribe(prices, peer.Buffer(peer.MinBuffer))
		var sending, receiving sync.WaitGroup
		var ids sync.Map
		var count atomic.Int64
		for range workers {
			sending.Go(func() { sender.stream(prices, 0, each, 200) })
			receiving.Go(func() {
				_ = c.Listen(w.Context(), func(m api.Message) {
					if _, twice := ids.LoadOrStore(m.ID, true); !twice {
						count.Add(1)
					}
				})
			})
		}
		sending.Wait()
		w.must(errors.Join(sender.Close(), receiver.Close()))
		receiving.Wait()
		if count.Load() != workers*each {
			w.Errorf("received %d", count.Load())
		}
	})
}

func TestListenerKeepsOrderAndPriorityAndLosesNothingOnStopping(t *testing.T) {
	simulate(t, func(w *world) {
		sender, c := w.node("sender", testnet.Link{}), w.node("receiver", testnet.Link{}).subscribe(prices)
		for i := range 6 {
			sender.send(prices, api.Text(fmt.Sprint(i)))
		}
		w.must(sender.Flush(w.Context()))
		ctx, stop := context.WithCancel(w.Context())
		defer stop()
		var got string
		err := c.Listen(ctx, func(m api.Message) {
			switch got += m.Text(); m.Text() {
			case "1":
				urgent := api.Text("!")
				w.must(urgent.SetPriority(9))
				sender.send(prices, urgent)
				w.must(sender.Flush(w.Context()))
			case "3":
				stop()
			}
		})
		if got != "01!23" || !errors.Is(err, context.Canceled) {
			w.Errorf("handled %q, and returned %v", got, err)
		}
		w.expect(c, "4", "5")
	})
}

func TestCloseLetsListenersFinishAndReply(t *testing.T) {
	simulate(t, func(w *world) {
		client, server := w.node("client", testnet.Link{}), w.node("server", testnet.Link{})
		answers := api.Topic("answers")
		requests, replies := server.subscribe(prices), w.follow(client.subscribe(answers), 0)
		ended := make(chan error, 1)
		go func() {
			ended <- requests.Listen(w.Context(), func(m api.Message) {
				time.Sleep(time.Second)
				server.send(answers, m)
			})
		}()
		client.stream(prices, 0, 10, 8)
		w.must(errors.Join(client.Flush(w.Context()), server.Close(), <-ended))
		w.complete(time.Second, 10, replies)
	})
}

func TestListenerMayCloseItsOwnPeer(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.node("n", testnet.Link{})
		c := n.subscribe(prices)
		n.send(prices, api.Text("quit"))
		w.must(c.Listen(w.Context(), func(api.Message) { w.must(n.Close()) }))
	})
}

func TestListenPassesGapsToTheCallback(t *testing.T) {
	simulate(t, func(w *world) {
		sender, receiver := w.node("sender", testnet.Link{}), w.node("receiver", testnet.Link{})
		c := receiver.subscribe(prices)
		sender.send(prices, api.Empty())
		ctx, cancel := context.WithTimeout(w.Context(), 30*time.Second)
		defer cancel()
		if err := c.Listen(ctx, func(api.Message) { sender.host.Kill() }); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("listen: %v", err)
		}
		if gaps := receiver.reported(api.ErrGap); len(gaps) != 1 {
			w.Errorf("reported %v", gaps)
		}
	})
}

func TestClosedThingsSaySo(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.node("n", testnet.Link{})
		kept, closed := n.subscribe(prices), n.subscribe(prices)
		n.send(prices, api.Text("buffered"))
		w.must(errors.Join(closed.Close(), closed.Close(), n.Close(), n.Close()))
		w.expect(kept, "buffered")

		_, receiveKept := kept.Receive(w.Context())
		_, receiveClosed := closed.Receive(w.Context())
		_, send := n.Send(w.Context(), prices, api.Empty())
		_, sendElsewhere := n.Send(w.Context(), api.Topic("other"), api.Empty())
		_, subscribe := n.Subscribe(w.Context(), prices)
		for i, err := range []error{receiveKept, receiveClosed, send, sendElsewhere, subscribe, n.Flush(w.Context())} {
			if !errors.Is(err, api.ErrClosed) {
				w.Errorf("call %d: %v", i, err)
			}
		}
	})
}

func TestShutdownGivesUpAndTheSubscriberIsTold(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.node("sender", testnet.Link{})
		slow := w.follow(w.node("slow", testnet.Link{}).subscribe(prices, peer.Buffer(peer.MinBuffer)), 100*time.Millisecond)
		ctx, cancel := context.WithTimeout(w.Context(), 2*time.Second)
		defer cancel()
		var err error
		for i := 0; err == nil; i++ {
			_, err = sender.Send(ctx, prices, api.Bytes(append([]byte{byte(i), byte(i >> 8)}, make([]byte, 1000)...)))
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("send: %v", err)
		}
		if err := sender.Shutdown(ctx); !errors.Is(err, api.ErrUnconfirmed) || !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("shutdown: %v", err)
		}
		w.await(2*time.Minute, "a gap", func() bool { return slow.read().gaps == 1 })
	})
}

func TestBadCallsAreRefused(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.node("n", testnet.Link{})
		send := func(to api.Destination, m api.Message) error {
			_, err := n.Send(w.Context(), to, m)
			return err
		}
		subscribe := func(from api.Destination, options ...peer.SubscribeOption) error {
			_, err := n.Subscribe(w.Context(), from, options...)
			return err
		}
		for i, c := range []struct{ got, want error }{
			{send(api.Topic("a..b"), api.Empty()), api.ErrInvalidDestination},
			{send(api.Topic("a.*"), api.Empty()), api.ErrInvalidDestination},
			{send(api.Destination{}, api.Empty()), api.ErrInvalidDestination},
			{send(prices, api.Message{TimeToLive: -1}), api.ErrInvalidMessage},
			{send(prices, api.Message{Mode: api.Persistent}), api.ErrUnattended},
			{subscribe(api.Topic("a.>.b")), api.ErrInvalidDestination},
			{subscribe(prices, peer.Buffer(10)), api.ErrInvalidConfig},
		} {
			if !errors.Is(c.got, c.want) {
				w.Errorf("call %d: %v, want %v", i, c.got, c.want)
			}
		}
	})
}

func TestBadConfigurationNamesTheCause(t *testing.T) {
	host, key := testnet.New(1).AddHost("h", testnet.Link{}), peer.NewKey()
	for cause, config := range map[string]peer.Config{
		"nosuch0":     {Key: key, Interface: "nosuch0"},
		"missing.key": {Host: host, KeyFile: filepath.Join(t.TempDir(), "missing.key")},
		"printable":   {Host: host, Key: key, Name: "two\nlines"},
		"65535":       {Host: host, Key: key, Port: 70000},
		"both 8670":   {Host: host, Key: key, Port: peer.DefaultMulticastPort},
		"a:b:c":       {Host: host, Key: key, Join: []string{"a:b:c"}},
		"10.0.0.1":    {Host: host, Key: key, Groups: map[string]netip.Addr{"a": netip.MustParseAddr("10.0.0.1")}},
	} {
		if _, err := peer.Open(t.Context(), config); !errors.Is(err, api.ErrInvalidConfig) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", cause, err)
		}
	}
}

func TestLongestNameFitsGossip(t *testing.T) {
	simulate(t, func(w *world) {
		name := strings.Repeat(`"<`, peer.MaxNameLength/2)
		w.open(w.AddHost("h", testnet.Link{}), peer.Config{Name: name})
		if peers := w.node("other", testnet.Link{}).Peers(); len(peers) != 1 || peers[0] != name {
			w.Errorf("peers: %q", peers)
		}
	})
}
