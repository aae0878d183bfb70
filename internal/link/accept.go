package link

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"example.com/hubless/internal/wire"
)

func (l *Links) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		raw, err := l.config.Endpoint.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // such as too many open files, which passes
			time.Sleep(50 * time.Millisecond)
			continue
		}
		handshakes <- struct{}{}
		l.work.Go(func() {
			ctx, cancel := context.WithTimeout(l.ctx, 2*Window)
			conn, err := l.greet(ctx, raw, tls.Server)
			cancel()
			<-handshakes
			if err == nil {
				_ = conn.within(l.ctx, l.serve)
			}
		})
	}
}

// serve answers calls until the link ends.
func (l *Links) serve(conn *Conn) error {
	for {
		if err := conn.SetDeadline(time.Now().Add(3 * keepIdle)); err != nil {
			return err
		}
		var service [1]byte
		if _, err := io.ReadFull(conn, service[:]); err != nil {
			return err
		}
		if err := conn.SetDeadline(time.Now().Add(Patience(wire.MaxRecordSize))); err != nil {
			return err
		}
		if handler := l.config.Services[Service(service[0])]; handler == nil || !handler(conn) {
			return io.EOF
		}
	}
}
