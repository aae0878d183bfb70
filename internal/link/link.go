// Package link connects two peers by TLS 1.3, on demand.
//
// The handshake proves that the other side holds the cluster key now. Then each
// side sends a greeting, and the dialler makes calls: a service byte, followed
// by whatever that service exchanges.
package link

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
)

// A Service is what a call is for.
type Service byte

// The services.
const (
	Gossip   Service = iota + 1 // memberlist's streams
	Registry                    // one exchange of wire.Update each way
	Catalog                     // durable subscriptions and declarations
	Lease                       // wire.LeaseFrame both ways, until the link ends
	Move                        // a queue's messages change holder
	Fetch                       // a durable subscriber reads topic logs
	Copy                        // a keeper or home is given topic logs
)

const (
	// Window is how long a peer may take to answer and still count as reachable.
	Window = 3 * time.Second
	// An unused link is closed by its dialler after keepIdle.
	keepIdle = 10 * time.Second
	// maxHandshakes bounds the connections that have not yet proved the key.
	maxHandshakes = 512
)

// A Conn is a link whose other end has greeted.
type Conn struct {
	net.Conn
	Peer wire.Card
	raw  net.Conn
}

// Close skips TLS's closing alert, which could wait for a stalled peer. Frames
// carry their length, so truncation shows without it.
func (c *Conn) Close() error { return c.raw.Close() }

// A Handler serves one call, and reports whether the link can take another.
type Handler func(*Conn) (reusable bool)

// Config is what Links needs of its peer.
type Config struct {
	Host     multicast.Host
	Endpoint multicast.Endpoint
	TLS      *tls.Config
	// Greeting gives ours, and Admit takes or refuses theirs.
	Greeting func() wire.Greeting
	Admit    func(*wire.Greeting) error
	Services map[Service]Handler
}

// Links is one peer's links.
type Links struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu   sync.Mutex
	idle map[wire.Epoch]*idleConn
}

// Start begins accepting links.
func (l *Links) Start(config Config) {
	l.config, l.idle = config, map[wire.Epoch]*idleConn{}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.work.Go(l.accept)
}

// Close ends every link. The endpoint must be closed first.
func (l *Links) Close() {
	if l.cancel == nil {
		return // never started
	}
	l.cancel()
	l.mu.Lock()
	for _, idle := range l.idle {
		idle.timer.Stop()
		_ = idle.Close()
	}
	l.idle = nil
	l.mu.Unlock()
	l.work.Wait()
}

// greet runs the handshake and the greetings.
func (l *Links) greet(ctx context.Context, raw net.Conn, secure func(net.Conn, *tls.Config) *tls.Conn) (*Conn, error) {
	conn := &Conn{Conn: secure(raw, l.config.TLS), raw: raw}
	err := conn.within(ctx, func(*Conn) error {
		var theirs wire.Greeting
		if err := wire.WriteFrame(conn, l.config.Greeting()); err != nil {
			return err
		}
		if err := wire.ReadFrame(conn, &theirs); err != nil {
			return err
		}
		conn.Peer = theirs.Card
		return l.config.Admit(&theirs)
	})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// within runs f, and closes the link if f fails or ctx ends first.
func (c *Conn) within(ctx context.Context, f func(*Conn) error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	err := f(c)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = c.Close()
	}
	return err
}
