package peer_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

var audit = peer.Durable("audit")

func TestDurableSubscriptionSurvivesRestartsOnEitherSide(t *testing.T) {
	simulate(t, func(w *world) {
		sender, subscriber := w.stored("sender"), w.stored("subscriber")
		sender.sendAll(prices, "before")
		c := subscriber.subscribe(api.Topic("prices.>"), audit)
		sender.sendAll(prices, "live")
		w.expect(c, "live")
		w.must(c.Close())
		sender.sendAll(prices, "no consumer")
		w.must(subscriber.Close())
		sender.sendAll(prices, "no peer")
		sender.host.PowerCut()
		sender = sender.reopen()
		sender.sendAll(prices, "next run")

		c = subscriber.reopen().subscribe(api.Topic("prices.>"), audit)
		for _, text := range []string{"no consumer", "no peer", "next run"} {
			w.expectAgain(c, text, 1)
		}
		sender.sendAll(prices, "live again")
		w.expect(c, "live again")
		w.expectNothing(c)
		if sender.waiting() != 0 {
			w.Errorf("still owed: %+v", sender.Backlog())
		}
	})
}

func TestCatchUpJoinsTheLiveStreamWhichTravelsOnce(t *testing.T) {
	simulate(t, func(w *world) {
		const backlog, count = 5000, 10_000
		link := testnet.Link{Bandwidth: 100e6, Loss: 0.01}
		sender, away := w.open(w.AddHost("sender", link), withDir), w.open(w.AddHost("away", link), withDir)
		away.subscribe(prices, audit)
		w.must(away.Close())
		_, c := w.open(w.AddHost("present", link), withDir).session(peer.DupsOK, prices, audit)
		present := w.follow(c, 0)
		send := func(from, to int) {
			for i := from; i < to; i++ {
				body := append([]byte{byte(i), byte(i >> 8)}, make([]byte, 1000)...)
				if _, err := sender.SendAsync(w.Context(), prices, api.Bytes(body)); err != nil {
					w.Error(err)
				}
				if i >= backlog && i%10 == 0 {
					time.Sleep(5 * time.Millisecond)
				}
			}
		}
		send(0, backlog)
		go send(backlog, count)
		_, c = away.reopen().session(peer.DupsOK, prices, audit)
		w.complete(time.Minute, count, present, w.follow(c, 0))
		if datagrams := sender.Stats().Datagrams; datagrams < count/2 || datagrams > count {
			w.Errorf("%d datagrams were multicast", datagrams)
		}
	})
}

func TestChangingAndRemovingADurableSubscription(t *testing.T) {
	simulate(t, func(w *world) {
		sender, n, ctx := w.stored("sender"), w.stored("subscriber"), w.Context()
		_, err := w.node("bare", testnet.Link{}).Subscribe(ctx, prices, audit)
		w.wantError(err, api.ErrInvalidConfig)
		c := n.subscribe(prices, audit)
		_, err = n.Subscribe(ctx, prices, audit)
		w.wantError(err, api.ErrInUse)
		w.wantError(n.Unsubscribe(ctx, "audit"), api.ErrInUse)
		w.must(c.Close())
		sender.send(prices, numbered(9))

		c = n.subscribe(prices, audit, peer.Selector("n > 5"), peer.NoLocal())
		n.send(prices, numbered(8))
		sender.send(prices, numbered(1))
		sender.send(prices, numbered(7))
		w.expect(c, "7")
		w.must(c.Close())
		sender.send(prices, numbered(6))
		w.must(n.Unsubscribe(ctx, "audit"))
		w.wantError(n.Unsubscribe(ctx, "audit"), api.ErrNotFound)
		sender.send(prices, numbered(10))
		if time.Sleep(time.Second); n.waiting()+sender.waiting() != 0 {
			w.Errorf("waiting: %+v, %+v", n.Backlog(), sender.Backlog())
		}
		c = n.subscribe(prices, audit)
		n.sendAll(prices, "own")
		w.expect(c, "own")
	})
}

