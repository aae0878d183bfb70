package peer_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/lan/lantest"
	"example.com/hubless/internal/wire"
	"example.com/hubless/peer"
	"example.com/hubless/testnet"
)

func TestMain(m *testing.M) { lantest.Main(m) }

var prices = api.Topic("prices.nasdaq")

// A world is a simulated network, whose peers are closed when its test ends.
type world struct {
	*testing.T
	*testnet.Network
	nodes []*node
}

// A node is a peer, its host, and the trouble that it has reported.
type node struct {
	*peer.Peer
	w      *world
	host   *testnet.Host
	config peer.Config

	mu      sync.Mutex
	trouble []error
}

func simulate(t *testing.T, test func(w *world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Network: testnet.New(1)}
		defer func() {
			var closing sync.WaitGroup
			for _, n := range w.nodes {
				closing.Go(n.abort)
			}
			closing.Wait()
			time.Sleep(time.Minute) // memberlist's goroutines outlive its shutdown
		}()
		test(w)
	})
}

func (n *node) abort() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = n.Shutdown(ctx)
}

// node opens a peer on a new host.
func (w *world) node(name string, link testnet.Link) *node {
	w.Helper()
	return w.open(w.AddHost(name, link), peer.Config{})
}

func (w *world) open(host *testnet.Host, config peer.Config) *node {
	w.Helper()
	n := &node{w: w, host: host, config: config}
	config.OnError = func(err error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.trouble = append(n.trouble, err)
	}
	var err error
	n.Peer, err = host.Open(w.Context(), config)
	w.must(err)
	w.nodes = append(w.nodes, n)
	return n
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// await polls in virtual time, and fails if the condition takes longer than limit.
func (w *world) await(limit time.Duration, what string, condition func() bool) {
	w.Helper()
	for began := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > limit {
			w.Fatalf("%s: not within %v", what, limit)
		}
	}
}

// reported returns the node's trouble that matches target.
func (n *node) reported(target error) []error {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.trouble), func(err error) bool { return !errors.Is(err, target) })
}

func (n *node) subscribe(from api.Destination, options ...peer.SubscribeOption) *peer.Consumer {
	n.w.Helper()
	c, err := n.Subscribe(n.w.Context(), from, options...)
	n.w.must(err)
	return c
}

func (n *node) send(to api.Destination, m api.Message) api.ID {
	n.w.Helper()
	id, err := n.Send(n.w.Context(), to, m)
	n.w.must(err)
	return id
}

// stream sends the numbers [from, to) in bodies of a size.
func (n *node) stream(topic api.Destination, from, to, size int) {
	body := make([]byte, size)
	for i := from; i < to; i++ {
		binary.LittleEndian.PutUint64(body, uint64(i))
		if _, err := n.Send(n.w.Context(), topic, api.Bytes(body)); err != nil {
			n.w.Errorf("send %d: %v", i, err)
			return
		}
	}
}

func (w *world) receive(c *peer.Consumer) api.Message {
	w.Helper()
	m, err := c.ReceiveWithin(10 * time.Second)
	w.must(err)
	return m
}

func (w *world) expect(c *peer.Consumer, texts ...string) {
	w.Helper()
	for _, want := range texts {
		if got := w.receive(c).Text(); got != want {
			w.Fatalf("received %q, want %q", got, want)
		}
	}
}

func (w *world) expectNothing(c *peer.Consumer) {
	w.Helper()
	if m, err := c.ReceiveWithin(2 * time.Second); !errors.Is(err, api.ErrNoMessage) {
		w.Fatalf("received %q, %v; want nothing", m.Body, err)
	}
}

func (w *world) expectGap(c *peer.Consumer, sender string, within time.Duration) {
	w.Helper()
	m, err := c.ReceiveWithin(within)
	if gap, ok := errors.AsType[*api.GapError](err); !ok || gap.Sender != sender {
		w.Fatalf("received %q, %v; want a gap from %s", m.Body, err, sender)
	}
}

// A tally follows one sender's stream, and holds it to guarantees 2 and 3: in
// order, once, and nothing missing without a gap error just before.
type tally struct {
	mu        sync.Mutex
	next      int // the number expected
	got, gaps int
	excused   bool
	lastAt    time.Time
	longest   time.Duration // between two messages
}

func (t *tally) note(m api.Message, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(err, api.ErrGap) {
		t.gaps, t.excused = t.gaps+1, true
		return nil
	} else if err != nil {
		return err
	}
	n := int(binary.LittleEndian.Uint64(m.Body))
	if n < t.next || n > t.next && !t.excused {
		return fmt.Errorf("received %d, want %d", n, t.next)
	}
	if t.got > 0 {
		t.longest = max(t.longest, time.Since(t.lastAt))
	}
	t.next, t.got, t.excused, t.lastAt = n+1, t.got+1, false, time.Now()
	return nil
}

type tallied struct {
	next, got, gaps int
	longest         time.Duration
}

func (t *tally) read() tallied {
	t.mu.Lock()
	defer t.mu.Unlock()
	return tallied{t.next, t.got, t.gaps, t.longest}
}

// follow consumes in the background, taking pause over each message.
func (w *world) follow(c *peer.Consumer, pause time.Duration) *tally {
	t := &tally{}
	go func() {
		for {
			if err := t.note(c.Receive(w.Context())); err != nil {
				if !errors.Is(err, api.ErrClosed) && w.Context().Err() == nil {
					w.Error(err)
				}
				return
			}
			if pause > 0 {
				select {
				case <-time.After(pause):
				case <-w.Context().Done():
				}
			}
		}
	}()
	return t
}

// complete waits until each tally has all of count messages.
func (w *world) complete(limit time.Duration, count int, tallies ...*tally) {
	w.Helper()
	for i, t := range tallies {
		w.await(limit, "the last message", func() bool { return t.read().next == count })
		if got := t.read(); got.got != count || got.gaps != 0 {
			w.Fatalf("consumer %d: %+v, want %d messages and no gap", i, got, count)
		}
	}
}

// audience opens receivers of prices, each on its own host.
func (w *world) audience(count int, link testnet.Link) (nodes []*node, tallies []*tally) {
	for i := range count {
		nodes = append(nodes, w.node(fmt.Sprint("receiver", i), link))
	}
	for _, n := range nodes {
		tallies = append(tallies, w.follow(n.subscribe(prices), 0))
	}
	return nodes, tallies
}

// dataSeq returns the sequence number of a data datagram, which is not encrypted.
func dataSeq(p testnet.Packet) (seq int, isData bool) {
	var h wire.Header
	err := h.Decode(p.Data)
	return int(h.Seq), err == nil && h.Kind == wire.KindData
}
