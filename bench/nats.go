package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	natsName = "nats"

	// Subjects are short because each message carries its own.
	dataSubject   = "d"
	creditSubject = "c"

	// reportsPerCredit is how often a consumer reports while it takes a whole credit.
	reportsPerCredit = 8
)

// natsSystem is core NATS with the server's defaults. NATS drops a consumer that
// falls behind, so the sender stays within a credit of the slowest one.
type natsSystem struct{}

func (natsSystem) name() string   { return natsName }
func (natsSystem) install() error { return nil }

func (natsSystem) setups(workload) []setup {
	var setups []setup
	for _, mebibytes := range []int{1, 4, 16} {
		setups = append(setups, setup{
			settings: fmt.Sprintf("%s, credit %d MiB", server.VERSION, mebibytes),
			warmUp:   time.Second,
			server:   true,
			command: func(j job) ([]string, error) {
				return workerSpec{job: j, System: natsName, CreditBytes: mebibytes << 20}.command()
			},
		})
	}
	return setups
}

func openNATS(j job, creditBytes int) (endpoint, error) {
	if j.Role == roleServer {
		return startNATSServer(j)
	}
	conn, err := nats.Connect(fmt.Sprintf("nats://%s:%d", j.Server, nats.DefaultPort), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	client := natsClient{conn: conn, credit: uint64(creditBytes / j.Size)}
	if j.Role == roleSender {
		return newNATSPublisher(client, j.Consumers)
	}
	return newNATSSubscriber(client, j.Index)
}

type natsServer struct{ server *server.Server }

func startNATSServer(j job) (endpoint, error) {
	s, err := server.NewServer(&server.Options{Host: j.Addr.String(), NoSigs: true})
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(slack) {
		return nil, errors.New("the server did not start")
	}
	return natsServer{s}, nil
}

func (s natsServer) close() error {
	s.server.Shutdown()
	return nil
}

type natsClient struct {
	conn   *nats.Conn
	credit uint64 // in messages
}

func (c natsClient) flush() error { return c.conn.FlushTimeout(slack) }

func (c natsClient) close() error {
	c.conn.Close()
	return nil
}

// A natsPublisher reads reports of one byte of consumer index and eight of count.
type natsPublisher struct {
	natsClient
	reports     *nats.Subscription
	received    []uint64 // by each consumer, as last reported
	sent, limit uint64
}

func newNATSPublisher(client natsClient, consumers int) (endpoint, error) {
	reports, err := client.conn.SubscribeSync(creditSubject)
	return &natsPublisher{natsClient: client, reports: reports, received: make([]uint64, consumers), limit: client.credit}, err
}

func (p *natsPublisher) publish(payload []byte) error {
	for p.sent >= p.limit {
		report, err := p.reports.NextMsg(slack)
		if err != nil {
			return fmt.Errorf("wait for credit: %w", err)
		}
		p.received[report.Data[0]] = binary.LittleEndian.Uint64(report.Data[1:])
		p.limit = slices.Min(p.received) + p.credit
	}
	p.sent++
	return p.conn.Publish(dataSubject, payload)
}

func (p *natsPublisher) repairShare() *float64 { return nil }

type natsSubscriber struct {
	natsClient
	index       byte
	handle      func([]byte)
	listening   chan struct{} // closed once handle is set
	failure     chan error
	count, next uint64 // messages so far, and at the next report
}

// newNATSSubscriber subscribes with a callback, the client's fastest way to receive.
func newNATSSubscriber(client natsClient, index int) (endpoint, error) {
	s := &natsSubscriber{natsClient: client, index: byte(index), listening: make(chan struct{}), failure: make(chan error, 1)}
	client.conn.SetClosedHandler(func(conn *nats.Conn) { s.failure <- conn.LastError() })
	subscription, err := client.conn.Subscribe(dataSubject, s.receive)
	if err != nil {
		return nil, err
	}
	const unlimited = -1 // the credit is the limit
	return s, errors.Join(subscription.SetPendingLimits(unlimited, unlimited), client.flush())
}

func (s *natsSubscriber) receive(m *nats.Msg) {
	if s.count == 0 {
		<-s.listening
	}
	s.handle(m.Data)
	s.count++
	if s.count >= s.next {
		s.next += s.credit / reportsPerCredit
		// This fails only with the connection, which listen reports.
		_ = s.conn.Publish(creditSubject, binary.LittleEndian.AppendUint64([]byte{s.index}, s.count))
	}
}

func (s *natsSubscriber) listen(handle func([]byte)) error {
	s.handle = handle
	close(s.listening)
	return <-s.failure
}
