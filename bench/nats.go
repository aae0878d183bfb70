package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	natsName = "nats"

	// Subjects are short because each message carries its own.
	dataSubject = "d"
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
		return startNATSServer(j, &server.Options{})
	}
	client, err := connectNATS(j, creditBytes)
	if err != nil {
		return nil, err
	}
	if j.Role == roleSender {
		gate, err := newCreditGate(client, j.Consumers)
		return &natsPublisher{client, gate}, err
	}
	return newNATSSubscriber(client, j.Index)
}

func connectNATS(j job, creditBytes int) (natsClient, error) {
	conn, err := nats.Connect(fmt.Sprintf("nats://%s:%d", j.Server, nats.DefaultPort), nats.NoReconnect())
	return natsClient{conn: conn, credit: uint64(creditBytes / j.Size)}, err
}

type natsServer struct{ server *server.Server }

func startNATSServer(j job, options *server.Options) (endpoint, error) {
	options.Host, options.NoSigs = j.Addr.String(), true
	s, err := server.NewServer(options)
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

func (natsClient) repairShare() *float64 { return nil }

func (c natsClient) close() error {
	c.conn.Close()
	return nil
}

type natsPublisher struct {
	natsClient
	gate creditGate
}

func (p *natsPublisher) publish(payload []byte) error {
	if err := p.gate.pass(); err != nil {
		return err
	}
	return p.conn.Publish(dataSubject, payload)
}

type natsSubscriber struct {
	creditReporter
	handle    func([]byte)
	listening chan struct{} // closed once handle is set
	failure   chan error
}

// newNATSSubscriber subscribes with a callback, the client's fastest way to receive.
func newNATSSubscriber(client natsClient, index int) (endpoint, error) {
	s := &natsSubscriber{creditReporter: creditReporter{natsClient: client, index: byte(index)}, listening: make(chan struct{}), failure: make(chan error, 1)}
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
	s.report()
}

func (s *natsSubscriber) listen(handle func([]byte)) error {
	s.handle = handle
	close(s.listening)
	return <-s.failure
}
