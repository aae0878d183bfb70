package testnet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// A run is one process on a node: a peer, and the applications that use it.
type run struct {
	*world
	node *node

	alive, working context.Context // until it is killed; until it is told to close, too
	kill, stop     context.CancelFunc
	ended          chan struct{}
	dead           atomic.Bool

	peer         atomic.Pointer[peer.Peer] // while it is open
	unsubscribed atomic.Int32              // consumers that have yet to subscribe
	consumers    sync.Map                  // those that are open
}

// start makes sure that a node runs, once any process that is closing there has ended.
func (w *world) start(n *node) {
	var previous *run
	if len(n.runs) > 0 {
		if previous = n.runs[len(n.runs)-1]; previous.working.Err() == nil {
			return
		}
	}
	r := &run{world: w, node: n, ended: make(chan struct{})}
	r.alive, r.kill = context.WithCancel(context.Background())
	r.working, r.stop = context.WithCancel(r.alive)
	n.runs = append(n.runs, r)
	w.running.Go(func() {
		defer close(r.ended)
		if previous != nil {
			<-previous.ended
		}
		for r.working.Err() == nil {
			r.serve()
			pause(r.working, time.Second)
		}
	})
}

func (n *node) stop() {
	for _, r := range n.runs {
		r.stop()
	}
}

// crash silences the applications before the blow, and wakes them only after it.
func (n *node) crash(blow func()) {
	for _, r := range n.runs {
		r.dead.Store(true)
		r.stopConsumers()
	}
	blow()
	for _, r := range n.runs {
		r.kill()
	}
	n.runs = nil
}

// expect fails the test on an error that the faults do not explain.
func (r *run) expect(err error, allowed ...error) {
	for _, kind := range append(allowed, api.ErrClosed, api.ErrDiskFull, context.Canceled) {
		if errors.Is(err, kind) {
			return
		}
	}
	overfull := errors.Is(err, api.ErrStoreFailed) && strings.Contains(err.Error(), "no space left")
	if err != nil && !overfull && !r.dead.Load() {
		r.t.Errorf("%v, on %s: %v", time.Since(r.began), r.node.name, err)
	}
}

// serve returns when the run ends, or its peer fails.
func (r *run) serve() {
	if r.dead.Load() {
		return
	}
	p, err := r.node.host.Open(r.working, r.config())
	if r.expect(err); err != nil {
		return
	}
	ctx, cancel := context.WithCancel(r.alive)
	var apps sync.WaitGroup
	for _, to := range r.node.sendsTo {
		apps.Go(func() { r.send(ctx, p, to) })
	}
	r.unsubscribed.Store(int32(len(r.node.consumers)))
	for _, c := range r.node.consumers {
		apps.Go(func() { r.consume(ctx, p, c) })
	}
	r.peer.Store(p)
	for undertaking := false; pause(r.working, 500*time.Millisecond) && p.Err() == nil; {
		if r.node.claimsHome.Swap(false) {
			r.expect(p.Redeclare(ctx, feeds()[0].declaration(r.node.name)))
		}
		if !undertaking && r.draining.Load() && r.node == r.nodes[0] {
			undertaking = true
			for _, f := range feeds() {
				apps.Go(func() { r.collectDeadLetters(ctx, p, f) })
			}
		}
	}
	r.peer.Store(nil)
	if r.newDice().oneIn(2) { // otherwise the peer closes under its applications' hands
		cancel()
		apps.Wait()
	}
	r.expect(p.Shutdown(r.alive), api.ErrUnconfirmed)
	pause(ctx, 200*time.Millisecond)
	cancel()
	apps.Wait()
	r.stopConsumers()
}

func (r *run) stopConsumers() {
	for c := range r.consumers.Range {
		r.history.Stopped(c.(Consumer))
	}
	r.consumers.Clear()
}

// config names each process without a directory anew, as it is another sender.
func (r *run) config() peer.Config {
	config := r.node.config()
	if !r.node.stored {
		config.Name = r.newName()
	}
	return config
}

func (r *run) newName() string { return fmt.Sprint(r.node.name, r.serial.Add(1)) }
func (r *run) newDice() dice   { return newDice(r.seed, r.serial.Add(1)) }

// record passes on the result of a call, unless the process did not live to see it.
func (r *run) record(done func(error), err error) {
	if !r.dead.Load() {
		done(err)
	}
}

