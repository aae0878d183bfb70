package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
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

// A measurement is the outcome of one window.
type measurement struct {
	rate        float64 // messages a second at the slowest consumer
	repairShare *float64
	settings    string // the setup's, and the server's note
}

// A run is one setup at work on a LAN of its own.
type run struct {
	options
	setup   setup
	network *lan.LAN
	dir     string
	started group
	abort   context.CancelCauseFunc // ends the run when a process fails

	servers, consumers, senders group
}

// withRun makes a LAN and a directory for do, and gives it limited time. When it
// returns, all the processes that do started have ended.
func withRun(ctx context.Context, o options, s setup, limit time.Duration, do func(context.Context, *run) error) (err error) {
	r := &run{options: o, setup: s}
	links := o.workload.links
	links.Hosts = senderHost + o.workload.Consumers
	if r.network, err = lan.New(links); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.network.Close()) }()
	parent := "/dev/shm"
	if o.workload.stored() {
		parent = o.disk
	}
	if r.dir, err = os.MkdirTemp(parent, "hubless-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()
	if s.prepare != nil {
		if err := s.prepare(r.dir); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run was not over after %v", limit))
	defer cancel()
	ctx, r.abort = context.WithCancelCause(ctx)
	defer func() {
		r.abort(nil)
		r.started.wait()
	}()
	return do(ctx, r)
}

// measure does one run, and measures so many windows back to back.
func measure(ctx context.Context, o options, s setup, windows int) (measurements []measurement, err error) {
	limit := s.warmUp + time.Duration(windows)*o.window + slack
	err = withRun(ctx, o, s, limit, func(ctx context.Context, r *run) error {
		settings, err := r.start(ctx)
		if err != nil {
			return err
		}
		rates, err := r.slowestRates(ctx, windows)
		if err != nil {
			return err
		}
		sent, err := r.finish(ctx)
		for _, rate := range rates {
			measurements = append(measurements, measurement{rate, sent.RepairShare, settings})
		}
		return err
	})
	return measurements, err
}

// start starts each role once the one before is ready. It returns the settings in use.
func (r *run) start(ctx context.Context) (settings string, err error) {
	settings = r.setup.settings
	if r.setup.server {
		if r.servers, err = r.startRole(ctx, roleServer, serverHost, 1); err != nil {
			return "", err
		}
		if note := r.servers[0].ready.Note; note != "" {
			settings += ", " + note
		}
	}
	if r.consumers, err = r.startRole(ctx, roleConsumer, senderHost+1, r.workload.Consumers); err != nil {
		return "", err
	}
	r.senders, err = r.startRole(ctx, roleSender, senderHost, 1)
	return settings, err
}

// startRole returns once the processes are ready. They are killed when ctx ends.
func (r *run) startRole(ctx context.Context, role string, firstHost, count int) (group, error) {
	var g group
	for i := range count {
		host := firstHost + i
		args, err := r.setup.command(job{
			load: r.workload.load, Role: role, Index: i,
			Addr: r.network.Addr(host), Server: r.network.Addr(serverHost), Dir: r.dir, Profiles: r.profile,
		})
		if err != nil {
			return nil, err
		}
		p, err := startProcess(fmt.Sprintf("%s %d", role, i), r.network.Command(ctx, host, args[0], args[1:]...), r.abort)
		if err != nil {
			return nil, err
		}
		g, r.started = append(g, p), append(r.started, p)
	}
	statuses, err := g.read(ctx)
	for i, s := range statuses {
		g[i].ready = s
	}
	return g, err
}

func (r *run) slowestRates(ctx context.Context, windows int) ([]float64, error) {
	before, err := r.sampleAfter(ctx, r.setup.warmUp)
	if err != nil {
		return nil, err
	}
	rates := make([]float64, windows)
	for i := range rates {
		after, err := r.sampleAfter(ctx, r.window)
		if err != nil {
			return nil, err
		}
		if rates[i], err = slowestRate(before, after); err != nil {
			return nil, err
		}
		before = after
	}
	return rates, nil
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
	}
	return sent[0], context.Cause(ctx)
}
