// Handshakes are half the cost of a history, and this makes them cheaper.
//go:debug tlsmlkem=0

package testnet

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/peer"
)

var (
	historyCount = flag.Int("histories", 30, "how many fault histories to run")
	firstSeed    = flag.Uint64("seed", 1, "the seed of the first history")
)

const drainLimit = 3 * time.Minute

// TestMutants looks for these in the output.
const (
	violationPrefix = "violation: "
	notDrained      = "not drained"
)

// TestHistories runs real peers through seeded faults, and checks what their
// applications saw. A seed fixes the faults, but not the order of goroutines, so
// a failure may take -count to come again.
func TestHistories(t *testing.T) {
	for n := range uint64(*historyCount) {
		seed := *firstSeed + n
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runHistory(t, seed) })
		})
	}
}

// A world is the cluster of one history.
type world struct {
	*plan
	t       *testing.T
	seed    uint64
	network *Network
	nodes   []*node
	history History

	began    time.Time
	serial   atomic.Uint64 // for names and dice
	draining atomic.Bool   // nothing is sent, and consumers are prompt
	running  sync.WaitGroup
}

type node struct {
	nodePlan
	host *Host
	runs []*run // since the last kill; all but the last are closing

	claimsHome atomic.Bool // its peer is to declare itself the queue's home
}

func runHistory(t *testing.T, seed uint64) {
	w := &world{plan: newPlan(seed), t: t, seed: seed, network: New(seed)}
	for _, planned := range w.plan.nodes {
		n := &node{nodePlan: planned, host: w.network.AddHost(planned.name, Link{})}
		n.host.Disk().SetSyncDelay(n.syncDelay)
		w.nodes = append(w.nodes, n)
	}
	w.declare()
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute))) // so that the seconds of events and faults agree
	w.began = time.Now()
	for _, n := range w.nodes {
		w.start(n)
	}
	w.inflict()
	w.drain()

	shown := map[Kind]int{}
	for _, v := range w.history.Check() {
		if shown[v.Kind]++; shown[v.Kind] <= 2 {
			t.Errorf("%s%v", violationPrefix, v)
		}
	}
	counts := map[action]int{}
	for _, e := range w.history.events {
		counts[e.action]++
	}
	t.Logf("%d sends confirmed, %d refused; %d deliveries, %d marked; %d acknowledgments confirmed; %d dead letters; %d gaps",
		counts[sent], counts[sendRefused], counts[delivered]+counts[redelivered], counts[redelivered], counts[acked], counts[deadLettered], counts[gap])
	if counts[sent] == 0 {
		t.Error("no send was confirmed, so the history shows nothing")
	}
	if t.Failed() {
		t.Logf("violations: %v\nto repeat: go test ./testnet -run Histories -histories 1 -seed %d -count 20\n%v", shown, seed, w.plan)
	}
}

func (f feed) declaration(home string) peer.Declaration {
	d := peer.Declaration{
		Destination: f.from, MaxAttempts: 5, BackOff: 50 * time.Millisecond, MaxBackOff: time.Second, DeadLetters: f.deadLetters(),
	}
	if f.from.IsQueue() {
		d.Home = home
	}
	return d
}

// declare leaves the declarations in the directory of the home, or else of the first node.
func (w *world) declare() {
	n := w.nodes[max(0, slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == w.home }))]
	p, err := n.host.Open(w.t.Context(), n.config())
	must(w.t, err)
	for _, f := range feeds() {
		must(w.t, p.Declare(w.t.Context(), f.declaration(w.home)))
	}
	must(w.t, p.Close())
}

func (n *node) config() peer.Config {
	if !n.stored {
		return peer.Config{}
	}
	return peer.Config{Dir: "/store", Keeper: n.keeper}
}

// inflict carries out the plan's faults, and undoes each in its time.
func (w *world) inflict() {
	type step struct {
		at time.Duration
		do func()
	}
	var steps []step
	for _, f := range w.faults {
		steps = append(steps, step{f.at, func() { w.strike(f) }}, step{f.at + f.lasts, func() { w.mend(f) }})
	}
	steps = append(steps, step{faultSpan, func() {}})
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	for _, s := range steps {
		time.Sleep(s.at - time.Since(w.began))
		// With all goroutines at rest, none is between an act and its record.
		synctest.Wait()
		s.do()
	}
}

func (w *world) strike(f fault) {
	var side []*Host
	for _, i := range f.nodes {
		switch n := w.nodes[i]; f.kind {
		case kill:
			n.crash(n.host.Kill)
		case powerCut:
			n.crash(n.host.PowerCut)
		case shutDown:
			n.stop()
		case partition:
			side = append(side, n.host)
			w.network.Partition(side)
		case loss:
			n.host.SetLink(Link{Loss: f.size / 2, Duplicate: 0.05, Reorder: 0.1, Delay: 5 * time.Millisecond})
		case clockStep:
			n.host.SetClock(time.Duration((f.size - 0.5) * float64(48*time.Hour)))
		case fullDisk: // so full that writes fail, or just so that sends are refused
			n.host.Disk().SetCapacity(n.host.Disk().Used() + int64(max(0, f.size-0.3)*(1<<20)))
		case giveHome:
			n.claimsHome.Store(true)
		}
	}
}

func (w *world) mend(f fault) {
	for _, i := range f.nodes {
		switch n := w.nodes[i]; f.kind {
		case kill, powerCut, shutDown:
			w.start(n)
		case partition:
			w.network.Heal()
		case loss:
			n.host.SetLink(Link{})
		case fullDisk:
			n.host.Disk().SetCapacity(64 << 30)
		}
	}
}

// drain waits until no peer holds anything, and then closes them all.
func (w *world) drain() {
	w.draining.Store(true)
	var left []string
	for began, calm := time.Now(), 0; calm < 3 && time.Since(began) < drainLimit; {
		time.Sleep(500 * time.Millisecond)
		if left = w.unfinished(); len(left) > 0 {
			calm = 0
		} else {
			calm++
		}
	}
	if len(left) > 0 {
		w.t.Errorf("%s after %v:\n%s", notDrained, drainLimit, strings.Join(left, "\n"))
	}
	synctest.Wait()
	for _, n := range w.nodes {
		n.crash(n.host.Kill)
	}
	w.running.Wait()
	settle() // for the probes that memberlist has under way
}

func (w *world) unfinished() (left []string) {
	for _, n := range w.nodes {
		r := n.runs[len(n.runs)-1]
		p := r.peer.Load()
		if p == nil || len(p.Peers()) < len(w.nodes)-1 || r.unsubscribed.Load() > 0 {
			left = append(left, fmt.Sprintf("%s has not joined all the others", n.name))
		} else if backlog := p.Backlog(); len(backlog) > 0 {
			left = append(left, fmt.Sprintf("%s holds %+v", n.name, backlog))
		}
	}
	return left
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
