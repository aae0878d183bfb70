package datagram

import (
	"errors"
	"net/netip"
	"sync"

	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
)

// A Packet is an opened datagram. Its payload is valid only during the call
// that passes it.
type Packet struct {
	wire.Header
	Payload []byte
	// From is the admitted sender. It is nil for a hello or a beacon, which are
	// how a stranger is first heard of, and which may be recordings.
	From *wire.Card
}

// Handlers take what a Port lets in. They run on a socket's reader, so they must
// not wait.
type Handlers struct {
	// Streams takes data, heartbeats and reports that arrived together.
	Streams func([]Packet)
	// Membership takes gossip, hellos and beacons.
	Membership func(*Packet)
	// Stranger hears of a peer with another key (and whether it asked for an
	// answer) or another protocol version. Nothing vouches for either.
	Stranger func(from netip.AddrPort, otherVersion, asking bool)
}

// Start begins passing packets to the handlers.
func (p *Port) Start(handlers Handlers) {
	readers := sync.Pool{New: func() any { return &reader{port: p, Handlers: handlers} }}
	p.Serve(func(batch []multicast.Datagram) {
		r := readers.Get().(*reader)
		r.read(batch)
		readers.Put(r)
	})
}

// A reader opens one batch. It remembers the last cipher, since a batch is
// mostly one stream.
type reader struct {
	Handlers
	port    *Port
	packets []Packet

	last   wire.Header
	source *source
	cipher *seal.Cipher
}

func (r *reader) read(batch []multicast.Datagram) {
	r.packets, r.cipher = r.packets[:0], nil
	for i := range batch {
		r.packets = append(r.packets, Packet{})
		packet := &r.packets[len(r.packets)-1]
		opened := r.open(&batch[i], packet)
		if opened && packet.Kind >= wire.KindGossip {
			r.Membership(packet)
		}
		if !opened || packet.Kind >= wire.KindGossip {
			r.packets = r.packets[:len(r.packets)-1]
		}
	}
	if len(r.packets) > 0 {
		r.Streams(r.packets)
	}
}

func (r *reader) open(d *multicast.Datagram, packet *Packet) (ok bool) {
	drops := &r.port.Drops
	switch err := packet.Decode(d.Data); {
	case errors.Is(err, wire.ErrVersion):
		drops.Foreign.Add(1)
		r.Stranger(d.From, true, false)
	case errors.Is(err, wire.ErrForeign):
		drops.Foreign.Add(1)
	case err != nil || len(d.Data) < seal.Overhead || len(d.Data) > multicast.MaxDatagram:
		drops.Malformed.Add(1)
	case packet.Epoch == r.port.epoch: // our own, looped back
	case packet.Kind >= wire.KindHello:
		if packet.Payload, ok = r.port.key.Cipher(packet.Header).Open(d.Data); !ok {
			drops.WrongKey.Add(1)
			r.Stranger(d.From, false, packet.Kind == wire.KindHello)
		}
	default:
		return r.openAdmitted(d.Data, packet)
	}
	return ok
}

func (r *reader) openAdmitted(datagram []byte, packet *Packet) (ok bool) {
	drops, id := &r.port.Drops, cipherID{packet.Kind, packet.Stream}
	known := true
	if r.cipher == nil || packet.Epoch != r.last.Epoch || id != (cipherID{r.last.Kind, r.last.Stream}) {
		r.last, r.cipher = packet.Header, nil
		if r.source = r.port.source(packet.Epoch); r.source == nil {
			drops.Foreign.Add(1)
			return false
		}
		r.source.mu.Lock()
		r.cipher, known = r.source.ciphers[id]
		r.source.mu.Unlock()
		if !known {
			r.cipher = r.port.key.Cipher(packet.Header)
		}
	}
	if packet.Payload, ok = r.cipher.Open(datagram); !ok {
		r.cipher = nil
		drops.WrongKey.Add(1)
		return false
	}
	packet.From = r.source.card
	if known && packet.Kind == wire.KindData {
		return true
	}

	r.source.mu.Lock()
	defer r.source.mu.Unlock()
	r.source.ciphers[id] = r.cipher // only now, so that forgeries cannot fill the table
	// Data needs no guard: its stream takes each sequence number once.
	if packet.Kind != wire.KindData && !r.source.guards[packet.Kind].Pass(packet.Seq) {
		drops.Replayed.Add(1)
		return false
	}
	return true
}
