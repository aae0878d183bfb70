package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const streamName = "s"

// When JetStream confirms a send. Each is also the name of a system.
const (
	jetStreamSynced   jetStreamSystem = "jetstream-fsync"    // after fsync
	jetStreamUnsynced jetStreamSystem = "jetstream-no-fsync" // after write, as by default
	jetStreamBuffered jetStreamSystem = "jetstream-buffered" // before write, so a crash of the server loses messages
)

// A jetStreamSystem is one NATS server with a stream on file.
type jetStreamSystem string

type jetStreamSettings struct {
	System    jetStreamSystem
	Retention jetstream.RetentionPolicy
	Ack       jetstream.AckPolicy
}

func (s jetStreamSystem) name() string { return string(s) }
func (jetStreamSystem) install() error { return nil }

func (s jetStreamSystem) setups(w workload) []setup {
	// A queue must drop what is acknowledged. Work-queue retention wants an
	// acknowledgment for each message, while interest retention takes one for all.
	// A topic may also be a log that keeps everything.
	choices := []jetStreamSettings{
		{s, jetstream.InterestPolicy, jetstream.AckAllPolicy},
		{s, jetstream.WorkQueuePolicy, jetstream.AckExplicitPolicy},
	}
	if w.Delivery == durable {
		choices[1] = jetStreamSettings{s, jetstream.LimitsPolicy, jetstream.AckAllPolicy}
	}
	// Unless a credit holds the sender back, it starves the acknowledgments. A
	// server that syncs each message settles sooner with a small one.
	credit := 4 << 20
	if s == jetStreamSynced {
		credit = 256 << 10
	}
	var setups []setup
	for _, choice := range choices {
		setups = append(setups, setup{
			settings: fmt.Sprintf("%s, %v retention, %v, credit %d KiB", server.VERSION, choice.Retention, choice.Ack, credit>>10),
			warmUp:   time.Second,
			server:   true,
			command: func(j job) ([]string, error) {
				return workerSpec{job: j, System: natsName, CreditBytes: credit, JetStream: &choice}.command()
			},
		})
	}
	return setups
}

func openJetStream(j job, creditBytes int, settings jetStreamSettings) (endpoint, error) {
	if j.Role == roleServer {
		return startJetStreamServer(j, settings)
	}
	client, err := connectJetStream(j, creditBytes)
	if err != nil {
		return nil, err
	}
	if j.Role == roleSender {
		gate, err := newCreditGate(client.natsClient, j.Consumers)
		return withWindow(&jetStreamPublisher{jetStreamClient: client, gate: gate}, j.Window), err
	}
	return newJetStreamConsumer(client, j.Index, settings.Ack)
}

func startJetStreamServer(j job, settings jetStreamSettings) (endpoint, error) {
	s, err := startNATSServer(j, &server.Options{JetStream: true, StoreDir: j.home(), SyncAlways: settings.System == jetStreamSynced})
	if err != nil {
		return nil, err
	}
	client, err := connectJetStream(j, 0)
	if err != nil {
		return nil, err
	}
	stream := jetstream.StreamConfig{
		Name: streamName, Subjects: []string{dataSubject}, Storage: jetstream.FileStorage, Retention: settings.Retention,
	}
	if settings.System == jetStreamBuffered {
		stream.PersistMode = jetstream.AsyncPersistMode
	}
	_, err = client.js.CreateStream(context.Background(), stream)
	return s, errors.Join(err, client.close())
}

type jetStreamClient struct {
	natsClient
	js jetstream.JetStream
}

func connectJetStream(j job, creditBytes int) (jetStreamClient, error) {
	client, err := connectNATS(j, creditBytes)
	if err != nil {
		return jetStreamClient{}, err
	}
	js, err := jetstream.New(client.conn, jetstream.WithDefaultTimeout(slack))
	return jetStreamClient{client, js}, err
}

type jetStreamPublisher struct {
	jetStreamClient
	mu   sync.Mutex
	gate creditGate
}

func (p *jetStreamPublisher) awaitCredit() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gate.pass()
}

func (p *jetStreamPublisher) publish(payload []byte) error {
	if err := p.awaitCredit(); err != nil {
		return err
	}
	_, err := p.js.Publish(context.Background(), dataSubject, payload)
	return err
}

func (p *jetStreamPublisher) publishAsync(payload []byte) (jetstream.PubAckFuture, error) {
	if err := p.awaitCredit(); err != nil {
		return nil, err
	}
	return p.js.PublishAsync(dataSubject, payload)
}

func (*jetStreamPublisher) await(future jetstream.PubAckFuture) error {
	select {
	case <-future.Ok():
		return nil
	case err := <-future.Err():
		return err
	}
}

type jetStreamConsumer struct {
	creditReporter
	ackEach  bool
	messages chan jetstream.Msg
	failure  chan error
	latest   jetstream.Msg // nil once acknowledged
}

func newJetStreamConsumer(client jetStreamClient, index int, ack jetstream.AckPolicy) (endpoint, error) {
	const unlimited = -1
	consumer, err := client.js.CreateConsumer(context.Background(), streamName, jetstream.ConsumerConfig{
		Durable: fmt.Sprint(index), AckPolicy: ack, AckWait: time.Hour, MaxAckPending: unlimited,
	})
	if err != nil {
		return nil, err
	}
	c := &jetStreamConsumer{
		creditReporter: creditReporter{natsClient: client.natsClient, index: byte(index)},
		ackEach:        ack == jetstream.AckExplicitPolicy,
		messages:       make(chan jetstream.Msg, ackBatch), failure: make(chan error, 1),
	}
	client.conn.SetClosedHandler(func(*nats.Conn) { c.failure <- nats.ErrConnectionClosed })
	_, err = consumer.Consume(func(m jetstream.Msg) { c.messages <- m }, jetstream.PullMaxMessages(ackBatch))
	return c, err
}

func (c *jetStreamConsumer) receive(wait bool) ([]byte, bool, error) {
	if !wait && len(c.messages) == 0 {
		return nil, false, nil
	}
	if c.ackEach && c.latest != nil {
		if err := c.latest.Ack(); err != nil {
			return nil, false, err
		}
	}
	select {
	case c.latest = <-c.messages:
		c.count++
		return c.latest.Data(), true, nil
	case err := <-c.failure:
		return nil, false, err
	}
}

// acknowledge waits for one answer only. The server works through a consumer's
// acknowledgments in order, so that confirms the earlier ones too.
func (c *jetStreamConsumer) acknowledge() error {
	if err := c.latest.DoubleAck(context.Background()); err != nil {
		return err
	}
	c.latest = nil
	c.report()
	return nil
}
