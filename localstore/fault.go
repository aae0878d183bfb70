package localstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"example.com/hubless/api"
)

// A fault is the first thing that went wrong with a store. It needs no lock,
// so Pebble's goroutines can set it whatever they hold.
type fault struct {
	dir    string
	ctx    context.Context // ends with the failure as its cause
	cancel context.CancelCauseFunc
}

func newFault(dir string) *fault {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &fault{dir: dir, ctx: ctx, cancel: cancel}
}

func (f *fault) err() error {
	if f.ctx.Err() == nil {
		return nil
	}
	return context.Cause(f.ctx)
}

// check fails the store unless cause is nil, and returns the first failure.
func (f *fault) check(cause error) error {
	switch {
	case cause == nil:
	case errors.Is(cause, api.ErrDamaged):
		f.cancel(fmt.Errorf("%w: %w", api.ErrStoreFailed, cause))
	case pebble.IsCorruptionError(cause):
		return f.check(damaged(f.dir, cause))
	default:
		f.cancel(fmt.Errorf("%w: %q: %w: check the disk and its free space, then open the store again",
			api.ErrStoreFailed, f.dir, cause))
	}
	return f.err()
}

// sleep returns early if the store fails.
func (f *fault) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-f.ctx.Done():
	}
}

func damaged(dir string, cause error) error {
	return fmt.Errorf("%w: %q: %w: restore it from a backup, or move it away to start empty", api.ErrDamaged, dir, cause)
}
