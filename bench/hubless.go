package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/lan"
	"example.com/hubless/peer"
)

const hublessName = "hubless"

// hublessSystem is Hubless as it comes: only the interface, the key and
// directories are set.
type hublessSystem struct{}

func (hublessSystem) name() string   { return hublessName }
func (hublessSystem) install() error { return nil }

func (hublessSystem) setups(workload) []setup {
	return []setup{{
		settings: "defaults, encrypted",
		warmUp:   time.Second,
		prepare:  func(dir string) error { return peer.NewKey().WriteFile(keyFile(dir)) },
		command:  func(j job) ([]string, error) { return workerSpec{job: j, System: hublessName}.command() },
	}}
}

func keyFile(dir string) string { return filepath.Join(dir, "key") }

type hublessEndpoint struct {
	peer        *peer.Peer
	destination api.Destination
	profile     *os.File // nil unless profiling

	consumer *peer.Consumer // nil in a sender
	session  *peer.Session  // nil unless the consumer acknowledges
	latest   api.Message
}

// openHubless in the role of server reopens what the sender stored.
func openHubless(j job) (endpoint, error) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	config := peer.Config{Interface: lan.Interface, KeyFile: keyFile(j.Dir)}
	switch {
	case j.stored() && j.Role != roleConsumer:
		config.Dir = filepath.Join(j.Dir, roleSender)
	case j.Delivery == durable:
		config.Dir = j.home()
	}
	p, err := peer.Open(context.Background(), config)
	if err != nil {
		return nil, err
	}
	e := &hublessEndpoint{peer: p, destination: api.Topic("bench.data")}
	if j.Delivery == queued {
		e.destination = api.Queue("bench")
	}
	if j.Profiles != "" {
		if e.profile, err = startProfile(j); err != nil {
			return nil, err
		}
	}
	if j.Role == roleConsumer {
		return e, e.subscribe(j.load)
	}
	return withWindow(e, j.Window), nil
}

func (e *hublessEndpoint) subscribe(l load) (err error) {
	ctx := context.Background()
	if !l.stored() {
		e.consumer, err = e.peer.Subscribe(ctx, e.destination)
		return err
	}
	var options []peer.SubscribeOption
	if l.Delivery == durable {
		options = append(options, peer.Durable("bench"))
	}
	e.session = e.peer.Session(peer.ClientAck)
	e.consumer, err = e.session.Subscribe(ctx, e.destination, options...)
	return err
}

func startProfile(j job) (*os.File, error) {
	if err := os.MkdirAll(j.Profiles, 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(j.Profiles, j.name()+".prof"))
	if err != nil {
		return nil, err
	}
	return file, pprof.StartCPUProfile(file)
}

func (e *hublessEndpoint) publish(payload []byte) error {
	_, err := e.peer.Send(context.Background(), e.destination, api.Bytes(payload))
	return err
}

func (e *hublessEndpoint) publishAsync(payload []byte) (peer.Receipt, error) {
	return e.peer.SendAsync(context.Background(), e.destination, api.Bytes(payload))
}

func (*hublessEndpoint) await(receipt peer.Receipt) error { return receipt.Wait(context.Background()) }

func (e *hublessEndpoint) flush() error { return e.peer.Flush(context.Background()) }

func (e *hublessEndpoint) repairShare() *float64 {
	stats := e.peer.Stats()
	return new(float64(stats.Repairs) / float64(max(1, stats.Datagrams+stats.Repairs)))
}

func (e *hublessEndpoint) listen(handle func([]byte)) error {
	return e.consumer.Listen(context.Background(), func(m api.Message) { handle(m.Body) })
}

func (e *hublessEndpoint) receive(wait bool) (_ []byte, ok bool, err error) {
	var m api.Message
	if wait {
		m, err = e.consumer.Receive(context.Background())
	} else if m, err = e.consumer.ReceiveWithin(0); errors.Is(err, api.ErrNoMessage) {
		return nil, false, nil
	}
	e.latest = m
	return m.Body, true, err
}

func (e *hublessEndpoint) acknowledge() error {
	return e.session.Acknowledge(context.Background(), e.latest)
}

func (e *hublessEndpoint) close() error {
	var err error
	if e.profile != nil {
		pprof.StopCPUProfile()
		err = e.profile.Close()
	}
	return errors.Join(err, e.peer.Close())
}
