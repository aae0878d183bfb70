package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"
)

const (
	backlogName     = "backlog"
	backlogMessages = 10_000_000
	backlogSize     = 128
	// backlogStep is how many times larger the second backlog is.
	backlogStep = 10

	// A backlog's run is given up if it moves less than this in a second.
	backlogFloorMessages = 5000
	backlogFloorBytes    = 2 << 20
)

// A backlogResult is the life of one backlog. Rates are messages a second, and
// times to reopen run from the start of the process until its peer is open.
type backlogResult struct {
	Messages        uint64  `json:"messages"`
	StoreRate       float64 `json:"store_rate"`
	DrainRate       float64 `json:"drain_rate"`
	ReopenKilled    float64 `json:"reopen_after_kill_seconds"`
	ReopenClosed    float64 `json:"reopen_seconds"`
	SenderPeakRSS   int64   `json:"sender_peak_rss"` // in bytes, while storing
	HolderPeakRSS   int64   `json:"holder_peak_rss"` // the larger of the two that reopen
	ConsumerPeakRSS int64   `json:"consumer_peak_rss"`
}

type backlogReport struct {
	Workload string `json:"workload"`
	// Ratio is the larger backlog's rate over the smaller's, in storing or
	// draining, whichever is worse.
	Ratio   float64         `json:"ratio"`
	Results []backlogResult `json:"results"`

	description string
}

// compareBacklogs shows whether Hubless slows down or grows with its backlog.
func compareBacklogs(ctx context.Context, o options) (backlogReport, error) {
	smaller := o
	smaller.workload.Messages /= backlogStep
	small, err := measureBacklog(ctx, smaller)
	if err != nil {
		return backlogReport{}, err
	}
	large, err := measureBacklog(ctx, o)
	return newBacklogReport(o.workload, small, large), err
}

func newBacklogReport(w workload, small, large backlogResult) backlogReport {
	ratio := min(large.StoreRate/small.StoreRate, large.DrainRate/small.DrainRate)
	return backlogReport{w.name, ratio, []backlogResult{small, large}, w.String()}
}

// measureBacklog stores, is killed, reopens, closes, reopens and drains. The kill
// comes straight after the last send, when there is most to recover.
func measureBacklog(ctx context.Context, o options) (backlogResult, error) {
	messages := o.workload.Messages
	fmt.Fprintln(os.Stderr, "a backlog of", messages, "messages")
	floor := max(1, min(backlogFloorMessages, backlogFloorBytes/o.workload.Size))
	limit := slack + time.Duration(messages/uint64(floor))*time.Second
	b := backlogResult{Messages: messages}
	err := withRun(ctx, o, hublessSystem{}.setups(o.workload)[0], limit, func(ctx context.Context, r *run) error {
		if err := b.store(ctx, r); err != nil {
			return fmt.Errorf("store: %w", err)
		}
		if err := b.reopen(ctx, r, &b.ReopenKilled, func() error { return nil }); err != nil {
			return fmt.Errorf("reopen after SIGKILL: %w", err)
		}
		if err := b.reopen(ctx, r, &b.ReopenClosed, func() error { return b.drain(ctx, r) }); err != nil {
			return fmt.Errorf("reopen and drain: %w", err)
		}
		return nil
	})
	return b, err
}

func (b *backlogResult) store(ctx context.Context, r *run) error {
	sender, err := r.startRole(ctx, roleSender, senderHost, 1)
	if err != nil {
		return err
	}
	if b.StoreRate, b.SenderPeakRSS, err = b.complete(ctx, sender); err != nil {
		return err
	}
	return sender[0].kill()
}

// reopen opens the sender's directory for as long as meanwhile takes.
func (b *backlogResult) reopen(ctx context.Context, r *run, seconds *float64, meanwhile func() error) error {
	start := time.Now()
	holder, err := r.startRole(ctx, roleServer, senderHost, 1)
	if err != nil {
		return err
	}
	*seconds = time.Since(start).Seconds()
	if err := meanwhile(); err != nil {
		return err
	}
	last, err := holder.ask(ctx, askFinish)
	if err != nil {
		return err
	}
	b.HolderPeakRSS = max(b.HolderPeakRSS, last[0].PeakRSS)
	holder.dismiss()
	return context.Cause(ctx)
}

func (b *backlogResult) drain(ctx context.Context, r *run) error {
	consumer, err := r.startRole(ctx, roleConsumer, senderHost+1, 1)
	if err != nil {
		return err
	}
	if b.DrainRate, b.ConsumerPeakRSS, err = b.complete(ctx, consumer); err != nil {
		return err
	}
	consumer.dismiss()
	return context.Cause(ctx)
}

// complete waits until a process has sent or received the whole backlog.
func (b *backlogResult) complete(ctx context.Context, g group) (rate float64, peakRSS int64, err error) {
	last, err := g.ask(ctx, askFinish)
	if err != nil {
		return 0, 0, err
	}
	if last[0].Count != b.Messages {
		return 0, 0, fmt.Errorf("%s counted %d of %d messages", g[0].name, last[0].Count, b.Messages)
	}
	rate, err = slowestRate([]status{g[0].ready}, last)
	return math.Round(rate), last[0].PeakRSS, err
}

func (r backlogReport) String() string {
	const mebibyte = 1 << 20
	lines := []string{r.Workload + ": " + r.description, "",
		"  messages   stored/s  drained/s   reopen  after SIGKILL   peak MiB: sender  holder  consumer"}
	for _, b := range r.Results {
		lines = append(lines, fmt.Sprintf("%10d %10.0f %10.0f %6.2f s %12.2f s %18d %7d %9d",
			b.Messages, b.StoreRate, b.DrainRate, b.ReopenClosed, b.ReopenKilled,
			b.SenderPeakRSS/mebibyte, b.HolderPeakRSS/mebibyte, b.ConsumerPeakRSS/mebibyte))
	}
	lines = append(lines, "", fmt.Sprintf("The larger backlog moves at no less than %.2f times the rate of the smaller.", r.Ratio))
	return strings.Join(lines, "\n")
}
