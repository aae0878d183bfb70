package peer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

var (
	orders      = api.Queue("orders")
	deadLetters = api.Queue("dead-letters")
	withDir     = peer.Config{Dir: "/store"}
	asKeeper    = peer.Config{Dir: "/store", Keeper: true}
)

// stored opens a peer with a directory on a new host.
func (w *world) stored(name string) *node {
	w.Helper()
	return w.open(w.AddHost(name, testnet.Link{}), withDir)
}

// reopen starts the node's peer again, once it has been closed or killed.
func (n *node) reopen() *node {
	n.w.Helper()
	return n.w.open(n.host, n.config)
}

func (n *node) sendAll(to api.Destination, texts ...string) {
	n.w.Helper()
	for _, text := range texts {
		n.send(to, api.Text(text))
	}
}

func (n *node) session(mode peer.AckMode, from api.Destination, options ...peer.SubscribeOption) (*peer.Session, *peer.Consumer) {
	n.w.Helper()
	s := n.Session(mode)
	c, err := s.Subscribe(n.w.Context(), from, options...)
	n.w.must(err)
	return s, c
}

func (n *node) browse(from api.Destination, condition string) (texts []string) {
	n.w.Helper()
	for m, err := range n.Browse(n.w.Context(), from, condition) {
		n.w.must(err)
		texts = append(texts, m.Text())
	}
	return texts
}

func (n *node) waiting() (messages int64) {
	for _, backlog := range n.Backlog() {
		messages += backlog.Messages
	}
	return messages
}

func (w *world) wantError(err, target error) {
	w.Helper()
	if !errors.Is(err, target) {
		w.Fatalf("got %v, want %v", err, target)
	}
}

func (w *world) expectAgain(c *peer.Consumer, text string, count int) api.Message {
	w.Helper()
	m := w.receive(c)
	if m.Text() != text || m.Redelivered != (count > 1) || m.DeliveryCount != count {
		w.Fatalf("received %q, redelivered %v, count %d; want %q, count %d", m.Body, m.Redelivered, m.DeliveryCount, text, count)
	}
	return m
}

func numbered(n int) api.Message {
	m := api.Text(fmt.Sprint(n))
	_ = m.Properties.Set("n", n) // the name and the type are valid
	return m
}

func TestQueueOutlastsItsSenderAndKeepsPriorityAndOrder(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.stored("sender")
		urgent := api.Text("urgent")
		w.must(urgent.SetPriority(9))
		sender.sendAll(orders, "1", "2")
		id := sender.send(orders, urgent)
		w.must(sender.Close())
		if left := sender.Backlog(); len(left) != 1 || left[0].Destination != orders || left[0].Messages != 3 {
			w.Fatalf("stayed behind: %+v", left)
		}

		sender = sender.reopen()
		sender.sendAll(orders, "3")
		c := w.node("consumer", testnet.Link{}).subscribe(orders)
		m, err := c.ReceiveWithin(0)
		if err != nil || m.ID != id || m.Sender != "sender" || m.Mode != api.Persistent || m.Destination != orders || m.Redelivered {
			w.Fatalf("received %+v, %v", m, err)
		}
		w.expect(c, "1", "2", "3")
		w.expectNothing(c)
		if sender.waiting() != 0 {
			w.Errorf("still waiting: %+v", sender.Backlog())
		}
	})
}

func TestCompetingConsumersShareByAbility(t *testing.T) {
	simulate(t, func(w *world) {
		const each = 1500
		senders := []*node{w.stored("a"), w.stored("b")}
		var mu sync.Mutex
		seen, counts := map[api.ID]bool{}, map[time.Duration]int{}
		for _, pause := range []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Second, time.Hour} {
			c := w.node(fmt.Sprint("worker", pause), testnet.Link{}).subscribe(orders)
			go func() {
				_ = c.Listen(w.Context(), func(m api.Message) {
					mu.Lock()
					if seen[m.ID] || m.Redelivered {
						w.Errorf("%q came twice", m.Body)
					}
					seen[m.ID] = true
					counts[pause]++
					mu.Unlock()
					select {
					case <-time.After(pause):
					case <-w.Context().Done():
					}
				})
			}()
		}
		for i := range 2 * each {
			_, err := senders[i%2].SendAsync(w.Context(), orders, numbered(i))
			w.must(err)
		}
		w.await(5*time.Second, "all messages", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(seen) == 2*each
		})
		if counts[time.Millisecond] < each || counts[2*time.Millisecond] < each/3 || counts[time.Second] > 5 {
			w.Errorf("shares: %v", counts)
		}
	})
}

