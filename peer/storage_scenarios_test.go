package peer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/localstore"
	"example.com/hubless/multicast"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

func TestT9TenThousandTopicsAndSubscriptionsOnRealSockets(t *testing.T) {
	const count = 10_000
	peers, another := onLoopback(t, 2, multicast.Options{ReceiveBuffer: 208 << 10})
	ctx := t.Context()
	long := peer.Selector("n = 1 OR tag IN ('" + strings.Repeat("x', '", 820) + "')")
	topic := func(i int) api.Destination { return api.Topic(fmt.Sprintf("desk%d.book.%d", i%500, i)) }
	var consumers []*peer.Consumer
	for i := range count {
		var options []peer.SubscribeOption
		if i%50 == 0 {
			options = append(options, long)
		}
		c, err := peers[1].Subscribe(ctx, topic(i), options...)
		if err != nil {
			t.Fatal(err)
		}
		consumers = append(consumers, c)
	}
	for _, sender := range []*peer.Peer{peers[0], another()} {
		for i := range count {
			if _, err := sender.Send(ctx, topic(i), numbered(1)); err != nil {
				t.Fatal(err)
			}
		}
		for i, c := range consumers {
			if m, err := c.ReceiveWithin(time.Minute); err != nil || m.Destination != topic(i) {
				t.Fatalf("subscription %d: %v, %v", i, m.Destination, err)
			}
		}
	}
}

func TestT10SenderRestartsWithAnIntactWipedOrRestoredDirectory(t *testing.T) {
	simulate(t, func(w *world) {
		home := w.stored("home")
		w.must(home.Declare(w.Context(), peer.Declaration{Destination: orders, Home: "home"}))
		consumers := map[api.Destination]*peer.Consumer{orders: home.subscribe(orders), prices: home.subscribe(prices, audit)}
		sender := w.stored("sender")
		backup := sender.host.Disk().Clone()
		for run, disk := range []*localstore.Disk{nil, nil, backup, localstore.NewDisk(1), nil} {
			for to, c := range consumers {
				texts := []string{fmt.Sprint(run, "a"), fmt.Sprint(run, "b")}
				sender.sendAll(to, texts...)
				w.expect(c, texts...)
			}
			if sender.host.Kill(); disk != nil {
				sender.host.SetDisk(disk)
			}
			sender = sender.reopen()
		}
		for _, c := range consumers {
			w.expectNothing(c)
		}
	})
}

func TestS1EveryPeerLosesPowerAtOnce(t *testing.T) {
	simulate(t, func(w *world) {
		sender, subscriber := w.stored("sender"), w.stored("subscriber")
		subscriber.subscribe(prices, audit)
		var confirmed [2]atomic.Int64
		for i, to := range []api.Destination{orders, prices} {
			go func() {
				for {
					if _, err := sender.Send(w.Context(), to, numbered(int(confirmed[i].Load()))); err != nil {
						return
					}
					confirmed[i].Add(1)
				}
			}()
		}
		time.Sleep(333 * time.Millisecond)
		sender.host.PowerCut()
		subscriber.host.PowerCut()

		sender.reopen()
		subscriber = subscriber.reopen()
		for i, c := range []*peer.Consumer{subscriber.subscribe(orders), subscriber.subscribe(prices, audit)} {
			if confirmed[i].Load() < 50 {
				w.Fatalf("only %d sends returned", confirmed[i].Load())
			}
			for n := range confirmed[i].Load() {
				w.expect(c, fmt.Sprint(n))
			}
		}
	})
}

func TestS2TheDiskFills(t *testing.T) {
	simulate(t, func(w *world) {
		host := w.AddHost("n", testnet.Link{})
		host.Disk().SetCapacity(64 << 20)
		n, body := w.open(host, withDir), api.Bytes(make([]byte, 100_000))
		w.must(n.Declare(w.Context(), peer.Declaration{Destination: orders, Quota: 1 << 30}))
		var err error
		sent := -1
		for ; err == nil; sent++ {
			_, err = n.Send(w.Context(), orders, body)
		}
		w.wantError(err, api.ErrDiskFull)

		c := w.node("consumer", testnet.Link{}).subscribe(orders)
		for range sent {
			w.receive(c)
		}
		w.expectNothing(c)
		w.await(30*time.Second, "room", func() bool {
			_, err := n.Send(w.Context(), orders, body)
			return err == nil
		})
		if w.receive(c); sent < 50 || n.Err() != nil {
			w.Errorf("%d were sent, and the peer says %v", sent, n.Err())
		}
	})
}

