package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"example.com/hubless/internal/lan"
	"example.com/hubless/internal/lan/lantest"
)

func TestMain(m *testing.M) {
	if isWorker(os.Args[1:]) {
		main()
		return
	}
	lantest.Main(m)
}

func TestRateIsTheSlowestConsumers(t *testing.T) {
	before := []status{{Count: 100, Nanos: 1e9}, {Count: 0, Nanos: 5e9}}
	after := []status{{Count: 500, Nanos: 3e9}, {Count: 300, Nanos: 6e9}}
	if rate, err := slowestRate(before, after); rate != 200 || err != nil {
		t.Errorf("got %v, %v, want 200", rate, err)
	}
	after[1].Count = 0
	if _, err := slowestRate(before, after); err == nil {
		t.Error("a stalled consumer gave a rate")
	}
}

// shortRun skips the test where there can be no LAN.
func shortRun(t *testing.T, l load, window time.Duration) options {
	lantest.New(t, lan.Options{Hosts: 1})
	return options{workload: workload{load: l}, window: window, disk: t.TempDir()}
}

func TestGoSystemsDeliverEverything(t *testing.T) {
	tests := map[string]struct {
		load  load
		rival system
	}{
		"transient":    {load{Delivery: transient, Size: 128, Senders: 1, Consumers: 2}, natsSystem{}},
		"waiting":      {load{Delivery: queued, Size: 1024, Senders: 4, Consumers: 1}, jetStreamSynced},
		"asynchronous": {load{Delivery: durable, Size: 1024, Senders: 1, Consumers: 2, Window: 64}, jetStreamUnsynced},
	}
	for name, test := range tests {
		for _, s := range []system{hublessSystem{}, test.rival} {
			t.Run(name+"/"+s.name(), func(t *testing.T) {
				o := shortRun(t, test.load, time.Second)
				setups := s.setups(o.workload)
				setup := setups[len(setups)-1]
				setup.warmUp = 0
				if _, err := measure(t.Context(), o, setup, 1); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestBacklogSurvivesAKillAndAClose(t *testing.T) {
	o := shortRun(t, load{Delivery: queued, Size: 128, Senders: 1, Consumers: 1, Window: 64, Messages: 5000}, 0)
	b, err := measureBacklog(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	if min(b.StoreRate, b.DrainRate, b.ReopenKilled, b.ReopenClosed) <= 0 || min(b.SenderPeakRSS, b.HolderPeakRSS, b.ConsumerPeakRSS) <= 0 {
		t.Errorf("a figure is missing from %+v", b)
	}
}

func TestFaultySystemGetsNoRate(t *testing.T) {
	// A working process counts 1, 2, 3 and so on, whatever it is asked.
	const working = `echo {}; while read _; do n=$((n+1)); echo "{\"count\":$n,\"nanos\":$n}"; done`
	tests := []struct{ sender, consumer, want string }{
		{working, "exit 3", "exit status 3"},
		{working, "echo nonsense", "read its status"},
		{"n=4; " + working, working, "got 3 of 5 messages"},
		{"n=2; " + working + "; exit 4", working, "sender 0: exit status 4"},
	}
	for _, test := range tests {
		scripts := map[string]string{roleSender: test.sender, roleConsumer: test.consumer}
		_, err := measure(t.Context(), shortRun(t, load{Delivery: transient, Consumers: 2}, 0), setup{
			command: func(j job) ([]string, error) { return []string{"sh", "-c", scripts[j.Role]}, nil },
		}, 1)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
