// Package peer is the Hubless library: open a [Peer], then send and subscribe.
//
// There is no broker. Peers that share a key find each other, and topic messages
// travel straight from sender to subscribers over reliable IP multicast.
// docs/guarantees.md says what is promised. Errors match those of package api
// under [errors.Is], and everything here is safe for concurrent use.
package peer

import (
	"context"
	"crypto/rand"
	"sync"

	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/registry"
	"example.com/hubless/internal/topic"
	"example.com/hubless/internal/wire"
	"example.com/hubless/multicast"
)

// A Peer is one member of a cluster. A program usually opens one, and shares it.
type Peer struct {
	card     wire.Card
	port     *datagram.Port
	links    link.Links
	members  *membership.Membership
	registry *registry.Registry
	topics   *topic.Engine

	trouble   *troubleQueue
	listeners listeners

	closeOnce sync.Once
	abort     context.CancelCauseFunc // cuts short the draining
	closing   context.Context
	closed    chan struct{}
	closeErr  error
}

// Open starts a peer. It returns once the peer knows what every reachable peer
// subscribes to, so that a send right after it reaches them. The context bounds
// only the opening.
func Open(ctx context.Context, config Config) (*Peer, error) {
	p, err := assemble(config)
	if err != nil {
		return nil, err
	}
	if err = p.members.Discover(ctx); err == nil {
		err = p.registry.Sync(ctx)
	}
	if err != nil {
		_ = p.Shutdown(ctx) // nothing has been sent
		return nil, err
	}
	return p, nil
}

// assemble wires the parts together, and starts listening.
func assemble(config Config) (*Peer, error) {
	mapping, err := topic.NewMapping(config.Groups)
	if err != nil {
		return nil, err
	}
	seeds, err := config.seeds()
	if err != nil {
		return nil, err
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	tls, err := config.Key.TLS()
	if err != nil {
		return nil, err
	}
	ports := multicast.Ports{Own: uint16(config.Port), Group: uint16(config.MulticastPort)}
	if ports.Own == 0 {
		ports.Own, ports.OrAny = DefaultPort, true
	}
	endpoint, err := config.Host.Bind(ports)
	if err != nil {
		return nil, err
	}

	p := &Peer{
		card:     wire.Card{Name: config.Name, Addr: endpoint.Addr(), Mapping: mapping.Digest(ports.Group)},
		registry: registry.New(),
		trouble:  newTroubleQueue(config.OnError, config.Logger),
		closed:   make(chan struct{}),
	}
	_, _ = rand.Read(p.card.Epoch[:]) // documented never to fail
	p.closing, p.abort = context.WithCancelCause(context.Background())
	p.port = datagram.New(endpoint, ports.Group, config.Key, p.card.Epoch)
	p.members, err = membership.New(membership.Config{
		Self: p.card, Seeds: seeds, Host: config.Host, Port: p.port, Links: &p.links,
		Observer: p.registry, Log: config.Logger, Trouble: p.trouble.add,
	})
	if err != nil {
		_ = endpoint.Close()
		return nil, err
	}
	p.topics = topic.New(topic.Config{
		Self: &p.card, Mapping: mapping, Port: p.port, Registry: p.registry,
		Probe: p.members.Probe, Trouble: p.trouble.add,
	})
	p.registry.Config = registry.Config{Links: &p.links, Members: p.members, Listener: p.topics}
	p.links.Start(link.Config{
		Host: config.Host, Endpoint: endpoint, TLS: tls, Greeting: p.members.Greeting, Admit: p.members.Admit,
		Services: map[link.Service]link.Handler{link.Gossip: p.members.ServeGossip, link.Registry: p.registry.Serve},
	})
	p.port.Start(datagram.Handlers{Streams: p.topics.OnPackets, Membership: p.members.OnPacket, Stranger: p.members.OnStranger})
	return p, nil
}

// Name is the peer's name.
func (p *Peer) Name() string { return p.card.Name }

// Peers lists the names of the other peers that are up, sorted.
func (p *Peer) Peers() []string { return p.members.Names() }

// Stats are a peer's totals since it opened.
type Stats struct {
	// Sent counts messages accepted by Send, and Received those passed to a
	// consumer's buffer, once for each consumer.
	Sent, Received uint64
	// Datagrams counts first transmissions of data, and Repairs later ones.
	Datagrams, Repairs uint64
	// NAKs counts this peer's requests for repair, and Gaps its gap errors.
	NAKs, Gaps uint64

	// The rest count dropped datagrams. Malformed ones could not be decoded.
	// Foreign ones were not Hubless's, or came from no known peer. WrongKey ones
	// failed authentication. Replayed ones had been seen before, or were not yet
	// expected; some are a normal side effect of repair.
	Malformed, Foreign, WrongKey, Replayed uint64
}

// Stats returns the totals so far.
func (p *Peer) Stats() Stats {
	counters, drops := &p.topics.Counters, &p.port.Drops
	return Stats{
		Sent: p.topics.Sent(), Received: counters.Received.Load(),
		Datagrams: counters.Datagrams.Load(), Repairs: counters.Repairs.Load(),
		NAKs: counters.NAKs.Load(), Gaps: counters.Gaps.Load(),
		Malformed: drops.Malformed.Load(), Foreign: drops.Foreign.Load(),
		WrongKey: drops.WrongKey.Load(), Replayed: drops.Replayed.Load(),
	}
}
