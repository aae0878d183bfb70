package peer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

func TestFlushOfOneHolderAcknowledgesNothingOfAnother(t *testing.T) {
	simulate(t, func(w *world) {
		stored, hasty := w.stored("stored"), w.node("hasty", testnet.Link{})
		c := w.node("consumer", testnet.Link{}).subscribe(orders)
		stored.sendAll(orders, "in hand")
		w.expect(c, "in hand")
		hasty.sendAll(orders, "next")
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		w.wantError(hasty.Flush(ctx), api.ErrUnconfirmed)
		if stored.waiting() != 1 {
			w.Error("a message was acknowledged while the application had it in hand")
		}
	})
}

func TestMessageReceivedWhileItsConsumerClosesIsSettled(t *testing.T) {
	simulate(t, func(w *world) {
		sender, far := w.stored("sender"), w.node("far", testnet.Link{Delay: 50 * time.Millisecond})
		sender.sendAll(orders, "1")
		s, first := sender.session(peer.ClientAck, orders)
		w.expect(first, "1")
		w.must(s.Close())

		c := far.subscribe(orders)
		time.Sleep(time.Second)
		time.AfterFunc(10*time.Millisecond, func() { _ = c.Close() }) // while the holder counts the attempt
		w.expectAgain(c, "1", 2)
		w.await(5*time.Second, "the acknowledgment", func() bool { return sender.waiting() == 0 })
	})
}

func TestLargeMessagesAreRedeliveredOverASlowLink(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.stored("sender")
		sender.stream(orders, 0, 3, 3<<20)
		s, first := sender.session(peer.ClientAck, orders)
		for range 3 {
			w.receive(first)
		}
		w.must(s.Close())

		c := w.node("far", testnet.Link{Bandwidth: 10e6}).subscribe(orders)
		for i := range 3 {
			m, err := c.ReceiveWithin(20 * time.Second)
			if w.must(err); int(m.Body[0]) != i || m.DeliveryCount != 2 {
				w.Fatalf("received %d with count %d, want %d with count 2", m.Body[0], m.DeliveryCount, i)
			}
		}
	})
}

func TestConsumersOfLargeMessagesShareASlowLink(t *testing.T) {
	simulate(t, func(w *world) {
		sender, far := w.stored("sender"), w.node("far", testnet.Link{Bandwidth: 10e6})
		var tallies []*tally
		for i := range 3 {
			sender.stream(api.Queue(fmt.Sprint(i)), 0, 2, 3<<20)
		}
		for i := range 3 {
			tallies = append(tallies, w.follow(far.subscribe(api.Queue(fmt.Sprint(i))), 0))
		}
		time.Sleep(20 * time.Second) // the link needs 15
		w.complete(0, 2, tallies...)
	})
}

func TestReceiveHeedsItsContextWhileAHolderIsSilent(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.stored("sender")
		c := w.node("consumer", testnet.Link{}).subscribe(orders)
		sender.sendAll(orders, "1")
		w.expect(c, "1")
		sender.host.Unplug()
		ctx, cancel := context.WithTimeout(w.Context(), 100*time.Millisecond)
		defer cancel()
		began := time.Now()
		_, err := c.Receive(ctx)
		if w.wantError(err, context.DeadlineExceeded); time.Since(began) > 100*time.Millisecond {
			w.Errorf("returned after %v", time.Since(began))
		}
	})
}

func TestSmallStoreTakesWhatFits(t *testing.T) {
	simulate(t, func(w *world) {
		small := peer.Config{Dir: "/store", Quota: 1 << 20}
		sender, subscriber := w.stored("sender"), w.open(w.AddHost("subscriber", testnet.Link{}), small)
		subscriber.subscribe(prices, peer.Durable("d"))
		w.must(subscriber.Close())
		sender.stream(prices, 0, 30, 100<<10)
		w.complete(time.Minute, 30, w.follow(subscriber.reopen().subscribe(prices, peer.Durable("d")), 0))
	})
}

func TestSmallHomeTakesABacklog(t *testing.T) {
	simulate(t, func(w *world) {
		small := peer.Config{Dir: "/store", Quota: 1 << 20}
		sender, home := w.stored("sender"), w.open(w.AddHost("home", testnet.Link{}), small)
		sender.stream(orders, 0, 30, 100<<10)
		w.must(sender.Declare(w.Context(), peer.Declaration{Destination: orders, Home: "home"}))
		w.complete(time.Minute, 30, w.follow(home.subscribe(orders), 0))
	})
}

func TestCatchUpOfManySubscriptionsKeepsToTheQuota(t *testing.T) {
	simulate(t, func(w *world) {
		const quota = 4 << 20
		sender, subscriber := w.stored("sender"), w.open(w.AddHost("subscriber", testnet.Link{}), peer.Config{Dir: "/store", Quota: quota})
		for i := range 20 {
			subscriber.subscribe(prices, peer.Durable(fmt.Sprint(i)))
		}
		w.must(subscriber.Close())
		sender.stream(prices, 0, 100, 4<<10)

		subscriber = subscriber.reopen()
		time.Sleep(time.Second)
		if held := subscriber.waiting() * 4 << 10; held > quota {
			w.Fatalf("it holds %d bytes", held)
		}
		var tallies []*tally
		for i := range 20 {
			tallies = append(tallies, w.follow(subscriber.subscribe(prices, peer.Durable(fmt.Sprint(i))), 0))
		}
		w.complete(time.Minute, 100, tallies...)
	})
}

