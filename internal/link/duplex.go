package link

import (
	"bufio"
	"io"
	"net"
	"sync"
	"time"

	"example.com/hubless/internal/wire"
)

// A Duplex carries lease frames both ways. Sending never waits: the protocol's
// credit bounds what is buffered, and frames that gather during one write share
// the next.
type Duplex struct {
	wake chan struct{}

	mu     sync.Mutex
	out    []byte
	ending bool
}

// NewDuplex returns a duplex that buffers what is sent until Run.
func NewDuplex() *Duplex { return &Duplex{wake: make(chan struct{}, 1)} }

// Send queues a frame.
func (d *Duplex) Send(f *wire.LeaseFrame) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ending {
		return
	}
	if len(d.out) == 0 {
		Nudge(d.wake)
	}
	d.out = f.Append(d.out)
}

// End closes the connection once what was sent has been written.
func (d *Duplex) End() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ending = true
	Nudge(d.wake)
}

// Nudge leaves a signal in a channel of capacity one, unless one is there.
func Nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Run passes on incoming frames until the connection fails, or is silent for
// longer than a non-zero silence. It closes conn.
func (d *Duplex) Run(conn net.Conn, silence time.Duration, handle func(*wire.LeaseFrame)) {
	var writing sync.WaitGroup
	_ = conn.SetDeadline(time.Time{}) // if it is closed, the read says so
	writing.Go(func() { d.write(conn) })
	in := bufio.NewReaderSize(Watch(conn, silence), 16<<10)
	for frame := (wire.LeaseFrame{}); frame.Read(in) == nil; {
		handle(&frame)
	}
	d.End()
	_ = conn.Close()
	writing.Wait()
}

func (d *Duplex) write(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var batch []byte
	for range d.wake {
		d.mu.Lock()
		ending := d.ending
		batch, d.out = d.out, batch[:0]
		d.mu.Unlock()
		if len(batch) > 0 {
			if _, err := conn.Write(batch); err != nil {
				return
			}
		}
		if ending {
			return
		}
		if cap(batch) > 4<<20 {
			batch = nil
		}
	}
}

// Watch returns a reader that fails when conn is silent for a non-zero silence.
func Watch(conn net.Conn, silence time.Duration) io.Reader { return &watchedReader{conn, silence} }

type watchedReader struct {
	conn    net.Conn
	silence time.Duration
}

func (r *watchedReader) Read(b []byte) (int, error) {
	if r.silence > 0 {
		if err := r.conn.SetReadDeadline(time.Now().Add(r.silence)); err != nil {
			return 0, err
		}
	}
	return r.conn.Read(b)
}
