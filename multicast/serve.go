package multicast

import (
	"errors"
	"net"
	"slices"
	"time"
)

const (
	// largestRead fits any UDP payload and any coalesced batch, so that nothing
	// is truncated, which Windows would report as an error.
	largestRead = 64 << 10

	// maxReadPause is the longest wait before reading a failing socket again.
	maxReadPause = 100 * time.Millisecond
)

// A reader takes datagrams from one socket. One goroutine owns it.
type reader interface {
	// read waits for datagrams, which are valid until the next call.
	read() ([]Datagram, error)
	// release frees the reader's memory.
	release()
}

func (e *endpoint) Serve(h Handler) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.handler = h
	e.startReaders()
}

// receiveFrom takes over a socket, sizes its buffer and has its datagrams passed
// to the handler, as soon as there is one.
func (e *endpoint) receiveFrom(conn *net.UDPConn, onlyLoopback bool) (socket, error) {
	capacity, err := growReceiveBuffer(conn, e.host.receiveBuffer)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if e.capacity == 0 || capacity < e.capacity {
		e.capacity = capacity
	}
	s, err := e.adopt(conn)
	if err != nil {
		return nil, err
	}
	r := s.newReader(capacity)
	e.unserved = append(e.unserved, func() { readLoop(r, e.handler, onlyLoopback, e.done) })
	e.startReaders()
	return s, nil
}

func (e *endpoint) startReaders() {
	if e.handler == nil {
		return
	}
	for _, loop := range e.unserved {
		e.readers.Go(loop)
	}
	e.unserved = nil
}

// readLoop passes datagrams to h until done is closed. It leaves out those that
// no endpoint sends. No error ends it, since an interface can come back.
func readLoop(r reader, h Handler, onlyLoopback bool, done <-chan struct{}) {
	defer r.release()
	unwanted := func(d Datagram) bool {
		return len(d.Data) == 0 || len(d.Data) > MaxDatagram || onlyLoopback && !d.From.Addr().IsLoopback()
	}
	var pause time.Duration
	for {
		batch, err := r.read()
		if err != nil {
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
			pause = min(2*pause+time.Millisecond, maxReadPause)
			continue
		}
		pause = 0
		if batch = slices.DeleteFunc(batch, unwanted); len(batch) > 0 {
			h(batch)
		}
	}
}
