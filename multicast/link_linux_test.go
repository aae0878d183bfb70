package multicast

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/hubless/internal/lan"
	"example.com/hubless/internal/lan/lantest"
)

// roleVariable tells a copy of the test binary which host it plays.
const roleVariable = "MULTICAST_TEST_HOST"

// onHosts runs each role on its own host of a LAN, in a copy of the test binary.
// A role starts once the one before has called ready or ended.
func onHosts(t *testing.T, options lan.Options, roles ...func(ready func())) {
	if role := os.Getenv(roleVariable); role != "" {
		roles[role[0]-'0'](func() { fmt.Println("ready") })
		return
	}
	options.Hosts = len(roles)
	network := lantest.New(t, options)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	for i := range roles {
		cmd := network.Command(ctx, i+1, os.Args[0], "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		cmd.Env = append(cmd.Environ(), fmt.Sprintf("%s=%d", roleVariable, i))
		cmd.Stderr = os.Stderr
		pipe, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		lines := bufio.NewScanner(pipe)
		relay := func() {
			for lines.Scan() && lines.Text() != "ready" {
				t.Logf("host %d: %s", i+1, lines.Text())
			}
		}
		relay()
		defer func() {
			relay()
			if err := cmd.Wait(); err != nil {
				t.Errorf("host %d: %v", i+1, err)
			}
		}()
	}
}

// Far more is sent than the link's queue holds, so all arrives only if Send waits.
func TestSendWaitsForASlowLink(t *testing.T) {
	for name, options := range map[string]lan.Options{
		"offload":    {Rate: "100mbit"},
		"no_offload": {Rate: "100mbit", NoOffload: true},
	} {
		t.Run(name, func(t *testing.T) {
			onBothPaths(t, func(t *testing.T, o Options) {
				datagrams := full(1500)
				if bind(t, o).Capacity() < len(datagrams) {
					t.Skip("net.core.rmem_max is too small to rule out loss at the receiver")
				}
				o.Interface = lan.Interface
				onHosts(t, options, func(ready func()) {
					e := bind(t, o)
					in := serve(e)
					must(t, e.Join(group(1).Addr()))
					ready()
					in.expect(t, datagrams...)
				}, func(func()) {
					e := bind(t, o)
					in := serve(e)
					must(t, e.Join(group(1).Addr()))
					must(t, e.Send(group(1), datagrams))
					in.expect(t, datagrams[:100]...)
				})
			})
		})
	}
}

func TestBusyLinkHoldsUpNeitherPostNorClose(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		o.Interface = lan.Interface
		onHosts(t, lan.Options{Rate: "8kbit"}, func(func()) {
			e := bind(t, o)
			// Both sockets must fill before the link's queue does, which drops at once.
			for _, s := range e.sockets[2:] {
				must(t, s.(socket).configure(func(c net.PacketConn) error { return c.(*net.UDPConn).SetWriteBuffer(4096) }))
			}
			for range 2000 { // The link would need most of an hour for these.
				must(t, e.Post(group(2), make([]byte, MaxDatagram)))
			}
			in := serve(e)
			must(t, e.Join(group(1).Addr()))
			sent := make(chan error)
			go func() { sent <- e.Send(group(1), full(1000)) }()
			in.next(t)
			must(t, e.Post(group(2), []byte{1}))
			must(t, e.Close())
			if err := <-sent; !errors.Is(err, net.ErrClosed) {
				t.Errorf("Send: got %v", err)
			}
		})
	})
}

func TestLoopbackEndpointHearsNothingFromTheLAN(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		onHosts(t, lan.Options{}, func(func()) {
			local := bind(t, o)
			o.Interface = lan.Interface
			outer, err := newHost(t, o).Bind(Ports{})
			must(t, err)
			defer func() { must(t, outer.Close()) }()
			in := serve(local)
			must(t, local.Join(group(1).Addr()))

			must(t, outer.Post(group(1), []byte("group")))
			must(t, outer.Post(netip.AddrPortFrom(outer.Addr().Addr(), groupPort), []byte("shared port")))
			must(t, local.Post(group(1), []byte("local")))
			in.expect(t, []byte("local"))
		})
	})
}

func TestMulticastStaysOnTheLocalNetwork(t *testing.T) {
	lantest.Private(t)
	e := bind(t, Options{})
	for _, s := range []interface{ Control(func(uintptr)) error }{e.poster.raw, e.sender.(*batchSender).raw} {
		must(t, s.Control(func(fd uintptr) {
			if ttl, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MULTICAST_TTL); ttl != 1 {
				t.Errorf("TTL is %d: %v", ttl, err)
			}
		}))
	}
}
