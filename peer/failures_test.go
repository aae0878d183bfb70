package peer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/wire"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

func TestEveryFaultAtOnceLosesNothing(t *testing.T) {
	simulate(t, func(w *world) {
		link := testnet.Link{Loss: 0.1, Duplicate: 0.05, Reorder: 0.1, Jitter: time.Millisecond, Bandwidth: 100e6}
		_, tallies := w.audience(4, link)
		sender := w.node("sender", link)
		for i := range 2000 {
			sender.stream(prices, i, i+1, 8+i*i%5000)
		}
		w.must(sender.Close())
		w.complete(time.Second, 2000, tallies...)
	})
}

func TestSubscribingUnderLoadMissesNothingSentAfterwards(t *testing.T) {
	simulate(t, func(w *world) {
		link := testnet.Link{Loss: 0.05, Bandwidth: 20e6}
		sender, receiver := w.node("sender", link), w.node("receiver", link)
		w.node("other", link).subscribe(prices, peer.Buffer(1<<30))
		var sending sync.WaitGroup
		ctx, stop := context.WithCancel(w.Context())
		sending.Go(func() {
			for ctx.Err() == nil {
				_, _ = sender.Send(ctx, api.Topic("prices.nasdaq"), api.Bytes(make([]byte, 3000)))
			}
		})
		for i := range 30 {
			c := receiver.subscribe(api.Topic("prices.news"))
			sender.send(api.Topic("prices.news"), api.Text(fmt.Sprint(i)))
			w.expect(c, fmt.Sprint(i))
			w.must(c.Close())
		}
		stop()
		sending.Wait()
	})
}

func TestPeersThatOpenTogetherFindEachOther(t *testing.T) {
	simulate(t, func(w *world) {
		const count = 8
		var opening sync.WaitGroup
		peers, consumers := make([]*peer.Peer, count), make([]*peer.Consumer, count)
		for i := range count {
			host := w.AddHost(fmt.Sprint("peer", i), testnet.Link{Loss: 0.05})
			opening.Go(func() {
				time.Sleep(time.Duration(i*i) * time.Millisecond)
				var err error
				if peers[i], err = host.Open(w.Context(), peer.Config{}); err == nil {
					consumers[i], err = peers[i].Subscribe(w.Context(), prices)
				}
				if err != nil {
					w.Error(err)
				}
			})
		}
		opening.Wait()
		for _, p := range peers {
			n := &node{Peer: p, w: w}
			w.nodes = append(w.nodes, n)
			n.send(prices, api.Text(p.Name()))
			for _, c := range consumers {
				w.expect(c, p.Name())
			}
		}
	})
}

func TestSlowConsumersHoldBackTheSenderWhenNobodyElseWaits(t *testing.T) {
	for name, pauses := range map[string][]time.Duration{
		"alone":        {20 * time.Millisecond},
		"equally slow": {20 * time.Millisecond, 17 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				var tallies []*tally
				for i, pause := range pauses {
					c := w.node(fmt.Sprint("slow", i), testnet.Link{}).subscribe(prices, peer.Buffer(1<<20))
					tallies = append(tallies, w.follow(c, pause))
				}
				sender := w.node("sender", testnet.Link{})
				sender.stream(prices, 0, 12_000, 1024)
				w.must(sender.Close())
				w.complete(5*time.Minute, 12_000, tallies...)
			})
		})
	}
}

func TestHopelesslySlowConsumerIsCutLooseWhenOthersWait(t *testing.T) {
	simulate(t, func(w *world) {
		slow := w.follow(w.node("slow", testnet.Link{}).subscribe(prices), 10*time.Millisecond)
		_, fast := w.audience(1, testnet.Link{})
		sender, began := w.node("sender", testnet.Link{}), time.Now()
		sender.stream(prices, 0, 30_000, 1024)
		w.complete(5*time.Second, 30_000, fast...)
		if took := time.Since(began); took > 5*time.Second {
			w.Errorf("the fast consumer took %v", took)
		}
		w.await(5*time.Minute, "a gap", func() bool { return slow.read().gaps > 0 })
		if told := sender.reported(api.ErrSlowReceiver); len(told) == 0 || !strings.Contains(told[0].Error(), `"slow"`) {
			w.Errorf("the sender reported %v", told)
		}
	})
}

