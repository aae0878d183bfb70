package membership

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"example.com/hubless/internal/datagram"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
)

// gossip runs memberlist over sealed datagrams and links, since its own
// encryption does not stop replay. It is memberlist's transport and delegates.
//
// A node's name is its epoch, so a restart is never a name conflict, and its
// metadata is its card.
type gossip struct {
	m    *Membership
	list *memberlist.Memberlist
	card []byte

	packets chan *memberlist.Packet
	streams chan net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
}

func startGossip(m *Membership) (*gossip, error) {
	var card bytes.Buffer
	encoder := json.NewEncoder(&card)
	encoder.SetEscapeHTML(false) // escapes could push a name past memberlist's limit
	if err := encoder.Encode(m.Self); err != nil {
		return nil, err
	}
	g := &gossip{m: m, card: card.Bytes(), packets: make(chan *memberlist.Packet, 256), streams: make(chan net.Conn)}
	g.ctx, g.cancel = context.WithCancel(context.Background())

	config := memberlist.DefaultLANConfig()
	config.Name = m.Self.Epoch.String()
	config.Transport, config.Delegate, config.Events, config.Ping = g, g, g, g
	config.Logger = slog.NewLogLogger(m.Log.Handler(), slog.LevelDebug)
	config.UDPBufferSize = m.Port.DatagramSize() - seal.Overhead - 16 // it adds a checksum afterwards
	config.TCPTimeout = link.Window
	config.EnableCompression = false
	var err error
	g.list, err = memberlist.Create(config)
	return g, err
}

func (g *gossip) join(addr netip.AddrPort) {
	if _, err := g.list.Join([]string{addr.String()}); err != nil {
		g.m.Log.Debug("cannot join gossip", "error", err)
	}
}

// stop hands the news of our leaving to one member, over a link, to spread. Our
// own gossip of it would be slow and could be lost, and then short-lived peers
// would pile up in the list faster than probes clear them.
func (g *gossip) stop(ctx context.Context, witness *wire.Card) {
	_ = g.list.Leave(time.Nanosecond) // times out: it is called only to mark us as left
	if witness != nil {
		defer context.AfterFunc(ctx, g.cancel)()
		g.join(witness.Addr)
	}
	_ = g.list.Shutdown()
}

func (g *gossip) deliver(packet *datagram.Packet) {
	from := net.UDPAddrFromAddrPort(packet.From.Addr)
	select {
	case g.packets <- &memberlist.Packet{Buf: bytes.Clone(packet.Payload), From: from, Timestamp: time.Now()}:
	default:
	}
}

// ServeGossip is the link.Handler for memberlist's streams.
func (m *Membership) ServeGossip(conn *link.Conn) (reusable bool) {
	g := m.gossip
	ctx, done := context.WithCancel(g.ctx)
	defer done()
	select {
	case g.streams <- &closeHook{Conn: conn, closed: done}:
		<-ctx.Done()
	case <-ctx.Done():
	}
	return false
}

type closeHook struct {
	net.Conn
	once   sync.Once
	closed func()
}

func (c *closeHook) Close() error {
	c.once.Do(c.closed)
	return c.Conn.Close()
}

func (g *gossip) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return g.m.Self.Addr.Addr().AsSlice(), int(g.m.Self.Addr.Port()), nil
}

func (g *gossip) WriteTo(packet []byte, to string) (time.Time, error) {
	addr, err := netip.ParseAddrPort(to)
	if err == nil {
		g.m.Port.Emit(wire.KindGossip, 0, func(b []byte) []byte { return append(b, packet...) }, addr)
	}
	return time.Now(), err
}

func (g *gossip) DialTimeout(to string, timeout time.Duration) (net.Conn, error) {
	addr, err := netip.ParseAddrPort(to)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(g.ctx, timeout)
	defer cancel()
	conn, err := g.m.Links.Open(ctx, addr, link.Gossip)
	if err != nil {
		return nil, err
	}
	// Closing the peer must not wait for an exchange with a stalled one.
	stop := context.AfterFunc(g.ctx, func() { _ = conn.Close() })
	return &closeHook{Conn: conn, closed: func() { stop() }}, nil
}

func (g *gossip) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	return g.WriteTo(packet, to.Addr)
}

func (g *gossip) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return g.DialTimeout(to.Addr, timeout)
}

func (g *gossip) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *gossip) StreamCh() <-chan net.Conn           { return g.streams }

func (g *gossip) Shutdown() error {
	g.cancel()
	return nil
}

func (g *gossip) NodeMeta(int) []byte             { return g.card }
func (g *gossip) NotifyMsg([]byte)                {}
func (g *gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (g *gossip) LocalState(bool) []byte          { return nil }
func (g *gossip) MergeRemoteState([]byte, bool)   {}
func (g *gossip) NotifyUpdate(*memberlist.Node)   {}

func (g *gossip) NotifyJoin(node *memberlist.Node) {
	var card wire.Card
	if json.Unmarshal(node.Meta, &card) != nil || card.Epoch == g.m.Self.Epoch {
		return
	}
	g.m.mu.Lock()
	defer g.m.mu.Unlock()
	g.m.heardOf(&card).listed = true
}

func (g *gossip) NotifyLeave(node *memberlist.Node) {
	g.m.mu.Lock()
	defer g.m.mu.Unlock()
	if p := g.m.members[epochOf(node)]; p != nil {
		if p.listed = false; p.state == up {
			g.m.reach(p)
		}
	}
}

func (g *gossip) AckPayload() []byte { return binary.AppendUvarint(nil, g.m.Observer.Digest()) }

func (g *gossip) NotifyPingComplete(node *memberlist.Node, _ time.Duration, payload []byte) {
	digest, _ := binary.Uvarint(payload)
	g.m.Observer.Gossiped(epochOf(node), digest)
}

func epochOf(node *memberlist.Node) (epoch wire.Epoch) {
	_ = epoch.UnmarshalText([]byte(node.Name)) // a bad name matches no member
	return epoch
}
