package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

const (
	// drainTime bounds the printing of waiting messages after a signal, as a fast
	// sender never lets them run out.
	drainTime = time.Second
	// maxUnacknowledged bounds the printed messages that a crash brings back.
	maxUnacknowledged = 4096
)

// A receiver moves messages from a consumer to a printer.
type receiver struct {
	from     *peer.Consumer
	session  *peer.Session // nil for a plain topic subscription, which needs no acknowledgments
	kept     bool          // what is not taken waits for the next consumer
	to       *printer
	warnings *warnings
	count    int64 // zero is no limit

	printed        int64
	unacknowledged int
}

func (r *receiver) run(interrupt context.Context, timeout time.Duration) error {
	ctx := interrupt
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
		defer cancel()
	}
	err := r.copy(ctx, ctx)
	if err == nil && interrupt.Err() != nil && !r.kept {
		// Their sender has been told that the waiting messages arrived.
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
		defer cancel()
		err = r.copy(drain, ctx)
	}
	if flushErr := r.flush(); err == nil {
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
			if err := r.flush(); err != nil {
				return err
			}
			m, err = r.from.Receive(wait)
		}
		switch {
		case err == nil:
			err = r.print(&m)
		case errors.Is(err, api.ErrGap):
			// Where both outputs go to one place, the gap shows where it fell.
			flushErr := r.flush()
			r.warnings.add(err)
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

func (r *receiver) print(m *api.Message) error {
	if err := r.to.print(m); err != nil {
		r.session = nil // An acknowledgment would cover this message too.
		return err
	}
	if r.printed++; r.session != nil {
		if r.unacknowledged++; r.unacknowledged == maxUnacknowledged {
			return r.flush()
		}
	}
	return nil
}

// flush writes out what has been printed, and only then acknowledges it.
func (r *receiver) flush() error {
	if err := r.to.flush(); err != nil || r.session == nil || r.unacknowledged == 0 {
		return err
	}
	r.unacknowledged = 0
	// No signal or timeout cuts this short, and ClientAck needs no particular message.
	err := r.session.Acknowledge(context.Background(), api.Message{})
	if errors.Is(err, api.ErrInDoubt) {
		r.warnings.add(err)
		return nil
	}
	return err
}