func TestSharedSubscriptions(t *testing.T) {
	for name, option := range map[string]peer.SubscribeOption{"durable": peer.SharedDurable("pool"), "not": peer.Shared("pool")} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				senders := []*node{w.stored("stored"), w.node("bare", testnet.Link{})}
				a, b := w.node("a", testnet.Link{}), w.node("b", testnet.Link{})
				consumers := []*peer.Consumer{a.subscribe(prices, option), b.subscribe(prices, option)}
				plain := a.subscribe(prices)
				_, err := b.Subscribe(w.Context(), api.Topic("other"), option)
				w.wantError(err, api.ErrInUse)
				seen := map[api.ID]bool{}
				for i := range 20 {
					id := senders[i%2].send(prices, numbered(i))
					if w.receive(plain).ID != id {
						w.Fatal("the plain subscription got another message")
					}
				}
				for i := range 20 {
					seen[w.receive(consumers[i%2]).ID] = true
				}
				if len(seen) != 20 {
					w.Errorf("%d distinct messages", len(seen))
				}

				w.must(errors.Join(a.Close(), b.Close()))
				senders[0].sendAll(prices, "meanwhile")
				if c := w.node("c", testnet.Link{}).subscribe(prices, option); name == "durable" {
					w.expect(c, "meanwhile")
				} else {
					w.expectNothing(c)
				}
			})
		})
	}
}

func TestSubscriptionMadeAcrossAPartition(t *testing.T) {
	for name, option := range map[string]peer.SubscribeOption{"own": audit, "shared": peer.SharedDurable("pool")} {
		for apart, late := range map[time.Duration]bool{time.Minute: false, 10 * time.Minute: true} {
			t.Run(fmt.Sprint(name, " ", apart), func(t *testing.T) {
				simulate(t, func(w *world) {
					sender := w.open(w.AddHost("sender", testnet.Link{}), peer.Config{Dir: "/store", Retention: 5 * time.Minute})
					n := w.stored("subscriber")
					sender.host.Unplug()
					sender.sendAll(prices, "before")
					time.Sleep(time.Minute)
					c := n.subscribe(prices, option)
					sender.sendAll(prices, "early")
					time.Sleep(apart)
					sender.sendAll(prices, "recent")
					if sender.host.Plug(); late {
						w.expectGap(c, "sender", 15*time.Second)
					} else {
						w.expect(c, "early")
					}
					w.expect(c, "recent")
					w.expectNothing(c)
				})
			})
		}
	}
}

func TestTopicSenderWithoutADirectory(t *testing.T) {
	simulate(t, func(w *world) {
		sender, n, ctx := w.node("sender", testnet.Link{}), w.stored("subscriber"), w.Context()
		n.subscribe(prices, audit)
		sender.sendAll(prices, "default")
		sender.send(prices, api.Message{Mode: api.Persistent, Body: []byte("persistent")})
		sender.send(prices, api.Message{Mode: api.Transient, Body: []byte("transient")})
		w.must(sender.Flush(ctx))
		time.Sleep(time.Second)
		w.must(n.Close())

		_, err := sender.Send(ctx, prices, api.Text("refused"))
		w.wantError(err, api.ErrUnattended)
		sender.send(prices, api.Message{Mode: api.Transient, Body: []byte("missed")})
		w.open(w.AddHost("keeper", testnet.Link{}), asKeeper)
		sender.sendAll(prices, "kept")
		time.Sleep(5 * time.Second) // the sender forgets what the keeper has
		sender.sendAll(prices, "also kept")

		c := n.reopen().subscribe(prices, audit)
		sender.sendAll(prices, "live")
		w.expect(c, "default", "persistent", "transient", "kept", "also kept", "live")
		w.must(sender.Close())
		w.expectNothing(c)
	})
}

func TestLogsGiveTheirSpaceBackAfterRetention(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.open(w.AddHost("sender", testnet.Link{}), peer.Config{Dir: "/store", Retention: time.Minute})
		_, c := w.stored("subscriber").session(peer.DupsOK, prices, audit)
		tally := w.follow(c, 0)
		sender.stream(prices, 0, 100, 500_000)
		w.complete(time.Minute, 100, tally)
		full := sender.host.Disk().Used()
		w.await(2*time.Minute, "space", func() bool { return sender.host.Disk().Used() < full/2 })
	})
}

func TestCuttingLooseADurableSubscriberLosesNothingAndIsNoError(t *testing.T) {
	simulate(t, func(w *world) {
		sender, subscriber := w.stored("sender"), w.stored("subscriber")
		_, c := subscriber.session(peer.DupsOK, prices, audit)
		tally := w.follow(c, 0)
		subscriber.host.Unplug()
		sender.stream(prices, 0, 20, 1<<20)
		w.must(sender.Flush(w.Context()))
		subscriber.host.Plug()
		w.complete(time.Minute, 20, tally)
	})
}
