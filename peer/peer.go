// Package peer is the Hubless library: open a [Peer], then send and subscribe.
//
// There is no broker. Peers that share a key find each other. Topic messages
// travel straight from sender to subscribers over reliable IP multicast, and a
// peer with a directory stores what it sends until consumers have taken it.
// docs/guarantees.md says what is promised. Errors match those of package api
// under [errors.Is], and everything here is safe for concurrent use.
package peer

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/directory"
	"example.com/hubless/internal/durable"
	"example.com/hubless/internal/intake"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/queue"
	"example.com/hubless/internal/registry"
	"example.com/hubless/internal/topic"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
	"example.com/hubless/multicast"
)

// A Peer is one member of a cluster. A program usually opens one, and shares it.
type Peer struct {
	card     wire.Card
	stored   bool // it has a directory
	tls      *tls.Config
	port     *datagram.Port
	links    link.Links
	members  *membership.Membership
	registry *registry.Registry
	topics   *topic.Engine

	env      catalog.Env
	catalog  *catalog.Catalog
	queues   *queue.Holder
	durables *durable.Topics
	intake   *intake.Intake

	session     *Session // of Subscribe
	subscribing chan struct{}
	deliveries  atomic.Uint64 // the last delivery tag
	consumers   consumerSet
	trouble     *troubleQueue

	opened    atomic.Bool
	failure   atomic.Pointer[error]
	closeOnce sync.Once
	closing   context.Context
	abort     context.CancelCauseFunc // cuts short the draining
	stop      context.CancelFunc      // ends env.Life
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
	err = p.start(ctx)
	if p.opened.Store(err == nil); err != nil || p.Err() != nil {
		err = cmp.Or(p.Err(), err)
		_ = p.Shutdown(ctx) // nothing has been sent
		return nil, err
	}
	return p, nil
}

func (p *Peer) start(ctx context.Context) error {
	// Nothing that is stored is served before it is known that no twin does so too.
	if err := p.members.Discover(ctx); err != nil || p.Err() != nil {
		return cmp.Or(p.Err(), err)
	}
	var caughtUp sync.WaitGroup
	caughtUp.Go(func() { _ = p.registry.Sync(ctx) }) // it fails only with ctx
	err := p.catalog.Start(ctx)
	caughtUp.Wait()
	if err = cmp.Or(p.Err(), err, ctx.Err()); err != nil {
		return err
	}
	p.env.Store.Lock()
	p.queues.Start()
	p.durables.Start()
	p.env.Store.Unlock()
	if p.stored { // so that others know of its subscriptions and queues
		return p.registry.Sync(ctx)
	}
	return nil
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
	p := &Peer{
		registry: registry.New(), trouble: newTroubleQueue(config.OnError, config.Logger),
		subscribing: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	if p.tls, err = config.Key.TLS(); err != nil {
		return nil, err
	}
	p.session = p.Session(AutoAck)
	p.closing, p.abort = context.WithCancelCause(context.Background())
	p.env.Life, p.stop = context.WithCancel(context.Background())
	p.env.Store, err = localstore.Open(localstore.Config{
		Dir: config.Dir, Disk: config.Disk, Quota: config.Quota, WallClock: config.WallClock, Log: config.Logger, OnFailure: p.fail,
	})
	if err != nil {
		return nil, err
	}
	if err := p.connect(&config, mapping, seeds); err != nil {
		return nil, errors.Join(err, p.env.Store.Close())
	}
	if err := p.load(&config); err != nil {
		p.disconnect(p.closing)
		_ = p.env.Store.Close() // the reason is known
		return nil, err
	}
	p.listen(&config)
	return p, nil
}

// connect sets up the parts that carry transient messages.
func (p *Peer) connect(config *Config, mapping *topic.Mapping, seeds []membership.Seed) error {
	ports := multicast.Ports{Own: uint16(config.Port), Group: uint16(config.MulticastPort)}
	if ports.Own == 0 {
		ports.Own, ports.OrAny = DefaultPort, true
	}
	endpoint, err := config.Host.Bind(ports)
	if err != nil {
		return err
	}
	p.card = wire.Card{Addr: endpoint.Addr(), Mapping: mapping.Digest(ports.Group), Keeper: config.Keeper}
	if p.stored = p.env.Store.Persistent(); p.stored {
		p.card.ID = p.env.Store.ID()
	}
	p.card.Name = cmp.Or(config.Name, defaultName(p.card.ID))
	_, _ = rand.Read(p.card.Epoch[:]) // documented never to fail
	p.port = datagram.New(endpoint, ports.Group, config.Key, p.card.Epoch)
	p.members, err = membership.New(membership.Config{
		Self: p.card, Seeds: seeds, Host: config.Host, Port: p.port, Links: &p.links,
		Observer: p.registry, Log: config.Logger, Trouble: p.trouble.add, Fail: p.fail,
	})
	if err != nil {
		return errors.Join(err, endpoint.Close())
	}
	p.topics = topic.New(topic.Config{
		Self: &p.card, Mapping: mapping, Port: p.port, Registry: p.registry, Probe: p.members.Probe, Trouble: p.trouble.add,
	})
	return nil
}

// load sets up the parts that store messages.
func (p *Peer) load(config *Config) (err error) {
	env := &p.env
	env.Self, env.Links, env.Trouble, env.Probe = &p.card, &p.links, p.trouble.add, p.members.Probe
	env.Directory = directory.New(&p.card, p.registry)
	p.intake = intake.New(env, func(conn net.Conn) { p.queues.Serve(conn, 0) })
	env.Directory.OnLoss = p.intake.OnLoss
	p.registry.Config = registry.Config{Links: &p.links, Members: p.members, Listeners: []registry.Listener{p.topics, env.Directory}}

	env.Store.Lock()
	defer env.Store.Unlock()
	if p.catalog, err = catalog.Load(env); err != nil {
		return err
	}
	if p.queues, err = queue.Load(p.catalog); err != nil {
		return err
	}
	p.durables, err = durable.Load(durable.Config{Catalog: p.catalog, Holder: p.queues, Engine: p.topics, Retention: config.Retention})
	p.catalog.OnChange = p.durables.OnChange
	p.catalog.OnPolicy = func() {
		p.queues.Reconsider()
		p.durables.Reconsider()
	}
	return err
}

func (p *Peer) listen(config *Config) {
	p.links.Start(link.Config{
		Host: config.Host, Endpoint: p.port, TLS: p.tls, Greeting: p.members.Greeting, Admit: p.members.Admit,
		Services: map[link.Service]link.Handler{
			link.Gossip:   p.members.ServeGossip,
			link.Registry: p.registry.Serve,
			link.Catalog:  p.catalog.Serve,
			link.Move:     p.queues.ServeMove,
			link.Fetch:    p.durables.ServeFetch,
			link.Copy:     p.durables.ServeCopy,
			link.Lease: func(conn *link.Conn) (reusable bool) {
				p.queues.Serve(conn, wire.LeaseSilence)
				return false
			},
		},
	})
	p.port.Start(datagram.Handlers{Streams: p.topics.OnPackets, Membership: p.members.OnPacket, Stranger: p.members.OnStranger})
}

// Name is the peer's name.
func (p *Peer) Name() string { return p.card.Name }

// Peers lists the names of the other peers that are up, sorted.
func (p *Peer) Peers() []string { return p.members.Names() }
