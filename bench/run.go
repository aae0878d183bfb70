package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"example.com/hubless/internal/lan"
)

// slack is how long a run may spend starting, draining and stopping.
const slack = 60 * time.Second

// The consumers' hosts follow these.
const (
	serverHost = 1
	senderHost = 2
)

// A measurement is the outcome of one run.
type measurement struct {
	rate        float64 // messages a second at the slowest consumer
	repairShare *float64
}

// A run is one setup at work on a LAN of its own.
type run struct {
	options
	setup   setup
	network *lan.LAN
	dir     string

	servers, consumers, senders group
}

// measure does one run. When it returns, all the run's processes have ended.
func measure(ctx context.Context, o options, s setup) (_ measurement, err error) {
	r := run{options: o, setup: s}
	links := o.workload.links
	links.Hosts = senderHost + o.workload.consumers
	if r.network, err = lan.New(links); err != nil {
		return measurement{}, err
	}
	defer func() { err = errors.Join(err, r.network.Close()) }()
	if r.dir, err = os.MkdirTemp("/dev/shm", "hubless-bench-"); err != nil {
		return measurement{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()

	limit := s.warmUp + o.window + slack
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run was not over after %v", limit))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer func() {
		abort(nil)
		slices.Concat(r.servers, r.consumers, r.senders).wait()
	}()

	if err := r.start(ctx, abort); err != nil {
		return measurement{}, err
	}
	rate, err := r.slowestRate(ctx)
	if err != nil {
		return measurement{}, err
	}
	sent, err := r.finish(ctx)
	return measurement{rate, sent.RepairShare}, err
}

// start starts each role once the one before is ready.
func (r *run) start(ctx context.Context, abort context.CancelCauseFunc) (err error) {
	if r.setup.prepare != nil {
		if err := r.setup.prepare(r.dir); err != nil {
			return err
		}
	}
	if r.setup.server {
		if r.servers, err = r.startRole(ctx, abort, roleServer, serverHost, 1); err != nil {
			return err
		}
	}
	if r.consumers, err = r.startRole(ctx, abort, roleConsumer, senderHost+1, r.workload.consumers); err != nil {
		return err
	}
	r.senders, err = r.startRole(ctx, abort, roleSender, senderHost, 1)
	return err
}

// startRole returns the processes that it started, even with an error.
func (r *run) startRole(ctx context.Context, abort context.CancelCauseFunc, role string, firstHost, count int) (group, error) {
	var started group
	for i := range count {
		host := firstHost + i
		args, err := r.setup.command(job{
			Role: role, Index: i, Size: r.workload.size, Consumers: r.workload.consumers,
			Addr: r.network.Addr(host), Server: r.network.Addr(serverHost), Dir: r.dir, Profiles: r.profile,
		})
		if err != nil {
			return started, err
		}
		p, err := startProcess(fmt.Sprintf("%s %d", role, i), r.network.Command(ctx, host, args[0], args[1:]...), abort)
		if err != nil {
			return started, err
		}
		started = append(started, p)
	}
	_, err := started.read(ctx)
	return started, err
}

func (r *run) slowestRate(ctx context.Context) (float64, error) {
	before, err := r.sampleAfter(ctx, r.setup.warmUp)
	if err != nil {
		return 0, err
	}
	after, err := r.sampleAfter(ctx, r.window)
	if err != nil {
		return 0, err
	}
	return slowestRate(before, after)
}

func (r *run) sampleAfter(ctx context.Context, delay time.Duration) ([]status, error) {
	select {
	case <-time.After(delay):
		return r.consumers.ask(ctx, askSample)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// slowestRate takes two samples of each consumer.
func slowestRate(before, after []status) (float64, error) {
	slowest := math.Inf(1)
	for i := range before {
		count := after[i].Count - before[i].Count
		if count == 0 {
			return 0, fmt.Errorf("consumer %d made no progress during the window", i)
		}
		slowest = min(slowest, float64(count)/time.Duration(after[i].Nanos-before[i].Nanos).Seconds())
	}
	return slowest, nil
}

// finish stops the sender, checks that every consumer got all that it sent, and
// lets the processes exit. It returns the sender's last status.
func (r *run) finish(ctx context.Context) (status, error) {
	sent, err := r.senders.ask(ctx, askFinish)
	if err != nil {
		return status{}, err
	}
	received, err := r.consumers.ask(ctx, askFinish)
	if err != nil {
		return status{}, err
	}
	for i, s := range received {
		if s.Count != sent[0].Count {
			return status{}, fmt.Errorf("consumer %d got %d of %d messages", i, s.Count, sent[0].Count)
		}
	}
	for _, g := range []group{r.senders, r.consumers, r.servers} {
		g.dismiss()
		g.wait()
	}
	return sent[0], context.Cause(ctx)
}