func TestSharedNameTakesNothingOfAnEarlierTopic(t *testing.T) {
	simulate(t, func(w *world) {
		sender, consumer := w.stored("sender"), w.node("consumer", testnet.Link{})
		c := consumer.subscribe(prices, peer.Shared("s"))
		sender.sendAll(prices, "1")
		w.must(c.Close())
		w.expectNothing(consumer.subscribe(api.Topic("news"), peer.Shared("s")))
	})
}

type dialCounter struct {
	*testnet.Host
	dials atomic.Int64
}

func (d *dialCounter) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	d.dials.Add(1)
	return d.Host.Dial(ctx, to)
}

func TestQueuesThatWaitForTheirKeeperShareALink(t *testing.T) {
	simulate(t, func(w *world) {
		const queues = 50
		config := asKeeper
		key, err := peer.ParseKey(strings.Repeat("5a", 32))
		w.must(err)
		config.Key = key
		w.open(w.AddHost("keeper", testnet.Link{}), config)
		config.Keeper = false
		sender := w.open(w.AddHost("sender", testnet.Link{}), config)
		for i := range queues {
			sender.sendAll(api.Queue(fmt.Sprint(i)), "1")
		}
		w.must(sender.Close())

		host := &dialCounter{Host: sender.host}
		config.Host, config.Disk, config.Logger = host, host.Disk(), slog.New(slog.DiscardHandler)
		p, err := peer.Open(w.Context(), config)
		w.must(err)
		time.Sleep(2 * time.Second)
		if w.must(p.Close()); host.dials.Load() >= queues {
			w.Errorf("%d links were opened", host.dials.Load())
		}
	})
}

func TestLargeMessageWaitsQuietlyForItsMark(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.stored("sender")
		sender.stream(orders, 0, 2, 5<<20)
		// Virtual time stands still while the holder spins.
		w.complete(time.Second, 2, w.follow(sender.subscribe(orders), 0))
	})
}

func TestIndividualAckTellsTwoDeliveriesOfOneMessageApart(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.stored("n")
		s, a := n.session(peer.IndividualAck, prices, peer.Durable("a"))
		b, err := s.Subscribe(w.Context(), prices, peer.Durable("b"))
		w.must(err)
		n.sendAll(prices, "1")
		w.receive(a)
		w.must(s.Acknowledge(w.Context(), w.receive(b)))
		w.must(s.Recover(w.Context()))
		w.expectNothing(b)
		w.expectAgain(a, "1", 2)
	})
}

func TestStalledSharedSubscriptionIsCutLoose(t *testing.T) {
	simulate(t, func(w *world) {
		sender := w.node("sender", testnet.Link{})
		c, began := w.node("stalled", testnet.Link{}).subscribe(prices, peer.Shared("s")), time.Now()
		sender.stream(prices, 0, 60, 1<<20)
		if took := time.Since(began); took > 5*time.Second {
			w.Errorf("the sender was held up for %v", took)
		}
		thawed := w.follow(c, 0)
		w.await(5*time.Second, "the last message", func() bool { return thawed.read().next == 60 })
		if thawed.read().gaps == 0 {
			w.Error("it had no gap")
		}
	})
}

func TestWaitingForAKeeperThatIsGoneIsReportedAndCanBeEnded(t *testing.T) {
	simulate(t, func(w *world) {
		sender, keeper := w.stored("sender"), w.open(w.AddHost("keeper", testnet.Link{}), asKeeper)
		sender.sendAll(orders, "1")
		w.must(errors.Join(sender.Close(), keeper.Close()))
		sender = sender.reopen()
		sender.sendAll(orders, "2")
		c := sender.subscribe(orders)
		w.expectNothing(c)
		w.await(5*time.Second, "a report", func() bool { return len(sender.reported(api.ErrUnattended)) == 1 })
		w.must(sender.Redeclare(w.Context(), peer.Declaration{Destination: orders, Home: "sender"}))
		w.expect(c, "2")
	})
}

func TestConsumerIsToldThatItsSubscriptionWasRemovedElsewhere(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.stored("a"), w.stored("b")
		a.subscribe(prices, peer.SharedDurable("pool"))
		a.host.Unplug()
		time.Sleep(time.Minute)
		w.must(b.Unsubscribe(w.Context(), "pool"))
		a.host.Plug()
		w.await(15*time.Second, "a report", func() bool { return len(a.reported(api.ErrConflict)) == 1 })
		w.wantError(a.Declare(w.Context(), peer.Declaration{Destination: api.Topic("prices.*"), Home: "b"}), api.ErrInvalidConfig)
	})
}

func TestAcknowledgmentAfterThePeerHasClosedIsRefused(t *testing.T) {
	simulate(t, func(w *world) {
		n := w.stored("n")
		n.sendAll(orders, "1")
		s, c := n.session(peer.ClientAck, orders)
		m := w.receive(c)
		w.must(n.Close())
		w.wantError(s.Acknowledge(w.Context(), m), api.ErrClosed)
		w.expectAgain(n.reopen().subscribe(orders), "1", 2)
	})
}