func TestFailedDiskStopsThePeerWithAnError(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.stored("n")
		c := n.subscribe(api.Queue("idle"))
		n.sendAll(orders, "safe")
		n.host.Disk().Break()
		_, err := n.Send(w.Context(), orders, api.Text("not safe"))
		w.wantError(err, api.ErrStoreFailed)
		_, err = c.Receive(w.Context())
		w.wantError(err, api.ErrStoreFailed)
		w.wantError(n.Close(), api.ErrStoreFailed)
		if len(n.reported(api.ErrStoreFailed)) != 1 {
			w.Errorf("reported %v", n.trouble)
		}
		n.host.Disk().Mend()
		w.expect(n.reopen().subscribe(orders), "safe")
	})
}

func TestS3AStoredByteFlips(t *testing.T) {
	for _, ending := range []string{"closed", "killed"} {
		t.Run(ending, func(t *testing.T) {
			simulate(t, func(w *world) {
				n := w.stored("n")
				n.sendAll(orders, "first", "the one that is damaged", "last")
				if ending == "closed" {
					w.must(n.Close())
				} else {
					n.host.Kill()
				}
				if !n.host.Disk().Flip([]byte("the one that is damaged")) {
					w.Fatal("it is not on the disk")
				}
				p, err := n.host.Open(w.Context(), withDir)
				if err == nil {
					defer func() { _ = p.Close() }()
					var c *peer.Consumer
					c, err = p.Subscribe(w.Context(), orders)
					for err == nil {
						var m api.Message
						if m, err = c.ReceiveWithin(time.Minute); err == nil && m.Text() != "first" {
							w.Fatalf("received %q", m.Body)
						}
					}
				}
				w.wantError(err, api.ErrDamaged)
			})
		})
	}
}

func TestS4SenderIsInstalledWhileTheSubscriberIsOff(t *testing.T) {
	simulate(t, func(w *world) {
		witness, subscriber := w.stored("witness"), w.stored("subscriber")
		subscriber.subscribe(prices, audit)
		subscriber.host.PowerCut()
		witness.host.PowerCut()
		witness.reopen()

		sender := w.open(w.AddHost("sender", testnet.Link{}), peer.Config{Dir: "/store", Retention: time.Second})
		sender.sendAll(prices, "1", "2")
		time.Sleep(time.Minute)
		w.expect(subscriber.reopen().subscribe(prices, audit), "1", "2")
	})
}

func TestS5AnAbandonedSubscriptionsQuotaBitesAlone(t *testing.T) {
	for _, abandoned := range []string{"by its peer", "by its consumer"} {
		t.Run(abandoned, func(t *testing.T) {
			simulate(t, func(w *world) {
				news, body := api.Topic("prices.news"), api.Bytes(make([]byte, 1000))
				sender := w.open(w.AddHost("sender", testnet.Link{}), peer.Config{Dir: "/store", Retention: time.Second})
				w.must(sender.Declare(w.Context(), peer.Declaration{Destination: prices, Quota: 100_000}))
				owner := w.stored("owner")
				w.must(owner.subscribe(prices, audit).Close())
				holder, reader := owner, owner
				if abandoned == "by its peer" {
					w.must(owner.Close())
					holder, reader = sender, w.stored("reader")
				}
				c := reader.subscribe(news, peer.Durable("news"))

				var err error
				sent := -1
				for ; err == nil; sent++ {
					sender.send(news, api.Bytes(make([]byte, 20_000)))
					w.receive(c)
					time.Sleep(20 * time.Millisecond)
					_, err = sender.Send(w.Context(), prices, body)
				}
				if w.wantError(err, api.ErrQuota); !strings.Contains(err.Error(), `"audit"`) {
					w.Errorf("the error does not name it: %v", err)
				}
				if worst := holder.Backlog()[0]; worst.Subscription != "audit" || worst.Subscriber != "owner" || worst.Messages != int64(sent) {
					w.Errorf("the status is %+v", holder.Backlog())
				}
				sender.sendAll(news, "carries on")
				w.expect(c, "carries on")

				time.Sleep(5 * time.Second) // the log keeps only what is owed
				if abandoned == "by its peer" {
					owner = owner.reopen()
				}
				c = owner.subscribe(prices, audit)
				for range sent {
					w.receive(c)
				}
				w.expectNothing(c)
				sender.send(prices, body)
			})
		})
	}
}

