package testnet

import (
	"errors"
	"net"
	"time"
)

// A deadline ends the waiting reads, or the waiting writes, of a stream.
type deadline struct {
	at    time.Time // zero for none
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (s *stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *stream) SetReadDeadline(t time.Time) error  { return s.setDeadline(&s.readBy, t) }
func (s *stream) SetWriteDeadline(t time.Time) error { return s.setDeadline(&s.writeBy, t) }

func (s *stream) setDeadline(d *deadline, t time.Time) error {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	if s.closed {
		return s.opError("set", net.ErrClosed)
	}
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: t}
	if !t.IsZero() {
		d.timer = time.AfterFunc(time.Until(t), s.wake)
	}
	return nil
}

// wake takes the lock so as not to slip between a waiter's check and its wait.
func (s *stream) wake() {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	s.changed.Broadcast()
}