func TestSlowConsumerDoesNotBlockAnotherTopicOnItsGroup(t *testing.T) {
	simulate(t, func(w *world) {
		news := api.Topic("prices.news")
		w.follow(w.node("slow", testnet.Link{}).subscribe(prices), time.Second)
		c := w.node("reader", testnet.Link{}).subscribe(news)
		sender := w.node("sender", testnet.Link{})
		var sending sync.WaitGroup
		sending.Go(func() { sender.stream(prices, 0, 20_000, 1024) })
		time.Sleep(time.Minute)

		began := time.Now()
		sender.send(news, api.Text("extra"))
		w.expect(c, "extra")
		if took := time.Since(began); took > 5*time.Second {
			w.Errorf("the other topic waited %v", took)
		}
		sending.Wait()
	})
}

func TestEveryFlushAfterADropIsUnconfirmed(t *testing.T) {
	simulate(t, func(w *world) {
		w.node("frozen", testnet.Link{}).subscribe(prices, peer.Buffer(peer.MinBuffer))
		sender := w.node("sender", testnet.Link{})
		for round, count := range []int{10_000, 1, 100} {
			sender.stream(prices, 0, count, 1024)
			if err := sender.Flush(w.Context()); !errors.Is(err, api.ErrUnconfirmed) {
				w.Errorf("flush %d: %v", round, err)
			}
		}
		if said := sender.reported(api.ErrSlowReceiver); len(said) != 1 {
			w.Errorf("reported %v, want it once", said)
		}
	})
}

func TestSlowConsumerDoesNotBlockAProgramsOtherGroups(t *testing.T) {
	for name, otherPause := range map[string]time.Duration{"fast": 0, "as slow": 20 * time.Millisecond} {
		t.Run("the other is "+name, func(t *testing.T) {
			simulate(t, func(w *world) {
				const count = 6000
				news, small := api.Topic("news"), peer.Buffer(1<<20)
				slow := w.follow(w.node("slow", testnet.Link{}).subscribe(prices, small), 20*time.Millisecond)
				other := w.follow(w.node("other", testnet.Link{}).subscribe(news, small), otherPause)
				sender, began := w.node("sender", testnet.Link{}), time.Now()
				for i := range count {
					sender.stream(prices, i, i+1, 1024)
					sender.stream(news, i, i+1, 1024)
				}
				if took := time.Since(began); otherPause == 0 && took > 5*time.Second {
					w.Errorf("the other group was held up for %v", took)
				}
				if w.complete(5*time.Minute, count, other); otherPause > 0 {
					w.complete(5*time.Minute, count, slow)
				}
			})
		})
	}
}

func TestDeadReceiverIsWaitedForOnceAcrossGroups(t *testing.T) {
	simulate(t, func(w *world) {
		dead, sender := w.node("dead", testnet.Link{}), w.node("sender", testnet.Link{})
		dead.subscribe(api.Topic(">"))
		dead.host.Unplug()
		began := time.Now()
		for _, name := range []string{"prices", "news", "weather"} {
			sender.stream(api.Topic(name), 0, 2000, 1024)
		}
		if took := time.Since(began); took > 5*time.Second {
			w.Errorf("the sender was held up for %v", took)
		}
	})
}