func TestS6ClocksDifferAndStep(t *testing.T) {
	simulate(t, func(w *world) {
		ahead, behind := w.AddHost("ahead", testnet.Link{}), w.AddHost("behind", testnet.Link{})
		ahead.SetClock(30 * 24 * time.Hour)
		sender, home := w.open(ahead, withDir), w.open(behind, withDir)
		homed := api.Queue("homed")
		w.must(home.Declare(w.Context(), peer.Declaration{Destination: homed, Home: "behind"}))
		w.must(home.subscribe(prices, audit).Close())
		open := map[api.Destination]func() *peer.Consumer{
			orders: func() *peer.Consumer { return home.subscribe(orders) },
			homed:  func() *peer.Consumer { return sender.subscribe(homed) },
			prices: func() *peer.Consumer { return home.subscribe(prices, audit) },
		}
		step := time.Duration(0)
		for to, open := range open {
			began := time.Now()
			for _, text := range []string{"in time", "too late"} {
				m := api.Text(text)
				m.TimeToLive = 5 * time.Second
				sender.send(to, m)
			}
			step += time.Hour
			ahead.SetClock(step)
			behind.SetClock(-step)
			time.Sleep(4 * time.Second)
			c := open()
			if m := w.receive(c); (m.Expiration.Sub(began) - 5*time.Second).Abs() > 50*time.Millisecond {
				w.Errorf("%v: it expires after %v", to, m.Expiration.Sub(began))
			}
			time.Sleep(1100 * time.Millisecond)
			w.expectNothing(c)
		}
		if len(sender.Peers()) != 1 || len(sender.trouble)+len(home.trouble) > 0 {
			w.Errorf("peers %v, trouble %v %v", sender.Peers(), sender.trouble, home.trouble)
		}
	})
}

// The fault falls at every half millisecond of a hand-over, each step of which
// takes at least that long.
func TestS7FaultAtEachStepOfAHandOver(t *testing.T) {
	for _, fault := range []string{"cut", "source", "keeper", "both"} {
		t.Run(fault, func(t *testing.T) {
			simulate(t, func(w *world) {
				link := testnet.Link{Delay: 500 * time.Microsecond}
				keeper, source := w.open(w.AddHost("keeper", link), asKeeper), w.open(w.AddHost("source", link), withDir)
				owner := w.stored("owner")
				owner.subscribe(prices, audit)
				w.must(owner.Close())
				var texts []string
				for at, finished := time.Duration(0), false; !finished; at += 500 * time.Microsecond {
					texts = append(texts, fmt.Sprint(at))
					source.sendAll(prices, fmt.Sprint(at))
					source.sendAll(orders, fmt.Sprint(at))
					closed := make(chan struct{})
					go func(closing *node) {
						_ = closing.Close() // it may be killed meanwhile
						close(closed)
					}(source)
					select {
					case <-closed:
						finished = true
					case <-time.After(at):
					}
					if fault == "cut" {
						keeper.host.Unplug()
					}
					if fault == "source" || fault == "both" {
						source.host.PowerCut()
					}
					if fault == "keeper" || fault == "both" {
						keeper.host.PowerCut()
						keeper = keeper.reopen()
					}
					<-closed
					keeper.host.Plug()
					source = source.reopen()

					// Consumed before any repeat arrives, so that only the mark can tell.
					s, c := keeper.session(peer.ClientAck, orders)
					m := w.receive(c)
					if m.Text() != fmt.Sprint(at) {
						w.Fatalf("at %v, received %q", at, m.Body)
					}
					w.must(s.Acknowledge(w.Context(), m))
					w.expectNothing(c)
					w.must(s.Close())
				}
				w.must(source.Close())
				c := owner.reopen().subscribe(prices, audit)
				w.expect(c, texts...)
				source.reopen()
				w.expectNothing(c)
				if len(texts) < 10 {
					w.Errorf("the hand-over had only %d steps", len(texts))
				}
			})
		})
	}
}

