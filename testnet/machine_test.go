package testnet

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func TestPowerCutIsSilentUntilRestart(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		near, far := n.AddHost("near", Link{}), n.AddHost("far", Link{})
		conn, err := near.Dial(t.Context(), bindOn(t, far).Addr())
		must(t, err)
		far.PowerCut()
		const outage = time.Hour
		began := time.Now()
		time.AfterFunc(outage, func() { bindOn(t, far) })
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("read: got %v, want a reset", err)
		}
		between(t, "the reset", time.Since(began), outage, outage+time.Millisecond)
	})
}

// A message with a lifetime shows what a restarted peer finds on its disk and its clock.
func TestDiskAndClockOutlastAPeer(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		h := n.AddHost("host", Link{})
		open := func() *peer.Peer {
			p, err := h.Open(t.Context(), peer.Config{Dir: "/store"})
			must(t, err)
			return p
		}
		expectWaiting := func(when string, want int) {
			p := open()
			settle()
			between(t, when, len(p.Backlog()), want, want)
			must(t, p.Close())
		}
		p, m := open(), api.Text("job")
		m.TimeToLive = time.Hour
		_, err := p.Send(t.Context(), jobs(), m)
		must(t, err)
		backup := h.Disk().Clone()
		h.Kill()
		if err := p.Close(); !errors.Is(err, api.ErrStoreFailed) {
			t.Errorf("closing a killed peer: got %v, want a failed store", err)
		}
		expectWaiting("after the kill", 1)
		h.SetClock(2 * time.Hour)
		expectWaiting("after the clock's step", 0)
		h.SetClock(0)
		h.SetDisk(backup)
		expectWaiting("on the clone", 1)
	})
}
