package multicast

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/hubless/internal/lan/lantest"
)

func full(count int) [][]byte { return sized(slices.Repeat([]int{MaxDatagram}, count)...) }

func TestCapacityDatagramsFitAnUnreadSocket(t *testing.T) {
	onBothPaths(t, func(t *testing.T, o Options) {
		for _, o.ReceiveBuffer = range []int{0, 208 << 10} {
			for _, offload := range []bool{true, false} {
				t.Run(fmt.Sprintf("buffer=%d,offload=%t", o.ReceiveBuffer, offload), func(t *testing.T) {
					from, e := bind(t, Options{Portable: !offload}), bind(t, o)
					must(t, e.Join(group(1).Addr()))
					datagrams := full(e.Capacity())
					if len(datagrams) < 138 { // what Linux's default limit gives
						t.Fatalf("capacity is only %d", len(datagrams))
					}
					must(t, from.Send(group(1), datagrams))
					serve(e).expect(t, datagrams...)
				})
			}
		}
	})
}

// The kernel frees what was read late, so a window that slides is the harder case.
func TestCapacityHoldsWhileTheReaderLags(t *testing.T) {
	lantest.Private(t)
	for _, size := range []int{0, 208 << 10} {
		o := Options{ReceiveBuffer: size, Portable: true}
		from, e := bind(t, o), bind(t, o)
		must(t, e.Join(group(1).Addr()))
		datagrams := full(3 * e.Capacity())
		in := make(inbox)
		e.Serve(func(batch []Datagram) {
			select {
			case in <- Datagram{Data: slices.Clone(batch[0].Data)}:
			case <-e.done:
			}
		})
		for i := range len(datagrams) + e.Capacity() {
			if oldest := i - e.Capacity(); oldest >= 0 {
				in.expect(t, datagrams[oldest])
			}
			if i < len(datagrams) {
				must(t, from.Send(group(1), datagrams[i:i+1]))
			}
		}
		must(t, e.Close())
	}
}

func TestRunsShareAMessage(t *testing.T) {
	for _, c := range []struct{ sizes, want []int }{
		{[]int{9, 9, 9}, []int{3}},
		{[]int{9, 9, 4, 4, 9}, []int{3, 1, 1}},
		{[]int{9, 0, 0, 9}, []int{1, 1, 1, 1}},
		{[]int{1300, 1300, 1200, 1200}, []int{1, 1, 2}},
		{slices.Repeat([]int{1200}, 90), []int{44, 44, 2}},
	} {
		s := batchSender{maxSegment: 1252}
		s.gather(sized(c.sizes...), true)
		var got []int
		for _, m := range s.messages {
			got = append(got, int(m.Hdr.Iovlen))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("sizes %v: got messages of %v datagrams, want %v", c.sizes, got, c.want)
		}
	}
}

func TestRefusedOffloadIsResentAndRemembered(t *testing.T) {
	lantest.Private(t)
	e := bind(t, Options{})
	in, s := serve(e), e.sender.(*batchSender)
	datagrams := append(sized(3), full(100)...)

	// Port 0 fails with the same error as refused offload, but also without offload.
	if s.send(netip.AddrPortFrom(e.Addr().Addr(), 0), full(2)) == nil || !s.offload {
		t.Fatal("an unrelated failure was hidden, or turned offload off")
	}

	must(t, setOption(s.raw, unix.SOL_SOCKET, unix.SO_NO_CHECK, 1)) // Offload needs checksums.
	must(t, e.Send(e.Addr(), datagrams))
	in.expect(t, datagrams...)
	if s.offload {
		t.Error("the refusal was not remembered")
	}
}

// newUnservedReader returns a reader that the test drives, and its address.
func newUnservedReader(t *testing.T) (*batchReader, netip.AddrPort) {
	lantest.Private(t)
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	must(t, conn.SetReadBuffer(defaultReceiveBuffer))
	s, err := newQuietSocket(conn)
	must(t, err)
	r := newBatchReader(s, 0)
	t.Cleanup(func() {
		r.release()
		must(t, s.Close())
	})
	return r, conn.LocalAddr().(*net.UDPAddr).AddrPort()
}

func batchSizes(t *testing.T, r reader, total int) (sizes []int) {
	for total > 0 {
		batch, err := r.read()
		must(t, err)
		sizes = append(sizes, len(batch))
		total -= len(batch)
	}
	return sizes
}

func TestReaderTakesManySingleButFewCoalescedMessages(t *testing.T) {
	r, to := newUnservedReader(t)
	e := bind(t, Options{})
	for range 190 {
		must(t, e.Post(to, []byte{1}))
	}
	if got, want := batchSizes(t, r, 190), []int{4, 8, 16, 32, 64, 64, 2}; !slices.Equal(got, want) {
		t.Errorf("single datagrams came in batches of %v, want %v", got, want)
	}
	must(t, e.Send(to, sized(slices.Repeat([]int{100}, 9*44)...)))
	if got, want := batchSizes(t, r, 9*44), []int{4 * 44, 4 * 44, 44}; !slices.Equal(got, want) {
		t.Errorf("coalesced datagrams came in batches of %v, want %v", got, want)
	}
}

func TestTruncatedMessageIsDropped(t *testing.T) {
	r, to := newUnservedReader(t)
	must(t, r.mapMemory())
	r.vectors[0].SetLen(10)
	must(t, bind(t, Options{}).Send(to, sized(20, 30)))
	if batch, err := r.read(); err != nil || len(batch) != 1 || len(batch[0].Data) != 30 {
		t.Errorf("got %v, %v; want only the whole datagram", batch, err)
	}
}

func TestQuietReaderTouchesOnePage(t *testing.T) {
	r, to := newUnservedReader(t)
	e := bind(t, Options{})
	for range 100 {
		must(t, e.Post(to, make([]byte, MaxDatagram)))
		batchSizes(t, r, 1)
	}
	pages := make([]byte, len(r.memory)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&r.memory[0])), uintptr(len(r.memory)), uintptr(unsafe.Pointer(&pages[0])))
	resident := len(slices.DeleteFunc(pages, func(state byte) bool { return state&1 == 0 }))
	if errno != 0 || resident != 1 {
		t.Errorf("%d pages are resident; errno %d", resident, errno)
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	lantest.Private(t)
	e := bind(t, Options{})
	counts := make(chan int, 128)
	e.Serve(func(batch []Datagram) { counts <- len(batch) })
	must(t, e.Join(group(1).Addr()))
	datagrams := append(full(100), sized(5, 9)...)
	allocations := testing.AllocsPerRun(200, func() {
		must(t, e.Send(group(1), datagrams))
		must(t, e.Post(e.Addr(), datagrams[0]))
		for n := 0; n < len(datagrams)+1; {
			n += <-counts
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each Send, Post and their receipt", allocations)
	}
}