func TestS8AMessageAlwaysFailsItsConsumer(t *testing.T) {
	simulate(t, func(w *world) {
		holder, consumer := w.stored("holder"), w.node("consumer", testnet.Link{})
		w.must(holder.Declare(w.Context(), peer.Declaration{Destination: orders, MaxAttempts: 5, BackOff: 10 * time.Second}))
		holder.sendAll(orders, "poison")
		var times []time.Time
		serve := func(until int) {
			ctx, stop := context.WithTimeout(w.Context(), 5*time.Minute)
			defer stop()
			c := consumer.subscribe(orders)
			_ = c.Serve(ctx, 1, func(_ context.Context, m api.Message) error {
				if times = append(times, time.Now()); m.DeliveryCount != len(times) {
					w.Errorf("delivery %d has the count %d", len(times), m.DeliveryCount)
				}
				if len(times) == until {
					time.AfterFunc(time.Second, stop)
				}
				return errors.New("it does not parse")
			})
			w.must(c.Close())
		}
		serve(3)
		holder.host.PowerCut()
		holder.reopen()
		serve(5)
		for i, want := range []time.Duration{0, 10 * time.Second, 20 * time.Second, 40 * time.Second} {
			if waited := times[i+1].Sub(times[i]); waited < want || waited > want+time.Second {
				w.Errorf("retry %d came after %v", i+1, waited)
			}
		}
		m := w.receive(consumer.subscribe(deadLetters))
		origin, _ := m.Properties.String(peer.OriginProperty)
		reason, _ := m.Properties.String(peer.ReasonProperty)
		if m.Text() != "poison" || origin != "queue:orders" || !strings.Contains(reason, "5 attempts") || !strings.Contains(reason, "does not parse") {
			w.Errorf("the dead letter is %q from %q, because %q", m.Body, origin, reason)
		}
	})
}

func TestS8CrashesUseAttemptsButPrefetchingDoesNot(t *testing.T) {
	simulate(t, func(w *world) {
		holder, worker := w.stored("holder"), w.node("worker", testnet.Link{})
		w.must(holder.Declare(w.Context(), peer.Declaration{Destination: orders, MaxAttempts: 2, BackOff: time.Millisecond}))
		holder.sendAll(orders, "poison", "innocent")
		for range 3 { // the first crash cannot be told from prefetching
			w.expect(worker.subscribe(orders), "poison")
			time.Sleep(100 * time.Millisecond)
			worker.host.Kill()
			worker = worker.reopen()
		}
		w.expect(worker.subscribe(orders), "innocent")
		w.expect(worker.subscribe(deadLetters), "poison")
	})
}

func TestS10TheTillIsOffWhenTheWarehouseStarts(t *testing.T) {
	for _, custodian := range []string{"keeper", "home"} {
		t.Run(custodian, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.open(w.AddHost("office", testnet.Link{}), peer.Config{Dir: "/store", Keeper: custodian == "keeper"})
				warehouse := w.stored("warehouse")
				warehouse.subscribe(prices, audit)
				w.must(warehouse.Close())

				till := w.stored("till")
				for _, to := range []api.Destination{orders, prices} {
					if custodian == "home" {
						w.must(till.Declare(w.Context(), peer.Declaration{Destination: to, Home: "office"}))
					}
					till.sendAll(to, "order")
				}
				if custodian == "keeper" {
					w.must(till.Close())
				}
				time.Sleep(100 * time.Millisecond)
				till.host.PowerCut()
				time.Sleep(peer.DefaultRetention + time.Minute)

				warehouse = warehouse.reopen()
				consumers := []*peer.Consumer{warehouse.subscribe(orders), warehouse.subscribe(prices, audit)}
				for _, c := range consumers {
					w.expect(c, "order")
				}
				till.reopen()
				for _, c := range consumers {
					w.expectNothing(c)
				}
			})
		})
	}
}

func TestS11ACloneIsRefused(t *testing.T) {
	simulate(t, func(w *world) {
		original, clone := w.stored("original"), w.AddHost("clone", testnet.Link{})
		original.sendAll(orders, "once")
		c := w.node("consumer", testnet.Link{}).subscribe(api.Queue("orders"))
		clone.SetDisk(original.host.Disk().Clone())
		_, err := clone.Open(w.Context(), withDir)
		if w.wantError(err, api.ErrDuplicatePeer); !strings.Contains(err.Error(), `"original"`) {
			w.Errorf("the error does not name the other: %v", err)
		}
		w.expect(c, "once")
		w.expectNothing(c)
		_, err = original.host.Open(w.Context(), withDir)
		w.wantError(err, api.ErrLocked)

		// One that starts out of reach stops when the two meet.
		clone.Unplug()
		twin := w.open(clone, withDir)
		clone.Plug()
		w.await(10*time.Second, "the twin stopping", func() bool { return errors.Is(twin.Err(), api.ErrDuplicatePeer) })
		w.must(original.Err())
	})
}