func TestDeadReceiverHoldsUpNobodyForLong(t *testing.T) {
	for name, crashed := range map[string]bool{"process killed": true, "host unplugged": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				nodes, tallies := w.audience(2, testnet.Link{})
				sender := w.node("sender", testnet.Link{})
				sender.stream(prices, 0, 100, 1024)
				w.must(sender.Flush(w.Context()))
				if crashed {
					nodes[0].host.Kill()
				} else {
					nodes[0].host.Unplug()
				}
				sender.stream(prices, 100, 20_000, 1024)
				err := sender.Close()
				w.complete(time.Second, 20_000, tallies[1])
				if held := tallies[1].read().longest; held > 5*time.Second {
					w.Errorf("the other waited %v", held)
				}
				// A process known to have ended is no longer a live subscriber.
				if crashed && err != nil || !crashed && (!errors.Is(err, api.ErrUnconfirmed) || !strings.Contains(err.Error(), "receiver0")) {
					w.Errorf("close: %v", err)
				}
			})
		})
	}
}

func TestDeadPeerHoldsUpOnlyOneSubscribe(t *testing.T) {
	simulate(t, func(w *world) {
		dead, n := w.node("dead", testnet.Link{}), w.node("subscriber", testnet.Link{})
		dead.host.Unplug()
		began := time.Now()
		for range 10 {
			n.subscribe(prices)
		}
		if took := time.Since(began); took > 5*time.Second {
			w.Errorf("subscribing took %v", took)
		}
	})
}

func TestSenderThatDiesLeavesAGap(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.node("receiver", testnet.Link{}).subscribe(prices)
		sender := w.node("doomed", testnet.Link{})
		sender.send(prices, api.Text("arrives"))
		w.expect(c, "arrives")
		sender.host.Unplug()
		sender.send(prices, api.Text("lost"))
		w.expectGap(c, "doomed", 20*time.Second)
		w.node("next", testnet.Link{}).send(prices, api.Text("goes on"))
		w.expect(c, "goes on")
	})
}

func TestShortOutageIsRepaired(t *testing.T) {
	simulate(t, func(w *world) {
		nodes, tallies := w.audience(2, testnet.Link{})
		sender := w.node("sender", testnet.Link{})
		nodes[0].host.Unplug()
		time.AfterFunc(3*time.Second, nodes[0].host.Plug)
		sender.stream(prices, 0, 20_000, 1024)
		w.must(sender.Close())
		w.complete(time.Second, 20_000, tallies...)
	})
}

func TestWhatWasSentDuringAPartitionIsAGap(t *testing.T) {
	simulate(t, func(w *world) {
		receiver := w.node("receiver", testnet.Link{})
		c := receiver.subscribe(prices)
		sender, silent := w.node("sender", testnet.Link{}), w.node("silent", testnet.Link{})
		receiver.host.Unplug()
		time.Sleep(time.Minute)
		sender.send(prices, api.Text("missed"))
		time.Sleep(time.Minute)
		receiver.host.Plug()

		w.expectGap(c, "sender", 10*time.Second)
		time.Sleep(10 * time.Second)
		for _, n := range []*node{sender, silent} {
			n.send(prices, api.Text(n.Name()))
			w.expect(c, n.Name())
		}
	})
}

// Whatever the faults, each consumer gets each message once and in order, or a gap.
func TestRandomOutagesNeverLoseInSilence(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				link := testnet.Link{Loss: random.Float64() / 10, Reorder: 0.05, Duplicate: 0.05}
				nodes, tallies := w.audience(3, link)
				sender, sent := w.node("sender", link), 0
				for range 12 {
					var side []*testnet.Host
					for _, n := range nodes {
						if random.IntN(3) == 0 {
							side = append(side, n.host)
						}
					}
					w.Partition(side)
					for range 4 {
						count := random.IntN(200)
						sender.stream(prices, sent, sent+count, 8+random.IntN(4000))
						sent += count
						time.Sleep(time.Duration(random.ExpFloat64() * float64(3*time.Second)))
					}
				}
				w.Heal()
				time.Sleep(10 * time.Second)
				sender.stream(prices, sent, sent+1, 8)
				for _, t := range tallies {
					w.await(time.Second, "the last message", func() bool { return t.read().next == sent+1 })
				}
			})
		})
	}
}

