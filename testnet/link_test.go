package testnet

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"example.com/hubless/multicast"
)

// With its headers, a datagram of frameSize takes 1 ms on a link of slow bit/s.
const frameSize, slow = 1000 - frameHeaders, 8_000_000

func TestDelayIsTheReceiversAndBurstsStayTogether(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		from, near, far := addMember(t, n, Link{Delay: time.Second}), addMember(t, n, Link{}), addMember(t, n, Link{Delay: 3 * time.Millisecond})
		start := time.Now()
		must(t, from.Send(testGroup(), numbered(3, 100)))
		for m, want := range map[*member]time.Duration{from: minDelay, near: minDelay, far: 3 * time.Millisecond} {
			m.expect(t, 0, 1, 2)
			if got := m.times[2].Sub(start); got != want || m.batches != 1 {
				t.Errorf("%s: %d batches after %v, want one after %v", m.Addr(), m.batches, got, want)
			}
		}
	})
}

func TestFaultsHaveTheirSharesAtEachReceiver(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		from := addMember(t, n, Link{Bandwidth: 1e8, Loss: 1})
		lossy, alsoLossy := addMember(t, n, Link{Loss: 0.1}), addMember(t, n, Link{Loss: 0.1})
		doubling, mixing := addMember(t, n, Link{Duplicate: 0.2}), addMember(t, n, Link{Reorder: 0.05})
		jittery := addMember(t, n, Link{Jitter: 5 * time.Millisecond})
		must(t, from.Send(testGroup(), numbered(10000, 100)))
		settle()

		between(t, "on the sender's own host", len(from.numbers), 10000, 10000)
		between(t, "after loss", len(lossy.numbers), 8850, 9150)
		either := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lossy.numbers, alsoLossy.numbers))))
		between(t, "reaching either lossy host", len(either), 9850, 9950)
		between(t, "after duplication", len(doubling.numbers), 11800, 12200)

		late, highest := 0, 0
		for _, number := range mixing.numbers {
			if highest = max(highest, number); number < highest {
				late++
			}
		}
		between(t, "reordered", late, 400, 600)
		between(t, "after reordering", len(mixing.numbers), 10000, 10000)

		if !slices.Equal(jittery.numbers, from.numbers) {
			t.Error("jitter lost or reordered datagrams")
		}
		var most time.Duration
		for i, at := range jittery.times {
			most = max(most, at.Sub(from.times[i]))
		}
		between(t, "largest jitter", most, 4*time.Millisecond, 5*time.Millisecond)
	})
}

func TestSeedDecidesTheFaults(t *testing.T) {
	survivors := func(seed uint64) (numbers []int) {
		simulate(t, func(t *testing.T, _ *Network) {
			n := New(seed)
			from, to := addMember(t, n, Link{}), addMember(t, n, Link{Loss: 0.5})
			must(t, from.Send(to.Addr(), numbered(100, 4)))
			settle()
			numbers = to.numbers
		})
		return numbers
	}
	if !slices.Equal(survivors(1), survivors(1)) || slices.Equal(survivors(1), survivors(2)) {
		t.Error("the losses do not follow the seed")
	}
}

func TestSendIsHeldToTheBandwidth(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		from, to := addMember(t, n, Link{Bandwidth: slow}), addMember(t, n, Link{Bandwidth: slow})
		start := time.Now()
		must(t, from.Send(testGroup(), numbered(1000, frameSize)))
		between(t, "time in Send", time.Since(start), 790*time.Millisecond, 900*time.Millisecond)
		settle()
		between(t, "received", len(to.numbers), 1000, 1000)
		between(t, "last arrival", to.times[999].Sub(start), 1001*time.Millisecond, 1002*time.Millisecond)
	})
}

func TestBusyLinkHoldsUpNeitherPostNorClose(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		from, to := addMember(t, n, Link{Bandwidth: slow}), addMember(t, n, Link{})
		start := time.Now()
		for _, d := range numbered(1000, frameSize) {
			must(t, from.Post(to.Addr(), d))
		}
		time.AfterFunc(time.Millisecond, func() { _ = from.Close() })
		if err := from.Send(to.Addr(), numbered(1, 4)); !errors.Is(err, net.ErrClosed) || time.Since(start) != time.Millisecond {
			t.Errorf("Send ended after %v with %v", time.Since(start), err)
		}
		settle()
		between(t, "posts that fitted", len(to.numbers), 405, 415)
	})
}

func TestSwitchQueueDropsTheTail(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		from, to := addMember(t, n, Link{}), addMember(t, n, Link{Bandwidth: slow, Queue: 4000})
		must(t, from.Send(to.Addr(), numbered(100, frameSize)))
		to.expect(t, 0, 1, 2, 3)
	})
}

func TestSendersShareTheReceiversLink(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		to := addMember(t, n, Link{Bandwidth: slow, Queue: 10000})
		for range 2 {
			from := addMember(t, n, Link{Bandwidth: slow})
			go func() { _ = from.Send(to.Addr(), numbered(1000, frameSize)) }()
		}
		settle()
		between(t, "received of 2000", len(to.numbers), 1000, 1010)
	})
}

func TestReceiveBufferHoldsCapacityAndOverflows(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		from, to := addMember(t, n, Link{}), bindOn(t, n.AddHost("small", Link{ReceiveBuffer: 208 << 10}))
		between(t, "default capacity", from.Capacity(), 2730, 2730)
		between(t, "small capacity", to.Capacity(), 138, 138)
		must(t, from.Send(to.Addr(), numbered(500, multicast.MaxDatagram)))
		settle()
		received := 0
		to.Serve(func(batch []multicast.Datagram) { received += len(batch) })
		settle()
		between(t, "kept while unread", received, 184, 184)
	})
}

func TestMTUAndNoMulticast(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		plain, narrow, deaf := addMember(t, n, Link{}), addMember(t, n, Link{MTU: 1280}), addMember(t, n, Link{NoMulticast: true})
		between(t, "datagram size", narrow.DatagramSize(), 1252, 1252)
		must(t, plain.Send(testGroup(), [][]byte{datagram(1, 1252), datagram(2, 1253)}))
		deaf.post(t, testGroup(), 3)
		narrow.expect(t, 1)
		plain.expect(t, 1, 2)
		deaf.expect(t, 3)

		plain.post(t, deaf.Addr(), 4)
		deaf.expect(t, 4)
		deaf.host.SetLink(Link{})
		plain.post(t, testGroup(), 5)
		deaf.expect(t, 5)
	})
}

func TestFanOutToFiftyHosts(t *testing.T) {
	const count = 2000
	simulate(t, func(t *testing.T, n *Network) {
		var received atomic.Int64
		var e multicast.Endpoint
		for range 50 {
			e = bindOn(t, n.AddHost("host", Link{Bandwidth: 1e9}))
			e.Serve(func(batch []multicast.Datagram) { received.Add(int64(len(batch))) })
			must(t, e.Join(testGroup().Addr()))
		}
		burst := numbered(100, multicast.MaxDatagram)
		for range count / len(burst) {
			must(t, e.Send(testGroup(), burst))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Hour)
		between(t, "received", int(received.Load()), 50*count, 50*count)
	})
}
