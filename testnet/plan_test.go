package testnet

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// faultSpan is the time in which faults begin.
const faultSpan = 12 * time.Second

// A plan is all that a seed decides about a history.
type plan struct {
	nodes  []nodePlan
	home   string // of the queue, from the start
	faults []fault
}

type nodePlan struct {
	name           string
	stored, keeper bool
	syncDelay      time.Duration
	sendsTo        []api.Destination
	consumers      []consumerPlan
}

type consumerPlan struct {
	feed
	mode     peer.AckMode
	after    time.Duration // it first subscribes then
	slow     bool          // it sits on some messages for seconds
	recovers bool
}

// A feed is a queue or subscription that the histories consume.
type feed struct {
	from         api.Destination
	subscription string
	shared       bool
}

func jobs() api.Destination   { return api.Queue("jobs") }
func prices() api.Destination { return api.Topic("prices.oil") }

// feeds differ in their patterns, so each can have its own dead-letter queue.
func feeds() []feed {
	return []feed{{from: jobs()}, {api.Topic("prices.*"), "pool", true}, {api.Topic("prices.>"), "audit", false}}
}

func (f feed) deadLetters() api.Destination {
	return api.Queue("dead." + cmp.Or(f.subscription, "jobs"))
}

type faultKind string

const (
	kill      faultKind = "kill"
	powerCut  faultKind = "power cut"
	shutDown  faultKind = "close"
	partition faultKind = "partition"
	loss      faultKind = "loss"
	clockStep faultKind = "clock step"
	fullDisk  faultKind = "full disk"
	giveHome  faultKind = "become the queue's home"
)

// A fault strikes some nodes, and is undone when it has lasted.
type fault struct {
	kind      faultKind
	at, lasts time.Duration
	nodes     []int
	size      float64 // from 0 to 1
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit))).Truncate(time.Microsecond)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newPlan(seed uint64) *plan {
	d, p := newDice(seed, 0), &plan{}
	stored, keeper := pick(d, 3, 3, 3, 4, 4, 5), d.oneIn(2)
	for i := range stored + d.IntN(2) {
		n := nodePlan{name: string(rune('a' + i)), stored: i < stored, keeper: keeper && i == 0}
		n.syncDelay = time.Duration(pick(d, 1, 3, 30, 90)) * time.Millisecond
		for _, to := range []api.Destination{jobs(), prices()} {
			if i == 1 || d.oneIn(3) {
				n.sendsTo = append(n.sendsTo, to)
			}
		}
		p.nodes = append(p.nodes, n)
	}
	for _, f := range feeds() {
		p.addConsumers(d, f, stored)
	}
	for range 4 + d.IntN(8) {
		p.addFault(d)
	}
	if home := d.IntN(stored); d.oneIn(3) {
		p.home = p.nodes[home].name
	} else if !keeper { // what a keeper has, a new home's messages may pass
		p.faults = append(p.faults, fault{kind: giveHome, at: d.upTo(faultSpan), nodes: []int{home}})
	}
	if last := p.nodes[len(p.nodes)-1]; !last.stored && slices.Contains(last.sendsTo, prices()) {
		p.subscribeFirst()
	}
	slices.SortFunc(p.faults, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	return p
}

// subscribeFirst has the subscriptions made before any fault. A sender without a directory
// retains nothing, so it cannot serve one that was made across a partition.
func (p *plan) subscribeFirst() {
	for _, n := range p.nodes {
		for i := range n.consumers {
			n.consumers[i].after = 0
		}
	}
	for i := range p.faults {
		p.faults[i].at += 2 * time.Second
	}
}

// addConsumers often adds just one, whose order is then judged without exception.
func (p *plan) addConsumers(d dice, f feed, stored int) {
	on := d.Perm(len(p.nodes))[:pick(d, 1, 1, 2, 3)]
	if !f.from.IsQueue() && !f.shared {
		on = []int{d.IntN(stored)}
	}
	for _, i := range on {
		c := consumerPlan{feed: f, mode: pick(d, peer.AutoAck, peer.ClientAck, peer.IndividualAck), slow: d.oneIn(2), recovers: d.oneIn(3)}
		if d.oneIn(4) {
			c.after = d.upTo(faultSpan)
		}
		p.nodes[i].consumers = append(p.nodes[i].consumers, c)
	}
}

func (p *plan) addFault(d dice) {
	f := fault{
		kind: pick(d, kill, kill, powerCut, powerCut, shutDown, shutDown, partition, partition, partition, loss, clockStep, fullDisk),
		at:   d.upTo(faultSpan), lasts: d.upTo(pick(d, 100*time.Millisecond, 2*time.Second, 6*time.Second)),
		nodes: d.Perm(len(p.nodes))[:pick(d, 1, 1, 1, 2)], size: d.Float64(),
	}
	if f.kind == partition && d.oneIn(4) {
		f.lasts = d.upTo(30 * time.Second)
	} else if f.kind == powerCut && d.oneIn(6) {
		f.nodes = d.Perm(len(p.nodes))
	}
	p.faults = append(p.faults, f)
}

func (p *plan) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "the queue's home: %q", p.home)
	for _, n := range p.nodes {
		fmt.Fprintf(&text, "\n%s: directory %t, keeper %t, sync %v, sends to %v", n.name, n.stored, n.keeper, n.syncDelay, n.sendsTo)
		for _, c := range n.consumers {
			fmt.Fprintf(&text, "\n\tconsumes %v %q after %v: mode %d, slow %t, recovers %t", c.from, c.subscription, c.after, c.mode, c.slow, c.recovers)
		}
	}
	for _, f := range p.faults {
		fmt.Fprintf(&text, "\n%v to %v: %s (%.2f):", f.at, f.at+f.lasts, f.kind, f.size)
		for _, i := range f.nodes {
			text.WriteString(" " + p.nodes[i].name)
		}
	}
	return text.String()
}
