package peer

import (
	"context"
	"time"
)

// leaveWindow is how long a closing peer waits for the others to note its leaving.
const leaveWindow = time.Second

// Close drains the peer and leaves the cluster.
//
// It stops the consumers' supply, lets listeners finish what is buffered, and
// then does as [Peer.Flush], whose error it returns. Receive can still take what
// a consumer has buffered. Closing again returns the same result.
//
// Close waits for as long as a slow subscriber makes progress and holds up no
// other. Use [Peer.Shutdown] to bound that.
func (p *Peer) Close() error { return p.Shutdown(context.Background()) }

// Shutdown is Close, but gives up draining when ctx ends. Subscribers that lack
// messages then get a gap error.
func (p *Peer) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { p.abort(context.Cause(ctx)) })()
	p.closeOnce.Do(func() { go p.close() })
	<-p.closed
	p.trouble.wait()
	return p.closeErr
}

func (p *Peer) close() {
	defer close(p.closed)
	defer p.abort(nil)
	p.topics.Unsubscribe()
	p.listeners.wait(p.closing)
	p.closeErr = p.topics.Drain(p.closing)

	ctx, cancel := context.WithTimeout(p.closing, leaveWindow)
	defer cancel()
	p.registry.Leave(ctx)

	waitForTopics := p.topics.Stop()
	p.members.Close(ctx)
	p.registry.Close()
	_ = p.port.Close() // nothing is left to lose
	p.links.Close()
	waitForTopics()
}
