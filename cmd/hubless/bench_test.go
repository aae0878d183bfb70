package main

import (
	"encoding/binary"
	"encoding/json"
	"testing"

	"example.com/hubless/api"
	"example.com/hubless/internal/lan"
	"example.com/hubless/peer"
)

func wantWholeRun(t *testing.T, sender *process, size, receivers int) {
	t.Helper()
	var result benchResult
	must(t, json.Unmarshal([]byte(sender.exit(0).stdout.String()), &result))
	if len(result.Receivers) != receivers || result.Size != size || result.MessagesPerSecond <= 0 {
		t.Fatalf("result: %v", result)
	}
	for _, r := range result.Receivers {
		if r.Messages != result.Messages || r.Size != size {
			t.Errorf("result: %v", result)
		}
	}
}

func TestBenchInOneProcess(t *testing.T) {
	s := onLoopback(t)
	wantWholeRun(t, s.start(0, "bench", "--duration", "100ms", "--size", "64", "--receivers", "2", "--json"), 64, 2)
}

func TestBenchBetweenHosts(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 2})
	receiver := s.ready(2, "bench", "receive")
	wantWholeRun(t, s.start(1, "bench", "send", "--duration", "100ms", "--size", "2000", "--json"), 2000, 1)
	receiver.exit(0).await(receiver.stdout, " 0 lost\n")
}

func TestBenchAloneSaysWhatIsMissing(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 1})
	s.start(1, "bench", "receive", "--timeout", "50ms").exit(exitFailure, "hubless bench send")
	s.start(1, "bench", "send").exit(exitFailure, "0 of 1", "hubless bench receive")
}

func TestBenchNoticesLossAndDisorder(t *testing.T) {
	s, key := onLoopback(t), peer.NewKey()
	receiver := s.ready(0, "bench", "receive", "--key-file", writeFile(t, key.Text()))
	p, err := peer.Open(s.ctx, peer.Config{Key: key})
	must(t, err)
	send := func(ofType string, number uint64) {
		m := api.Message{Type: ofType, ReplyTo: api.Topic("replies"), Body: binary.BigEndian.AppendUint64(nil, number)}
		if _, err := p.Send(s.ctx, api.Topic(benchTopic), m); err != nil {
			t.Error(err)
		}
	}
	send(typeStart, 0)
	for _, number := range []uint64{0, 4, 3} {
		send("", number)
	}
	send(typeEnd, 5)
	must(t, p.Close())
	receiver.exit(exitFailure, "2 lost, 1 out of order")
}
