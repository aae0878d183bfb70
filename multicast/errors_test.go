package multicast

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

// A brokenReader fails until a time, then returns one datagram and fails again.
type brokenReader struct {
	until    time.Time
	reads    int
	worked   bool
	released bool
}

func (r *brokenReader) read() ([]Datagram, error) {
	r.reads++
	if r.worked || time.Now().Before(r.until) {
		return nil, errors.New("broken")
	}
	r.worked = true
	return []Datagram{{Data: []byte{1}}}, nil
}

func (r *brokenReader) release() { r.released = true }

func TestReadLoopOutlastsErrorsWithoutSpinning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &brokenReader{until: time.Now().Add(time.Minute)}
		done := make(chan struct{})
		readLoop(r, func([]Datagram) { close(done) }, false, done)
		if most := int(time.Minute/maxReadPause) + 20; r.reads > most || !r.released {
			t.Errorf("%d reads in a minute, want at most %d; released: %t", r.reads, most, r.released)
		}
	})
}

// A busyDevice refuses a number of writes as macOS does when its queue is full.
type busyDevice struct{ refusals, written int }

func (d *busyDevice) WriteToUDPAddrPort(b []byte, _ netip.AddrPort) (int, error) {
	if d.refusals > 0 {
		d.refusals--
		return 0, errNoBuffers
	}
	d.written++
	return len(b), nil
}

func TestPlainSenderWaitsForABusyDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device := &busyDevice{refusals: busyAttempts - 1}
		if err := (plainSender{device}).send(group(1), sized(1, 2)); err != nil || device.written != 2 {
			t.Errorf("wrote %d of 2: %v", device.written, err)
		}
		device.refusals = busyAttempts
		if err := (plainSender{device}).send(group(1), sized(1)); !errors.Is(err, errNoBuffers) {
			t.Errorf("on a device that stays full: got %v", err)
		}
	})
}