func TestSelectorsLeaveOtherMessagesQueued(t *testing.T) {
	simulate(t, func(w *world) {
		sender, consumer := w.stored("sender"), w.node("consumer", testnet.Link{})
		_, err := consumer.Subscribe(w.Context(), orders, peer.Selector("n >"))
		w.wantError(err, api.ErrInvalidSelector)
		topic := consumer.subscribe(prices, peer.Selector("n IN ('x') OR n = 2 OR n = 4"))
		for i := range 10_000 {
			_, err := sender.SendAsync(w.Context(), orders, numbered(i))
			w.must(err)
		}
		w.expect(consumer.subscribe(orders, peer.Selector("n = 9998 OR n = 7")), "7", "9998")
		if got := consumer.browse(orders, "n > 9996 OR n BETWEEN 6 AND 7"); !slices.Contains(got, "9999") || slices.Contains(got, "7") {
			w.Errorf("browsed %v", got)
		}
		w.expect(consumer.subscribe(orders), "0", "1", "2", "3", "4", "5", "6", "8")

		for i := range 6 {
			sender.send(prices, numbered(i))
		}
		w.expect(topic, "2", "4")
		w.expectNothing(topic)
	})
}

func TestBrowseAndPurge(t *testing.T) {
	simulate(t, func(w *world) {
		a, b, admin := w.stored("a"), w.stored("b"), w.node("admin", testnet.Link{})
		for i, sender := range []*node{a, b, a, b} {
			sender.sendAll(orders, fmt.Sprint(i))
			time.Sleep(10 * time.Millisecond)
		}
		for range 2 {
			if got := admin.browse(orders, ""); !slices.Equal(got, []string{"0", "1", "2", "3"}) {
				w.Errorf("browsed %v", got)
			}
		}
		if count, err := admin.Purge(w.Context(), orders); count != 4 || err != nil {
			w.Errorf("purged %d, %v", count, err)
		}
		a.host.PowerCut()
		a.reopen()
		w.expectNothing(admin.subscribe(orders))
		_, err := admin.Purge(w.Context(), prices)
		w.wantError(err, api.ErrInvalidDestination)
	})
}

func TestAcknowledgmentModes(t *testing.T) {
	for name, from := range map[string]api.Destination{"queue": orders, "plain topic": prices} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				sender, consumer, ctx := w.stored("sender"), w.node("consumer", testnet.Link{}), w.Context()
				s, c := consumer.session(peer.ClientAck, from)
				sender.sendAll(from, "1", "2", "3", "4", "5")
				first := w.expectAgain(c, "1", 1)
				w.expect(c, "2")
				w.must(s.Acknowledge(ctx, first)) // and the second with it
				w.expect(c, "3", "4")
				w.must(s.Recover(ctx))
				w.expectAgain(c, "3", 2)
				w.expectAgain(c, "4", 2)
				w.must(errors.Join(s.Acknowledge(ctx, w.expectAgain(c, "5", 1)), s.Close()))
				w.wantError(s.Recover(ctx), api.ErrClosed)

				s, c = consumer.session(peer.IndividualAck, from)
				sender.sendAll(from, "6", "7", "8")
				w.expect(c, "6")
				second := w.receive(c)
				w.must(s.Acknowledge(ctx, second))
				w.wantError(s.Acknowledge(ctx, second), api.ErrNotFound)
				w.must(s.Recover(ctx))
				w.expectAgain(c, "6", 2)
				w.expectAgain(c, "8", 1)
			})
		})
	}
}

func TestSessionAcknowledgesAfterItsConsumerHasClosed(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.stored("n")
		n.sendAll(orders, "kept", "dropped", "prefetched")
		s, c := n.session(peer.IndividualAck, orders)
		kept := w.receive(c)
		w.expect(c, "dropped")
		w.must(errors.Join(c.Close(), s.Acknowledge(w.Context(), kept), s.Close()))
		c = n.subscribe(orders)
		w.expectAgain(c, "dropped", 2)
		w.expectAgain(c, "prefetched", 1)
	})
}

func TestAfterACrashAutoAckRepeatsAtMostTheLast(t *testing.T) {
	for _, holder := range []string{"its own peer", "another"} {
		t.Run(holder, func(t *testing.T) {
			simulate(t, func(w *world) {
				sender := w.stored("sender")
				consumer := sender
				if holder == "another" {
					consumer = w.node("consumer", testnet.Link{})
				}
				sender.sendAll(orders, "1", "2", "3", "4", "5")
				sender.host.Disk().SetSyncDelay(time.Second) // so that no acknowledgment is synced
				w.expect(consumer.subscribe(orders), "1", "2", "3")
				consumer.host.Kill()
				sender.host.Kill()
				c := sender.reopen().subscribe(orders)
				w.expectAgain(c, "3", 2)
				w.expect(c, "4", "5")
			})
		})
	}
}

