package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"example.com/hubless/internal/wire"
)

// ErrGone means that a peer's host answered, but the peer no longer runs there.
var ErrGone = errors.New("the peer's process has ended")

type idleConn struct {
	*Conn
	timer *time.Timer
}

// Open returns a link of the caller's own to whichever peer is at addr, with a
// call to service begun.
func (l *Links) Open(ctx context.Context, addr netip.AddrPort, service Service) (*Conn, error) {
	conn, err := l.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return conn, conn.within(ctx, service.begin)
}

// Reach makes a fresh link to a peer, which proves it alive, and keeps the link for Call.
func (l *Links) Reach(ctx context.Context, to *wire.Card) error {
	conn, err := l.dialPeer(ctx, to)
	if err == nil {
		l.keep(conn)
	}
	return err
}

// Call runs one exchange with a peer. The exchange is run again if a kept link
// turns out to be dead, so it must be safe to repeat.
func (l *Links) Call(ctx context.Context, to *wire.Card, service Service, exchange func(*Conn) error) (err error) {
	call := func(conn *Conn) error {
		if err := service.begin(conn); err != nil {
			return err
		}
		return exchange(conn)
	}
	conn := l.take(to.Epoch)
	if conn == nil || conn.within(ctx, call) != nil {
		if conn, err = l.dialPeer(ctx, to); err != nil {
			return err
		}
		if err := conn.within(ctx, call); err != nil {
			return err
		}
	}
	_ = conn.SetDeadline(time.Time{}) // the exchange may have set one
	l.keep(conn)
	return nil
}

// OpenPeer is Open, for one particular peer.
func (l *Links) OpenPeer(ctx context.Context, to *wire.Card, service Service) (*Conn, error) {
	conn, err := l.dialPeer(ctx, to)
	if err != nil {
		return nil, err
	}
	return conn, conn.within(ctx, service.begin)
}

// Patience is how long to allow for a call that moves some bytes and stores them.
func Patience(bytes int) time.Duration {
	const slowestRate = 100 << 10
	return 2*Window + time.Duration(bytes/slowestRate)*time.Second
}

func (s Service) begin(conn *Conn) error {
	_, err := conn.Write([]byte{byte(s)})
	return err
}

func (l *Links) dialPeer(ctx context.Context, to *wire.Card) (*Conn, error) {
	conn, err := l.dial(ctx, to.Addr)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrGone
	} else if err == nil && conn.Peer.Epoch != to.Epoch {
		l.keep(conn)
		return nil, ErrGone
	}
	return conn, err
}

// dial starts afresh when a connection is slow to open, because TCP waits a
// whole second before it repeats a lost SYN.
func (l *Links) dial(ctx context.Context, addr netip.AddrPort) (*Conn, error) {
	for patience := 100 * time.Millisecond; ; patience += patience / 2 {
		attempt, cancel := context.WithTimeout(ctx, patience)
		raw, err := l.config.Host.Dial(attempt, addr)
		cancel()
		if err == nil {
			return l.greet(ctx, raw, tls.Client)
		}
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (l *Links) take(epoch wire.Epoch) *Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	idle := l.idle[epoch]
	if idle == nil {
		return nil
	}
	delete(l.idle, epoch)
	idle.timer.Stop()
	return idle.Conn
}

func (l *Links) keep(conn *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle == nil {
		_ = conn.Close()
		return
	}
	epoch := conn.Peer.Epoch
	if old := l.idle[epoch]; old != nil {
		old.timer.Stop()
		_ = old.Close()
	}
	l.idle[epoch] = &idleConn{conn, time.AfterFunc(keepIdle, func() {
		if idle := l.take(epoch); idle != nil {
			_ = idle.Close()
		}
	})}
}
