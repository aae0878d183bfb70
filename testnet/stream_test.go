package testnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"
)

// connect returns both ends of a stream between two new hosts.
func connect(t *testing.T, n *Network, link Link) (a, b *member, near, far net.Conn) {
	a, b = addMember(t, n, link), addMember(t, n, link)
	near, err := a.host.Dial(t.Context(), b.Addr())
	must(t, err)
	far, err = b.Accept()
	must(t, err)
	return a, b, near, far
}

func write(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

func expectError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func readError(conn net.Conn) error {
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestStreamKeepsBytesAndPaceDespiteFaults(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		start := time.Now()
		_, b, near, far := connect(t, n, Link{Delay: time.Millisecond, Bandwidth: slow, Loss: 0.5, Reorder: 0.5})
		between(t, "time to dial", time.Since(start), 2*time.Millisecond, 2*time.Millisecond)
		if near.RemoteAddr().String() != b.Addr().String() || far.RemoteAddr().String() != near.LocalAddr().String() {
			t.Errorf("%s is connected to %s", near.RemoteAddr(), far.RemoteAddr())
		}

		want := make([]byte, 1_000_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		go func() {
			_, _ = near.Write(want)
			_ = near.Close()
		}()
		if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, want) {
			t.Errorf("read %d bytes: %v", len(got), err)
		}
		between(t, "time for a megabyte", time.Since(start), time.Second, 1020*time.Millisecond)
	})
}

func TestDeadlines(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		_, _, near, far := connect(t, n, Link{})
		start := time.Now()
		must(t, near.SetDeadline(start.Add(time.Second)))
		written, err := near.Write(make([]byte, 2*streamBuffer))
		expectError(t, "write", err, os.ErrDeadlineExceeded)
		between(t, "buffered", written, streamBuffer, streamBuffer)
		between(t, "waited", time.Since(start), time.Second, time.Second)
		var timeout net.Error
		if err := readError(near); !errors.As(err, &timeout) || !timeout.Timeout() {
			t.Errorf("read: got %v", err)
		}

		must(t, near.SetDeadline(time.Time{}))
		write(t, far, "x")
		must(t, readError(near))
		time.AfterFunc(time.Second, func() { _ = near.SetReadDeadline(start) })
		expectError(t, "interrupted read", readError(near), os.ErrDeadlineExceeded)
	})
}

func TestStreamStallsAcrossAPartition(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		a, _, near, far := connect(t, n, Link{})
		write(t, near, "under way, ")
		n.Partition([]*Host{a.host})
		write(t, near, "stalled, ")
		must(t, far.SetReadDeadline(time.Now().Add(time.Hour)))
		expectError(t, "read", readError(far), os.ErrDeadlineExceeded)

		must(t, far.SetReadDeadline(time.Time{}))
		n.Heal()
		must(t, readError(far)) // Healing alone resumes it.
		write(t, near, "healed")
		must(t, near.Close())
		if got, err := io.ReadAll(far); string(got) != "nder way, stalled, healed" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

func TestCloseEndsBothEnds(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		for _, wait := range []time.Duration{0, time.Second} { // before and after the bytes arrive
			_, _, near, far := connect(t, n, Link{})
			time.AfterFunc(wait, func() { _ = far.Close() })
			_, err := near.Write(make([]byte, 2*streamBuffer))
			expectError(t, "write to a closed end", err, syscall.ECONNRESET)
			expectError(t, "read there", readError(far), net.ErrClosed)
		}
	})
}

func TestDialRefusedOrHanging(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		a, b := addMember(t, n, Link{}), addMember(t, n, Link{})
		dial := func(to netip.AddrPort) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := a.host.Dial(ctx, to)
			return err
		}
		expectError(t, "no listener", dial(netip.AddrPortFrom(b.host.Addr(), 1)), syscall.ECONNREFUSED)
		expectError(t, "no host", dial(netip.MustParseAddrPort("10.9.9.9:1")), context.DeadlineExceeded)
		n.Partition([]*Host{a.host})
		expectError(t, "partitioned", dial(b.Addr()), context.DeadlineExceeded)
		time.AfterFunc(time.Second, n.Heal)
		for range acceptBacklog {
			must(t, dial(b.Addr()))
		}
		expectError(t, "nobody accepts", dial(b.Addr()), context.DeadlineExceeded)
	})
}

func TestKillResetsStreamsAndEndsDialing(t *testing.T) {
	simulate(t, func(t *testing.T, n *Network) {
		a, b, near, far := connect(t, n, Link{})
		unaccepted, err := a.host.Dial(t.Context(), b.Addr())
		must(t, err)
		victim := b.host.newProcess()
		b.host.Kill()
		for _, conn := range []net.Conn{near, far, unaccepted} {
			expectError(t, "read", readError(conn), syscall.ECONNRESET)
			_, err := conn.Write([]byte{1})
			expectError(t, "write", err, syscall.ECONNRESET)
		}
		_, err = a.host.Dial(t.Context(), b.Addr())
		expectError(t, "dial to the killed", err, syscall.ECONNREFUSED)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = victim.Dial(ctx, a.Addr())
		expectError(t, "dial by the killed", err, context.DeadlineExceeded)
	})
}
