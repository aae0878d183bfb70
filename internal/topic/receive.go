package topic

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

// Forever makes Receive wait for as long as its context lasts.
const Forever time.Duration = -1

// Receive fills m with the next message, waiting for at most patience.
func (s *Subscription) Receive(ctx context.Context, patience time.Duration, m *api.Message) error {
	var deadline time.Time
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if s.occupied == 0 {
			if patience > 0 && deadline.IsZero() {
				deadline = time.Now().Add(patience)
			} else if patience > 0 { // what ended the last wait had expired
				patience = max(time.Until(deadline), 0)
			}
			if err := s.await(ctx, patience); err != nil {
				return err
			}
		}
		priority, b := s.front()
		var gap error
		if b.gap != nil {
			gap = b.gap
		}
		found := gap == nil && s.read(b)
		if found {
			*m = b.reader.Message
		}
		if s.taken++; b.done() {
			s.pop(priority)
		}
		if found || gap != nil {
			if s.occupied != 0 {
				s.signal() // for the next receiver, if several wait
			}
			return gap
		}
	}
}

// await returns nil once the buffer is not empty. It releases s.mu meanwhile.
func (s *Subscription) await(ctx context.Context, patience time.Duration) (err error) {
	var timeout <-chan time.Time
	if patience > 0 {
		timeout = time.After(patience)
	}
	for s.occupied == 0 {
		switch {
		case err != nil:
			return err
		case s.isEnded:
			return api.ErrClosed
		case patience == 0:
			return api.ErrNoMessage
		}
		s.sleepers++
		s.mu.Unlock()
		select {
		case <-s.arrived:
		case <-s.ended:
		case <-timeout:
			patience = 0
		case <-ctx.Done():
			err = ctx.Err()
		}
		s.mu.Lock()
		s.sleepers--
	}
	return nil
}

// front returns the batch to take from next, ready to read.
func (s *Subscription) front() (priority int, b *batch) {
	priority = bits.Len16(s.occupied) - 1
	if b = &s.queues[priority].batches[s.queues[priority].head]; b.reader == nil {
		if b.reader, s.spare = s.spare, nil; b.reader == nil {
			b.reader = &wire.Reader{Message: api.Message{DeliveryCount: 1}}
		}
		b.reader.Message.ID.Origin, b.reader.Message.Sender = b.from.Epoch, b.from.Name
	}
	return priority, b
}

func (b *batch) done() bool { return len(b.records) == 0 && !b.reader.More() }

// read decodes a batch's next message, and reports whether it is to be delivered.
func (s *Subscription) read(b *batch) bool {
	r := b.reader
	var err error
	if !r.More() {
		size := wire.RecordSize(b.records)
		err, b.records = r.Open(b.records[:size]), b.records[size:]
	}
	if err != nil || r.Next() != nil {
		s.engine.Port.Drops.Malformed.Add(1)
		return false
	}
	if r.Deadline == 0 {
		r.Message.Expiration = time.Time{}
		return true
	}
	now := time.Now()
	remaining := r.Deadline + b.clockOffset - now.Sub(s.engine.started)
	r.Message.Expiration = now.Add(remaining)
	return remaining > 0
}

// Listen passes on messages and gaps until Receive would fail.
func (s *Subscription) Listen(ctx context.Context, handle func(api.Message), gap func(error)) error {
	s.addListeners(1)
	defer s.addListeners(-1)
	for ctx.Err() == nil {
		var m api.Message
		if err := s.Receive(ctx, Forever, &m); errors.Is(err, api.ErrGap) {
			gap(err)
		} else if err != nil {
			return err
		} else {
			handle(m)
			s.borrowFor(ctx, handle)
		}
	}
	return ctx.Err()
}

func (s *Subscription) addListeners(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners += count
	s.recalled.Store(true)
}

// borrowFor lets a lone listener work through a batch without taking the lock for
// each message. What is left when it is recalled goes back to the front.
func (s *Subscription) borrowFor(ctx context.Context, handle func(api.Message)) {
	s.mu.Lock()
	if s.occupied == 0 || s.listeners > 1 {
		s.mu.Unlock()
		return
	}
	priority, front := s.front()
	b := *front
	if b.gap != nil {
		s.mu.Unlock()
		return
	}
	s.pop(priority)
	s.spare, s.lent, s.borrowed = nil, true, priority
	s.recalled.Store(false)
	s.mu.Unlock()

	defer func() { // also if the handler panics
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.taken, s.lent = s.taken+1, false; b.done() {
			s.spare = b.reader
		} else if !s.discarded {
			s.unpop(priority, b)
		}
	}()
	for !b.done() && !s.recalled.Load() && ctx.Err() == nil {
		if s.read(&b) {
			handle(b.reader.Message)
		}
	}
}