// send sends single messages and asynchronous bursts, for as long as faults begin.
func (r *run) send(ctx context.Context, p *peer.Peer, to api.Destination) {
	var waits sync.WaitGroup
	defer waits.Wait()
	for d := r.newDice(); pause(ctx, d.upTo(700*time.Millisecond)) && time.Since(r.began) < faultSpan; {
		for burst, n := pick(d, 1, 1, 2, 8), 0; n < burst && !r.dead.Load(); n++ {
			m := api.Text(r.newName())
			m.Mode = api.Persistent
			done := r.history.Sending(p.Name(), to, m.Text())
			finish := func(err error) {
				r.expect(err, api.ErrInDoubt, api.ErrUnattended, api.ErrQuota)
				r.record(done, err)
			}
			if burst == 1 {
				_, err := p.Send(ctx, to, m)
				finish(err)
			} else if receipt, err := p.SendAsync(ctx, to, m); err != nil {
				finish(err)
			} else {
				waits.Go(func() { finish(receipt.Wait(ctx)) })
			}
		}
	}
}

// subscribe tries until it succeeds, or else returns nil once ctx has ended.
func (r *run) subscribe(ctx context.Context, session *peer.Session, plan consumerPlan) (*peer.Consumer, Consumer) {
	var options []peer.SubscribeOption
	if plan.shared {
		options = append(options, peer.SharedDurable(plan.subscription))
	} else if plan.subscription != "" {
		options = append(options, peer.Durable(plan.subscription))
	}
	for wait := plan.after - time.Since(r.began); pause(ctx, wait) && !r.dead.Load(); wait = time.Second {
		c := Consumer{Name: r.newName(), From: plan.from, Subscription: plan.subscription, Mode: plan.mode}
		r.consumers.Store(c, nil)
		done := r.history.Subscribing(c)
		consumer, err := session.Subscribe(ctx, plan.from, options...)
		r.expect(err, api.ErrUnattended)
		if r.record(done, err); err == nil {
			return consumer, c
		}
	}
	return nil, Consumer{}
}

func (r *run) consume(ctx context.Context, p *peer.Peer, plan consumerPlan) {
	session := p.Session(plan.mode)
	consumer, c := r.subscribe(ctx, session, plan)
	if consumer == nil {
		return
	}
	r.unsubscribed.Add(-1)

	for d := r.newDice(); ; {
		batch := r.receive(ctx, consumer, c, pick(d, 1, 1, 4))
		if len(batch) == 0 {
			return
		}
		if plan.slow && !r.draining.Load() {
			pause(ctx, d.upTo(pick(d, 50*time.Millisecond, 50*time.Millisecond, 300*time.Millisecond, 5*time.Second)))
		}
		switch {
		case ctx.Err() != nil:
			return
		case plan.mode == peer.AutoAck:
		case plan.recovers && !r.draining.Load() && d.oneIn(4):
			r.expect(session.Recover(ctx))
		case plan.mode == peer.ClientAck:
			r.acknowledge(ctx, session, c, batch...)
		default:
			for _, i := range d.Perm(len(batch)) {
				r.acknowledge(ctx, session, c, batch[i])
			}
		}
	}
}

// receive waits for one message, and takes up to a number. It returns none at the end.
func (r *run) receive(ctx context.Context, consumer *peer.Consumer, c Consumer, most int) (batch []api.Message) {
	for len(batch) < most {
		var m api.Message
		var err error
		if len(batch) == 0 {
			m, err = consumer.Receive(ctx)
		} else {
			m, err = consumer.ReceiveWithin(10 * time.Millisecond)
		}
		if r.dead.Load() {
			return nil
		}
		if gap, ok := errors.AsType[*api.GapError](err); ok {
			if strings.Contains(gap.Reason, "retention") { // others are about transient messages, and excuse nothing here
				r.history.Gap(c, gap.Sender)
			}
		} else if r.expect(err, api.ErrNoMessage); err != nil {
			break
		} else {
			r.history.Delivered(c, m.Text(), m.Redelivered)
			batch = append(batch, m)
		}
	}
	return batch
}

func (r *run) acknowledge(ctx context.Context, session *peer.Session, c Consumer, covered ...api.Message) {
	if r.dead.Load() {
		return
	}
	var names []string
	for _, m := range covered {
		names = append(names, m.Text())
	}
	slices.Sort(names)
	done := r.history.Acknowledging(c, slices.Compact(names)...) // a lost lease can bring one twice
	err := session.Acknowledge(ctx, covered[0])
	r.expect(err, api.ErrInDoubt)
	r.record(done, err)
}

func (r *run) collectDeadLetters(ctx context.Context, p *peer.Peer, f feed) {
	consumer, err := p.Subscribe(ctx, f.deadLetters())
	if r.expect(err); err == nil {
		c := Consumer{Name: r.newName(), From: f.from, Subscription: f.subscription}
		r.expect(consumer.Listen(ctx, func(m api.Message) { r.history.DeadLettered(c, m.Text()) }))
	}
}
