package registry

import (
	"context"
	"errors"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
)

const (
	// A peer that has just come up usually calls first, which saves a link.
	firstCallAfter = 250 * time.Millisecond
	retryAfter     = 100 * time.Millisecond
)

// follow keeps one peer and this one in step for as long as it is up. All
// changes made during one exchange share the next.
func (r *Registry) follow(ctx context.Context, p *remote, wake <-chan struct{}) {
	timer := time.NewTimer(firstCallAfter)
	defer timer.Stop()
	for {
		select {
		case <-wake:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		for r.behind(p) && ctx.Err() == nil {
			if err := r.call(ctx, p); err != nil {
				if errors.Is(err, link.ErrGone) {
					r.Members.Probe(p.card.Epoch)
				}
				timer.Reset(retryAfter)
				break
			}
		}
	}
}

func (r *Registry) behind(p *remote) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return p.confirmed < r.own.version || p.replica.version < max(p.rumoured, 1) || p.told < p.replica.version
}

func (r *Registry) call(ctx context.Context, p *remote) error {
	ctx, cancel := context.WithTimeout(ctx, link.Window)
	defer cancel()
	return r.Links.Call(ctx, p.card, link.Registry, func(conn *link.Conn) error {
		if err := r.write(conn); err != nil {
			return err
		}
		leaving, err := r.read(conn)
		if leaving {
			r.Members.Left(p.card.Epoch)
		}
		return err
	})
}

// Serve is the link.Handler for the other side of a call.
func (r *Registry) Serve(conn *link.Conn) (reusable bool) {
	leaving, err := r.read(conn)
	if err == nil {
		err = r.write(conn)
	}
	if leaving {
		r.Members.Left(conn.Peer.Epoch)
	}
	return err == nil
}

// errDown ends a link that was kept while its peer went down. A fresh one brings it up.
var errDown = errors.New("the peer is not up")

func (r *Registry) write(conn *link.Conn) error {
	r.mu.Lock()
	p := r.remotes[conn.Peer.Epoch]
	if p == nil || p.stop == nil {
		r.mu.Unlock()
		return errDown
	}
	update := r.own.since(p.confirmed)
	update.Have, update.Salt, update.Leaving = p.replica.version, p.salt, r.leaving
	p.told = update.Have // if this is lost, the other side asks again
	r.mu.Unlock()
	return wire.WriteFrame(conn, &update)
}

func (r *Registry) read(conn *link.Conn) (leaving bool, err error) {
	var update wire.Update
	if err := wire.ReadFrame(conn, &update); err != nil {
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.remotes[conn.Peer.Epoch]
	if p == nil || p.stop == nil {
		return false, errDown
	}
	if added, removed := p.replica.merge(&update); len(added)+len(removed) > 0 || update.Salt != p.theirSalt {
		p.theirSalt = update.Salt
		for _, l := range r.Listeners {
			l.Changed(p.card, update.Salt, added, removed)
		}
	}
	// Its word may be older than the last, or it may have dropped our records.
	// Either way, believing it costs at most one more exchange.
	if p.confirmed = min(update.Have, r.own.version); p.confirmed < r.own.version && update.Have > 0 {
		p.nudge()
	}
	p.late = false
	r.progressed()
	return update.Leaving, nil
}