func TestPeerAloneWithAnotherKeySaysSo(t *testing.T) {
	simulate(t, func(w *world) {
		members := []*node{w.node("a", testnet.Link{}), w.node("b", testnet.Link{})}
		stranger := w.open(w.AddHost("stranger", testnet.Link{}), peer.Config{Key: peer.NewKey()})
		if len(stranger.reported(api.ErrWrongKey)) != 1 {
			w.Error("it did not say so on opening")
		}
		time.Sleep(time.Minute)
		if len(stranger.reported(api.ErrWrongKey)) != 1 || len(members[0].reported(api.ErrWrongKey)) != 0 {
			w.Error("it must be said once, and only by the one that is alone")
		}
	})
}

func TestJoinAddressWhereNobodyAnswersIsReportedAndRetried(t *testing.T) {
	simulate(t, func(w *world) {
		link := testnet.Link{NoMulticast: true}
		seed := w.AddHost("seed", link)
		early := w.open(w.AddHost("early", link), peer.Config{Join: []string{"seed"}})
		if synctest.Wait(); len(early.trouble) != 1 || !strings.Contains(early.trouble[0].Error(), seed.Addr().String()) {
			w.Errorf("reported %v", early.trouble)
		}
		w.open(seed, peer.Config{})
		w.await(3*time.Second, "joining", func() bool { return len(early.Peers()) == 1 })
	})
}

func TestPeersWithOtherGroupRulesRefuseEachOther(t *testing.T) {
	simulate(t, func(w *world) {
		rules := map[string]netip.Addr{"prices": netip.MustParseAddr("239.192.0.1")}
		plain := w.node("plain", testnet.Link{})
		ruled := w.open(w.AddHost("ruled", testnet.Link{}), peer.Config{Groups: rules})
		for _, n := range []*node{plain, ruled} {
			if len(n.Peers()) != 0 || len(n.reported(api.ErrIncompatible)) != 1 {
				w.Errorf("%s has peers %v, and reported %v", n.Name(), n.Peers(), n.trouble)
			}
		}

		c := w.open(w.AddHost("alike", testnet.Link{}), peer.Config{Groups: rules}).subscribe(api.Topic("*.nasdaq"))
		w.Filter(func(p testnet.Packet) bool {
			_, isData := dataSeq(p)
			return !isData || p.Target.Addr() == rules["prices"]
		})
		ruled.send(prices, api.Text("on its own group"))
		w.expect(c, "on its own group")
	})
}

func TestBadDatagramsAreCountedAndDropped(t *testing.T) {
	simulate(t, func(w *world) {
		receiver, sender := w.node("receiver", testnet.Link{}), w.node("sender", testnet.Link{})
		c, noise := receiver.subscribe(prices), w.AddHost("noise", testnet.Link{})
		var genuine testnet.Packet
		w.Tap(func(p testnet.Packet) {
			if _, isData := dataSeq(p); isData {
				genuine = p
			}
		})
		sender.send(prices, api.Text("before"))
		w.expect(c, "before")
		w.Tap(nil)

		for i := range genuine.Data {
			flipped := append([]byte(nil), genuine.Data...)
			flipped[i] ^= 0x40
			noise.Inject(genuine.Target, flipped)
			noise.Inject(genuine.Target, genuine.Data[:i])
		}
		newer := make([]byte, 100)
		(&wire.Header{Kind: wire.KindHello}).Put(newer)
		newer[1]++
		noise.Inject(netip.AddrPortFrom(membership.BeaconGroup(), peer.DefaultMulticastPort), newer)
		w.expectNothing(c)

		s := receiver.Stats()
		if dropped := int(s.Malformed + s.Foreign + s.WrongKey); dropped < 2*len(genuine.Data)-1 || s.Malformed*s.Foreign*s.WrongKey == 0 {
			w.Errorf("counted %+v", s)
		}
		if len(sender.reported(api.ErrIncompatible)) != 1 {
			w.Errorf("of the other version, it reported %v", sender.trouble)
		}
		sender.send(prices, api.Text("after"))
		w.expect(c, "after")
	})
}
