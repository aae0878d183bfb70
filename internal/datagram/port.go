// Package datagram is the gate between a peer and its sockets: it seals all that
// goes out, and lets in only what is authentic and fresh.
package datagram

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
)

// A Port sends and receives the sealed datagrams of one run of a peer.
type Port struct {
	multicast.Endpoint
	key       seal.Key
	epoch     wire.Epoch
	groupPort uint16

	ciphers sync.Map // by cipherID, for sealing
	sent    [wire.Kinds]atomic.Uint64
	buffers sync.Pool

	mu      sync.RWMutex
	sources map[wire.Epoch]*source

	// Drops counts what was not let in.
	Drops Drops
}

// Drops counts dropped datagrams by cause.
type Drops struct {
	Malformed, Foreign, WrongKey, Replayed atomic.Uint64
}

type cipherID struct {
	kind   wire.Kind
	stream wire.Stream
}

// A source is an admitted epoch.
type source struct {
	card *wire.Card

	mu      sync.Mutex
	ciphers map[cipherID]*seal.Cipher
	guards  [wire.Kinds]seal.ReplayGuard
}

// New wraps an endpoint whose groups are on groupPort.
func New(endpoint multicast.Endpoint, groupPort uint16, key seal.Key, epoch wire.Epoch) *Port {
	return &Port{
		Endpoint: endpoint, key: key, epoch: epoch, groupPort: groupPort,
		buffers: sync.Pool{New: func() any { return new([multicast.MaxDatagram]byte) }},
		sources: map[wire.Epoch]*source{},
	}
}

// Admit lets in the datagrams of an epoch that has just proved itself on a link.
func (p *Port) Admit(greeting *wire.Greeting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sources[greeting.Epoch] != nil {
		return
	}
	card := greeting.Card
	s := &source{card: &card, ciphers: map[cipherID]*seal.Cipher{}}
	for kind, floor := range greeting.Sent {
		s.guards[kind] = seal.NewReplayGuard(floor)
	}
	p.sources[card.Epoch] = s
}

// Forget undoes Admit.
func (p *Port) Forget(epoch wire.Epoch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sources, epoch)
}

func (p *Port) source(epoch wire.Epoch) *source {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.sources[epoch]
}

// Card returns the card of an admitted epoch, or nil.
func (p *Port) Card(epoch wire.Epoch) *wire.Card {
	if s := p.source(epoch); s != nil {
		return s.card
	}
	return nil
}

// Sent is how many datagrams of each kind Emit has sealed.
func (p *Port) Sent() (sent [wire.Kinds]wire.Seq) {
	for kind := range sent {
		sent[kind] = wire.Seq(p.sent[kind].Load())
	}
	return sent
}

// Group is the address to send to for a multicast group.
func (p *Port) Group(group netip.Addr) netip.AddrPort { return netip.AddrPortFrom(group, p.groupPort) }

// Cipher returns this peer's cipher for a kind and stream. Emit numbers all
// kinds but data, which its stream numbers and seals.
func (p *Port) Cipher(kind wire.Kind, stream wire.Stream) *seal.Cipher {
	c, ok := p.ciphers.Load(cipherID{kind, stream})
	if !ok {
		c = p.key.Cipher(wire.Header{Kind: kind, Stream: stream, Epoch: p.epoch})
		p.ciphers.Store(cipherID{kind, stream}, c)
	}
	return c.(*seal.Cipher)
}

// Emit seals the payload that encode appends, and posts it to each address.
// Failure is the same as loss on the way, which every protocol here survives.
func (p *Port) Emit(kind wire.Kind, stream wire.Stream, encode func([]byte) []byte, to ...netip.AddrPort) {
	buffer := p.buffers.Get().(*[multicast.MaxDatagram]byte)
	defer p.buffers.Put(buffer)
	seq := wire.Seq(p.sent[kind].Add(1) - 1)
	datagram := p.Cipher(kind, stream).Seal(seq, encode(buffer[:wire.HeaderSize]))
	for _, addr := range to {
		_ = p.Post(addr, datagram)
	}
}
