package multicast

import (
	"encoding/binary"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// One system call takes between fewMessages and manyMessages. Single datagrams
// need many to spread its cost, while a few coalesced messages already fill the
// processor's cache.
const (
	fewMessages  = 4
	manyMessages = 64
)

// A coalescedOption is the control message that gives the size of the datagrams
// in a coalesced message.
type coalescedOption struct {
	header unix.Cmsghdr
	size   int32
}

// A batchReader reads with recvmmsg and UDP receive offload. It keeps
// everything that a system call needs, so that reading allocates nothing.
type batchReader struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // r.receive, bound once

	// memory has largestRead bytes for each message. It is mapped outside the
	// heap, where its 4 MiB would be zeroed and would put off garbage
	// collection; here only the pages that datagrams reach cost anything.
	memory   []byte
	messages [manyMessages]unix.Mmsghdr
	vectors  [manyMessages]unix.Iovec
	sources  [manyMessages]unix.RawSockaddrInet4
	options  [manyMessages]coalescedOption
	batch    []Datagram

	load     Load
	capacity int
	gather   bool // the last call emptied a busy socket

	want  int // messages that the next system call asks for
	got   int // messages that the last one returned
	errno syscall.Errno
}

func newBatchReader(raw syscall.RawConn, capacity int) *batchReader {
	// Kernels before 5.0 refuse, and deliver single datagrams.
	_ = setOption(raw, unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	r := &batchReader{raw: raw, capacity: capacity, want: fewMessages}
	r.attempt = r.receive
	return r
}

func (r *batchReader) read() ([]Datagram, error) {
	if r.memory == nil {
		if err := r.mapMemory(); err != nil {
			return nil, err
		}
	}
	if r.gather {
		time.Sleep(gatherFor)
	}
	if err := r.raw.Read(r.attempt); err != nil {
		return nil, err
	}
	if r.errno != 0 {
		return nil, os.NewSyscallError("recvmmsg", r.errno)
	}

	r.batch = r.batch[:0]
	bytes := 0
	for i := range r.got {
		bytes += int(r.messages[i].Len)
		r.split(i)
		r.arm(i)
	}
	r.load.Add(bytes)
	r.gather = r.got < r.want && r.load.Busy() && r.load.fits(r.capacity)
	switch {
	case len(r.batch) > r.got || r.got < fewMessages && !r.gather:
		r.want = fewMessages
	case r.got == r.want:
		r.want = min(2*r.want, manyMessages)
	}
	return r.batch, nil
}

func (r *batchReader) receive(fd uintptr) bool {
	r.got, r.errno = transfer(unix.SYS_RECVMMSG, fd, r.messages[:r.want])
	return r.errno != unix.EAGAIN
}

// split adds the datagrams of message i to the batch.
func (r *batchReader) split(i int) {
	message, option, source := &r.messages[i], &r.options[i], &r.sources[i]
	if message.Hdr.Flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0 {
		return
	}
	from := netip.AddrPortFrom(netip.AddrFrom4(source.Addr), binary.BigEndian.Uint16(portBytes(source)))
	data := r.memory[i*largestRead:][:message.Len]
	size := len(data)
	if message.Hdr.Controllen > 0 && option.header.Type == unix.UDP_GRO && option.size > 0 {
		size = int(option.size)
	}
	for len(data) > 0 {
		n := min(size, len(data))
		r.batch = append(r.batch, Datagram{Data: data[:n:n], From: from})
		data = data[n:]
	}
}

// arm readies message i for a system call, which overwrites its lengths.
func (r *batchReader) arm(i int) {
	header := &r.messages[i].Hdr
	*header = unix.Msghdr{
		Name:    (*byte)(unsafe.Pointer(&r.sources[i])),
		Namelen: unix.SizeofSockaddrInet4,
		Iov:     &r.vectors[i],
		Iovlen:  1,
		Control: (*byte)(unsafe.Pointer(&r.options[i])),
	}
	header.SetControllen(int(unsafe.Sizeof(r.options[i])))
}

func (r *batchReader) mapMemory() error {
	memory, err := unix.Mmap(-1, 0, manyMessages*largestRead, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	// One datagram would otherwise cost a 2 MiB page. A kernel that refuses has none.
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE)
	r.memory = memory
	for i := range r.messages {
		r.vectors[i].Base = &memory[i*largestRead]
		r.vectors[i].SetLen(largestRead)
		r.arm(i)
	}
	return nil
}

func (r *batchReader) release() {
	_ = unix.Munmap(r.memory) // It fails only if nothing was mapped.
	r.memory = nil
}
