package testnet

import (
	"slices"
	"sync"

	"example.com/hubless/multicast"
)

// A socket holds the datagrams that have arrived and are not yet read. Their
// charges total at most limit, unless there is only one.
type socket struct {
	changed       sync.Cond // on the network's lock
	queue         []*packet
	charge, limit int
	closed        bool
}

func newSocket(h *Host) *socket {
	return &socket{changed: sync.Cond{L: &h.network.mu}, limit: h.link.bufferLimit()}
}

// put adds a packet if there is room. The caller holds the lock.
func (s *socket) put(p *packet) {
	charge := s.charge + len(p.data) + bufferOverhead
	if charge > s.limit && len(s.queue) > 0 {
		return
	}
	s.queue, s.charge = append(s.queue, p), charge
	s.changed.Signal()
}

// close discards the queue and ends serve. The caller holds the lock.
func (s *socket) close() {
	s.closed, s.queue = true, nil
	s.changed.Signal()
}

// take waits for packets and swaps them for an empty queue. It returns none
// once the socket is closed.
func (s *socket) take(empty []*packet) []*packet {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for len(s.queue) == 0 && !s.closed {
		s.changed.Wait()
	}
	packets := s.queue
	s.queue, s.charge = empty, 0
	return packets
}

// serve passes batches to h until the socket is closed. As with a real socket,
// each batch overwrites the one before, which exposes a handler that keeps data.
func (s *socket) serve(h multicast.Handler) {
	var (
		packets []*packet
		batch   []multicast.Datagram
		memory  []byte
	)
	for {
		if packets = s.take(emptied(packets)); len(packets) == 0 {
			return
		}
		size := 0
		for _, p := range packets {
			size += len(p.data)
		}
		batch, memory = batch[:0], slices.Grow(memory[:0], size)
		for _, p := range packets {
			start := len(memory)
			memory = append(memory, p.data...)
			batch = append(batch, multicast.Datagram{Data: slices.Clip(memory[start:]), From: p.source})
		}
		h(batch)
	}
}
