package peer_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/lan/lantest"
	"example.com/hubless/multicast"
	"example.com/hubless/peer"
)

// onLoopback opens peers of one new cluster on real sockets.
func onLoopback(t testing.TB, count int, options multicast.Options) (peers []*peer.Peer, another func() *peer.Peer) {
	t.Helper()
	lantest.Private(t)
	host, err := multicast.NewHost(options)
	if err != nil {
		t.Fatal(err)
	}
	config := peer.Config{Host: host, Key: peer.NewKey(), OnError: func(err error) { t.Log(err) }}
	another = func() *peer.Peer {
		p, err := peer.Open(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = p.Close() })
		return p
	}
	for range count {
		peers = append(peers, another())
	}
	return peers, another
}

func TestT4SmallSocketBuffersOnRealSockets(t *testing.T) {
	for _, portable := range []bool{false, true} {
		t.Run(fmt.Sprint("portable ", portable), func(t *testing.T) {
			peers, _ := onLoopback(t, 2, multicast.Options{ReceiveBuffer: 208 << 10, Portable: portable})
			c, err := peers[1].Subscribe(t.Context(), prices)
			if err != nil {
				t.Fatal(err)
			}
			body := randomBytes(10 << 20)
			for range 3 {
				_, sendErr := peers[0].Send(t.Context(), prices, api.Bytes(body))
				m, err := c.ReceiveWithin(time.Minute)
				if err := errors.Join(sendErr, err); err != nil || !bytes.Equal(m.Body, body) {
					t.Fatalf("received %d bytes, %v", len(m.Body), err)
				}
			}
			if s := peers[0].Stats(); s.Repairs*10 >= s.Datagrams {
				t.Errorf("%d repairs for %d datagrams", s.Repairs, s.Datagrams)
			}
		})
	}
}

// BenchmarkLoopback times one message from Send to Receive under load, and shows
// the allocations of both sides.
func BenchmarkLoopback(b *testing.B) {
	for _, size := range []int{16, 128, 1 << 10, 64 << 10, 16 << 20} {
		for _, topics := range []int{1, 10_000} {
			b.Run(fmt.Sprintf("bytes=%d/topics=%d", size, topics), func(b *testing.B) {
				peers, _ := onLoopback(b, 2, multicast.Options{})
				c, err := peers[1].Subscribe(b.Context(), api.Topic("prices.*"))
				if err != nil {
					b.Fatal(err)
				}
				var to []api.Destination
				for i := range topics {
					to = append(to, api.Topic(fmt.Sprint("prices.", i)))
				}
				m := api.Bytes(make([]byte, size))
				b.SetBytes(int64(size))
				b.ReportAllocs()
				b.ResetTimer()
				go func() {
					for i := range b.N {
						_, _ = peers[0].Send(b.Context(), to[i%topics], m) // the receiver notices a failure
					}
				}()
				for range b.N {
					if _, err := c.ReceiveWithin(10 * time.Second); err != nil {
						b.Fatal(err)
					}
				}
				b.StopTimer()
			})
		}
	}
}
