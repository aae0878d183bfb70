package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/hubless/api"
)

// leaveWindow is how long a closing peer waits for the others to note its leaving.
const leaveWindow = time.Second

// Close drains the peer and leaves the cluster.
//
// It stops the consumers' supply, lets listeners finish, and then does as
// [Peer.Flush], whose error it returns. Stored messages go to a keeper if one is
// live, or else to live consumers if they can finish within half a minute. What
// stays in the directory is no error: [Peer.Backlog] lists it. Receive can still take
// what a plain topic subscription has buffered. Closing again returns the same result.
//
// Close waits for as long as a slow subscriber makes progress and holds up no
// other. Use [Peer.Shutdown] to bound that.
func (p *Peer) Close() error { return p.Shutdown(context.Background()) }

// Shutdown is Close, but gives up draining when ctx ends. Subscribers that lack
// transient messages then get a gap error.
func (p *Peer) Shutdown(ctx context.Context) error {
	if ctx.Err() != nil {
		p.abort(context.Cause(ctx))
	}
	defer context.AfterFunc(ctx, func() { p.abort(context.Cause(ctx)) })()
	p.closeOnce.Do(func() { go p.close() })
	<-p.closed
	p.trouble.wait()
	return p.closeErr
}

// Err says why the peer has stopped by itself, or is nil. That happens when its disk
// fails, or when an older peer turns out to run on a copy of its directory.
func (p *Peer) Err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return p.env.Store.Err()
}

func (p *Peer) fail(err error) {
	if p.failure.CompareAndSwap(nil, &err) {
		p.abort(err)
		if p.opened.Load() { // otherwise Open sees the failure, and closes
			p.trouble.add(fmt.Errorf("this peer has stopped: %w", err))
			p.closeOnce.Do(func() { go p.close() })
		}
	}
}

// explain adds to api.ErrClosed why the peer has stopped, if it did so by itself.
func (p *Peer) explain(err error) error {
	if cause := p.failure.Load(); cause != nil && errors.Is(err, api.ErrClosed) {
		return fmt.Errorf("%w: %w", err, *cause)
	}
	return err
}

func (p *Peer) close() {
	defer close(p.closed)
	defer p.abort(nil)
	p.durables.Deafen()
	p.topics.Unsubscribe()
	p.consumers.close(p.closing)
	p.queues.Refuse()
	drained := errors.Join(p.durables.Drain(p.closing), p.topics.Drain(p.closing), p.queues.Drain(p.closing))

	ctx, cancel := context.WithTimeout(p.closing, leaveWindow)
	defer cancel()
	p.registry.Leave(ctx)
	p.disconnect(ctx)
	stored := p.env.Store.Close()
	if failure := p.failure.Load(); failure != nil {
		stored = *failure
	}
	p.closeErr = cmp.Or(stored, drained)
}

// disconnect ends all traffic and background work.
func (p *Peer) disconnect(ctx context.Context) {
	p.stop()
	waitForTopics := p.topics.Stop()
	p.members.Close(ctx)
	p.registry.Close()
	_ = p.port.Close() // nothing is left to lose
	p.links.Close()
	waitForTopics()
	p.env.Wait()
}
