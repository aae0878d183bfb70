package testnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// streamBuffer is how many bytes can be written to a stream and not yet read.
const streamBuffer = 256 << 10

// A stream is one end of a simulated TCP connection.
type stream struct {
	host    *Host
	addr    netip.AddrPort
	other   *stream
	changed sync.Cond // on the network's lock

	lane     lane
	underWay []segment // to the other end, in order
	unread   int       // bytes written here that the other end has yet to read
	writing  bool      // keeps concurrent writes from mixing
	received bytes.Buffer

	readEnd         error // what Read returns after the received bytes
	reset, closed   bool
	readBy, writeBy deadline
}

// A segment is bytes, or else the end of them: io.EOF or syscall.ECONNRESET.
type segment struct {
	due  time.Duration
	data []byte
	end  error
}

func newStream(h *Host, port uint16) *stream {
	s := &stream{host: h, addr: netip.AddrPortFrom(h.addr, port), changed: sync.Cond{L: &h.network.mu}}
	h.streams[s] = true
	return s
}

func (s *stream) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(s.addr) }
func (s *stream) RemoteAddr() net.Addr { return s.other.LocalAddr() }

func (s *stream) Read(b []byte) (int, error) {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for {
		switch {
		case s.closed:
			return 0, s.opError("read", net.ErrClosed)
		case s.readBy.passed():
			return 0, s.opError("read", os.ErrDeadlineExceeded)
		case s.received.Len() > 0 || len(b) == 0:
			n := copy(b, s.received.Next(len(b)))
			s.other.unread -= n
			s.other.changed.Broadcast()
			return n, nil
		case errors.Is(s.readEnd, io.EOF):
			return 0, io.EOF
		case s.readEnd != nil:
			return 0, s.opError("read", s.readEnd)
		}
		s.changed.Wait()
	}
}

func (s *stream) Write(b []byte) (written int, err error) {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for s.writing {
		s.changed.Wait()
	}
	s.writing = true
	defer func() {
		s.writing = false
		s.changed.Broadcast()
	}()

	for {
		switch n := min(len(b)-written, streamBuffer-s.unread); {
		case s.closed:
			return written, s.opError("write", net.ErrClosed)
		case s.writeBy.passed():
			return written, s.opError("write", os.ErrDeadlineExceeded)
		case s.reset:
			return written, s.opError("write", syscall.ECONNRESET)
		case written == len(b):
			return written, nil
		case n == 0:
			s.changed.Wait()
		default:
			s.send(segment{data: bytes.Clone(b[written : written+n])})
			s.unread += n
			written += n
		}
	}
}

func (s *stream) Close() error {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	if s.closed {
		return s.opError("close", net.ErrClosed)
	}
	s.closed = true
	if !s.reset {
		s.send(segment{end: io.EOF})
	}
	if s.received.Len() > 0 { // A writer may be waiting for room that will never come.
		s.abort()
	}
	delete(s.host.streams, s)
	s.changed.Broadcast()
	return nil
}

func (s *stream) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err}
}

// abort resets this end now, and the other end when the news reaches it.
func (s *stream) abort() {
	if !s.reset {
		s.send(segment{end: syscall.ECONNRESET})
	}
	s.reset, s.readEnd = true, syscall.ECONNRESET
	s.received = bytes.Buffer{}
	delete(s.host.streams, s)
	s.changed.Broadcast()
}

// send starts a segment on its way, at the pace of the slower link.
func (s *stream) send(g segment) {
	from, to := s.host, s.other.host
	var crossing time.Duration
	if from != to {
		crossing = max(from.link.timeFor(len(g.data)), to.link.timeFor(len(g.data)))
	}
	g.due = s.lane.add(from.network.now(), crossing) + from.delayTo(to)
	s.underWay = append(s.underWay, g)
	s.arriveAt(g.due)
}

func (s *stream) arriveAt(t time.Duration) {
	m := s.host.network.at(t)
	m.streams = append(m.streams, s)
}

// deliver hands the other end the segments that are due, if there is a path.
func (s *stream) deliver(now time.Duration) {
	if !s.host.reaches(s.other.host) {
		s.host.network.stalled[s] = true
		return
	}
	for len(s.underWay) > 0 && s.underWay[0].due <= now {
		s.other.receive(s.underWay[0])
		s.underWay[0] = segment{}
		s.underWay = s.underWay[1:]
	}
}

func (s *stream) receive(g segment) {
	switch {
	case g.end != nil:
		s.reset = s.reset || !errors.Is(g.end, io.EOF)
		if s.readEnd == nil {
			s.readEnd = g.end
		}
	case s.closed || s.reset:
		s.abort()
	default:
		s.received.Write(g.data)
	}
	s.changed.Broadcast()
}
