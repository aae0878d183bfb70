package main

import (
	"context"
	"errors"
	"fmt"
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

// hublessSystem is Hubless as it comes: only the interface and the key are set.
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
	peer     *peer.Peer
	topic    api.Destination
	consumer *peer.Consumer // nil in a sender
	profile  *os.File       // nil unless profiling
}

func openHubless(j job) (endpoint, error) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	ctx := context.Background()
	p, err := peer.Open(ctx, peer.Config{Interface: lan.Interface, KeyFile: keyFile(j.Dir)})
	if err != nil {
		return nil, err
	}
	e := &hublessEndpoint{peer: p, topic: api.Topic("bench.data")}
	if j.Role == roleConsumer {
		if e.consumer, err = p.Subscribe(ctx, e.topic); err != nil {
			return nil, err
		}
	}
	if j.Profiles != "" {
		e.profile, err = startProfile(j)
	}
	return e, err
}

func startProfile(j job) (*os.File, error) {
	if err := os.MkdirAll(j.Profiles, 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(j.Profiles, fmt.Sprintf("%s-%d.prof", j.Role, j.Index)))
	if err != nil {
		return nil, err
	}
	return file, pprof.StartCPUProfile(file)
}

func (e *hublessEndpoint) publish(payload []byte) error {
	_, err := e.peer.Send(context.Background(), e.topic, api.Bytes(payload))
	return err
}

func (e *hublessEndpoint) flush() error { return e.peer.Flush(context.Background()) }

func (e *hublessEndpoint) repairShare() *float64 {
	stats := e.peer.Stats()
	return new(float64(stats.Repairs) / float64(max(1, stats.Datagrams+stats.Repairs)))
}

func (e *hublessEndpoint) listen(handle func([]byte)) error {
	return e.consumer.Listen(context.Background(), func(m api.Message) { handle(m.Body) })
}

func (e *hublessEndpoint) close() error {
	var err error
	if e.profile != nil {
		pprof.StopCPUProfile()
		err = e.profile.Close()
	}
	return errors.Join(err, e.peer.Close())
}