func TestAcknowledgmentAcrossAPartitionIsInDoubt(t *testing.T) {
	simulate(t, func(w *world) {
		sender, cutOff := w.stored("sender"), w.node("cut off", testnet.Link{})
		s, c := cutOff.session(peer.ClientAck, orders)
		sender.sendAll(orders, "1", "2")
		m := w.receive(c)
		time.Sleep(100 * time.Millisecond)
		cutOff.host.Unplug()

		began, other := time.Now(), sender.subscribe(orders)
		w.expectAgain(other, "1", 2)
		if took := time.Since(began); took > 5*time.Second {
			w.Errorf("the other consumer waited %v", took)
		}
		w.expect(other, "2")
		w.expectNothing(c)
		w.wantError(s.Acknowledge(w.Context(), m), api.ErrInDoubt)
	})
}

func TestExpiredMessagesGoToTheExpiryQueue(t *testing.T) {
	simulate(t, func(w *world) {
		n, expired, m := w.stored("n"), api.Queue("expired"), api.Text("stale")
		w.must(n.Declare(w.Context(), peer.Declaration{Destination: orders, Expired: expired}))
		m.TimeToLive = time.Minute
		n.send(orders, m)
		n.send(api.Queue("undeclared"), m)
		n.sendAll(orders, "lasting")
		w.must(n.Close())
		time.Sleep(2 * time.Minute)

		n = n.reopen()
		got := w.receive(n.subscribe(expired))
		if origin, _ := got.Properties.String(peer.OriginProperty); got.Text() != "stale" || origin != "queue:orders" || !got.Expiration.IsZero() {
			w.Errorf("received %+v", got)
		}
		w.expect(n.subscribe(orders), "lasting")
		if time.Sleep(time.Second); n.waiting() != 2 { // each consumer's last
			w.Errorf("waiting: %+v", n.Backlog())
		}
	})
}

func TestFullQuotaRefusesAndDropsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		n, sent := w.stored("n"), 0
		w.must(n.Declare(w.Context(), peer.Declaration{Destination: orders, Quota: 100_000}))
		var err error
		for ; err == nil; sent++ {
			_, err = n.Send(w.Context(), orders, api.Bytes(make([]byte, 1000)))
		}
		w.wantError(err, api.ErrQuota)
		n.sendAll(api.Queue("other"), "fits")
		if got := len(n.browse(orders, "")); got != sent-1 || got < 80 {
			w.Errorf("%d of %d are there", got, sent-1)
		}
		c := n.subscribe(orders)
		for range 5 {
			w.receive(c)
		}
		n.send(orders, api.Bytes(make([]byte, 1000)))
	})
}

func TestPeerWithoutADirectoryNeedsATaker(t *testing.T) {
	simulate(t, func(w *world) {
		sender, ctx := w.node("sender", testnet.Link{}), w.Context()
		_, err := sender.Send(ctx, orders, api.Text("unattended"))
		w.wantError(err, api.ErrUnattended)

		c := w.node("consumer", testnet.Link{}).subscribe(orders)
		_, err = sender.Send(ctx, orders, api.Message{Mode: api.Persistent})
		w.wantError(err, api.ErrUnattended)
		sender.sendAll(orders, "taken")
		w.expect(c, "taken")
		w.must(sender.Flush(ctx))
		sender.sendAll(orders, "left")
		w.must(c.Close())
		w.wantError(sender.Flush(ctx), api.ErrUnconfirmed)

		keeper := w.open(w.AddHost("keeper", testnet.Link{}), asKeeper)
		sender.send(orders, api.Message{Mode: api.Persistent, Body: []byte("persistent")})
		sender.host.PowerCut()
		keeper.host.PowerCut()
		w.expect(keeper.reopen().subscribe(orders), "left", "persistent")
	})
}

func TestConsumerIsToldWhenAHolderWithoutADirectoryDies(t *testing.T) {
	simulate(t, func(w *world) {
		sender, c := w.node("doomed", testnet.Link{}), w.node("consumer", testnet.Link{}).subscribe(orders)
		sender.sendAll(orders, "arrives")
		w.expect(c, "arrives")
		sender.host.Kill()
		w.expectGap(c, "doomed", 20*time.Second)
	})
}

