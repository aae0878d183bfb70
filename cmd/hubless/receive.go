package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// drainTime bounds the printing of waiting messages after a signal, as a fast
// sender never lets them run out.
const drainTime = time.Second

func receiveCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "receive DESTINATION",
		Short: "Print the messages sent to a topic",
		Long: `Print the body of each message sent to a topic, one to a line. Map and stream
bodies are printed as JSON. In DESTINATION, * matches one segment and > the rest.

"ready" on standard error means that whatever is sent from then on will arrive.
If messages may have been lost, a line there names their sender, and printing goes on.`,
		Example: `  hubless receive prices.nasdaq
  hubless receive 'logs.>' | grep ERROR
  hubless receive --count 1 --timeout 10s --json 'alerts.*'`,
		Args: destinationAnd(0),
	}
	count := cmd.Flags().Int64("count", 0, "exit after `N` messages, and with code 1 if fewer came (default: no limit)")
	timeout := cmd.Flags().Duration("timeout", 0, "stop this `DURATION` after \"ready\", such as 10s (default: never)")
	asJSON := cmd.Flags().Bool("json", false, "print each message as a JSON object with its headers and properties")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pattern, err := parsePattern(args[0])
		if err := errors.Join(err, positive(cmd, "count", *count), positive(cmd, "timeout", *timeout)); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) error {
			consumer, err := p.Subscribe(cmd.Context(), pattern)
			if err != nil {
				return err
			}
			announceReady(cmd)
			warn := func(err error) { report(cmd.ErrOrStderr(), err) }
			r := receiver{from: consumer, to: newPrinter(cmd.OutOrStdout(), *asJSON, warn), warn: warn, count: *count}
			return r.run(cmd.Context(), *timeout)
		})
	}
	return cmd
}

// positive refuses a flag that was given as zero or less.
func positive[T ~int | ~int64](cmd *cobra.Command, flag string, value T) error {
	if value <= 0 && cmd.Flags().Changed(flag) {
		return fmt.Errorf("--%s is %v: give more than zero, or leave it out", flag, value)
	}
	return nil
}

// A receiver moves messages from a consumer to a printer.
type receiver struct {
	from    *peer.Consumer
	to      *printer
	warn    func(error)
	count   int64 // zero is no limit
	printed int64
}

func (r *receiver) run(interrupt context.Context, timeout time.Duration) error {
	ctx := interrupt
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
		defer cancel()
	}
	err := r.copy(ctx, ctx)
	if err == nil && interrupt.Err() != nil {
		// Their sender has been told that the waiting messages arrived.
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
		defer cancel()
		err = r.copy(drain, ctx)
	}
	if flushErr := r.to.flush(); err == nil {
		err = flushErr
	}
	switch {
	case closedPipe(err):
		return nil // The reader has all that it wants.
	case err == nil && r.printed < r.count:
		return fmt.Errorf("%w, with %d of %d messages received", context.Cause(ctx), r.printed, r.count)
	}
	return err
}

// copy prints messages until the count is reached, or work ends, or none is
// waiting and wait has ended.
func (r *receiver) copy(work, wait context.Context) error {
	for (r.count == 0 || r.printed < r.count) && work.Err() == nil {
		m, err := r.from.ReceiveWithin(0)
		if errors.Is(err, api.ErrNoMessage) {
			if err := r.to.flush(); err != nil {
				return err
			}
			m, err = r.from.Receive(wait)
		}
		switch {
		case err == nil:
			err = r.to.print(&m)
			r.printed++
		case errors.Is(err, api.ErrGap):
			// Where both outputs go to one place, the gap shows where it fell.
			flushErr := r.to.flush()
			r.warn(err)
			err = flushErr
		case wait.Err() != nil:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