func TestLargeBacklogFlowsThroughAPeerWithoutADirectory(t *testing.T) {
	simulate(t, func(w *world) {
		const count = 3000
		_, c := w.node("consumer", testnet.Link{}).session(peer.DupsOK, orders)
		tally, sender := w.follow(c, time.Millisecond), w.node("sender", testnet.Link{})
		sender.stream(orders, 0, count, 10_000)
		if held := sender.Backlog()[0].Bytes; held > 17<<20 {
			w.Errorf("it holds %d bytes", held)
		}
		w.must(sender.Close())
		w.complete(time.Second, count, tally)
	})
}

func TestClosingSenderLetsALiveConsumerFinish(t *testing.T) {
	simulate(t, func(w *world) {
		tally := w.follow(w.node("consumer", testnet.Link{}).subscribe(orders), 10*time.Millisecond)
		sender := w.stored("sender")
		sender.stream(orders, 0, 300, 8)
		w.must(sender.Close())
		w.complete(time.Second, 300, tally)
	})
}

func TestSenderKeepsUsingItsKeeperUntilThatHasDrained(t *testing.T) {
	simulate(t, func(w *world) {
		keeper, sender := w.open(w.AddHost("keeper", testnet.Link{}), asKeeper), w.stored("sender")
		sender.sendAll(orders, "1", "2")
		w.must(sender.Close())
		sender = sender.reopen()
		sender.sendAll(orders, "3")
		w.await(time.Second, "forwarding", func() bool { return keeper.waiting() == 3 && sender.waiting() == 0 })
		c := sender.subscribe(orders)
		w.expect(c, "1", "2", "3")
		w.expectNothing(c)

		keeper.host.Unplug()
		sender.sendAll(orders, "4")
		w.expect(c, "4")
	})
}

func TestDeclarations(t *testing.T) {
	simulate(t, func(w *world) {
		a, b, ctx := w.stored("a"), w.stored("b"), w.Context()
		atA, atB := peer.Declaration{Destination: orders, Home: "a"}, peer.Declaration{Destination: orders, Home: "b"}
		w.wantError(a.Declare(ctx, peer.Declaration{Destination: orders, Home: "nobody"}), api.ErrNotFound)
		w.wantError(a.Declare(ctx, peer.Declaration{Destination: orders, DeadLetters: prices}), api.ErrInvalidConfig)
		w.must(errors.Join(a.Declare(ctx, atA), b.Declare(ctx, atA)))
		w.wantError(b.Declare(ctx, atB), api.ErrConflict)

		w.Partition([]*testnet.Host{a.host})
		w.must(errors.Join(b.Redeclare(ctx, atB), a.Redeclare(ctx, peer.Declaration{Destination: orders, Home: "a", MaxAttempts: 3})))
		a.sendAll(orders, "a")
		b.sendAll(orders, "b")
		w.Heal()
		w.await(15*time.Second, "one home", func() bool { return a.waiting()*b.waiting() == 0 && a.waiting()+b.waiting() == 2 })
		if len(a.reported(api.ErrConflict))+len(b.reported(api.ErrConflict)) == 0 {
			w.Error("the conflict was not reported")
		}

		w.must(a.Close())
		b.host.PowerCut()
		late := b.reopen()
		fresh := w.node("fresh", testnet.Link{})
		if got, ok := fresh.Lookup(orders); !ok || !slices.Equal(late.Declarations(), []peer.Declaration{got}) {
			w.Errorf("found %+v", got)
		}
		a.reopen()
		if got := fresh.browse(orders, ""); len(got) != 2 {
			w.Errorf("browsed %v", got)
		}
	})
}

func TestServePoolAcknowledgesAndRetries(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.stored("n")
		for i := range 40 {
			n.send(orders, numbered(i))
		}
		ctx, stop := context.WithTimeout(w.Context(), 7*time.Second)
		defer stop()
		var mu sync.Mutex
		var done []string
		err := n.subscribe(orders).Serve(ctx, 8, func(_ context.Context, m api.Message) error {
			if time.Sleep(time.Second); strings.HasSuffix(m.Text(), "7") && !m.Redelivered {
				return errors.New("not yet")
			}
			mu.Lock()
			defer mu.Unlock()
			done = append(done, m.Text())
			return nil
		})
		w.wantError(err, context.DeadlineExceeded)
		if slices.Sort(done); len(done) != 40 || len(slices.Compact(done)) != 40 || n.waiting() != 0 {
			w.Errorf("handled %v, and %d wait", done, n.waiting())
		}
	})
}
