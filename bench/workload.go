package main

import (
	"fmt"
	"slices"
	"strings"

	"example.com/hubless/internal/lan"
)

// The ways in which messages travel.
const (
	transient = "transient" // to a topic
	queued    = "queued"    // persistent, to a queue
	durable   = "durable"   // persistent, to a topic with durable subscribers
)

// asyncWindow is how many asynchronous sends may await confirmation.
const asyncWindow = 1024

// A load is what one process sends, as fast as it may, and who receives it.
type load struct {
	Delivery  string
	Size      int // of a message's payload, in bytes
	Senders   int // goroutines or threads in the sending process
	Consumers int
	// Window is how many persistent sends may await confirmation. At 0, each
	// sender waits for its own.
	Window int
	// Messages is how many each sender sends. At 0, it goes on until told to finish.
	Messages uint64
}

func (l load) stored() bool { return l.Delivery != transient }

// A workload is a load, its links, and the systems that carry it beside Hubless.
type workload struct {
	name string
	load
	links  lan.Options // all but Hosts
	rivals []system    // the best of these gives the ratio
	others []system    // measured for comparison only
}

func workloads() []workload {
	topic := func(name string, size, consumers int, links lan.Options) workload {
		l := load{Delivery: transient, Size: size, Senders: 1, Consumers: consumers}
		return workload{name: name, load: l, links: links, rivals: []system{natsSystem{}, aeronSystem{}}}
	}
	stored := func(name string, l load, rivals, others []system) workload {
		l.Size = 1024
		return workload{name: name, load: l, rivals: rivals, others: others}
	}
	synced, unsynced := []system{jetStreamSynced, artemisSystem{}}, []system{jetStreamUnsynced}
	return []workload{
		topic("one-to-one", 128, 1, lan.Options{}),
		topic("fan-out", 128, 4, lan.Options{}),
		topic("fan-out-no-offload", 128, 4, lan.Options{NoOffload: true}),
		topic("gigabit", 1024, 8, lan.Options{Rate: "1gbit"}),
		topic("lossy", 1024, 4, lan.Options{LossPercent: 1, NoOffload: true}),
		stored("queue-single", load{Delivery: queued, Senders: 1, Consumers: 1}, synced, unsynced),
		stored("queue-many", load{Delivery: queued, Senders: 64, Consumers: 1}, synced, unsynced),
		stored("queue-pipelined", load{Delivery: queued, Senders: 1, Consumers: 1, Window: asyncWindow},
			unsynced, append(synced, jetStreamBuffered)),
		stored("durable-fan-out", load{Delivery: durable, Senders: 1, Consumers: 4, Window: asyncWindow}, synced, unsynced),
		{name: backlogName, load: load{Delivery: queued, Size: backlogSize, Senders: 1, Consumers: 1, Window: asyncWindow, Messages: backlogMessages}},
	}
}

func findWorkload(name string) (workload, error) {
	var names []string
	for _, w := range workloads() {
		if w.name == name {
			return w, nil
		}
		names = append(names, w.name)
	}
	return workload{}, fmt.Errorf("unknown workload %q: use one of %s", name, strings.Join(names, ", "))
}

// systems returns all the workload's systems, or just those in a comma-separated list.
func (w workload) systems(only string) ([]system, error) {
	all := slices.Concat([]system{hublessSystem{}}, w.rivals, w.others)
	if only == "" {
		return all, nil
	}
	known, wanted := systemNames(all), strings.Split(only, ",")
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has no system %q: choose among %s", w.name, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(s system) bool { return !slices.Contains(wanted, s.name()) }), nil
}

func systemNames(systems []system) []string {
	var names []string
	for _, s := range systems {
		names = append(names, s.name())
	}
	return names
}

func (w workload) String() string {
	text := fmt.Sprintf("%d B, %d to %d", w.Size, w.Senders, w.Consumers)
	if w.stored() {
		text += ", " + w.Delivery
		if w.Window > 0 {
			text += fmt.Sprintf(", up to %d sends unconfirmed", w.Window)
		} else {
			text += ", each send awaited"
		}
	}
	if w.Messages > 0 {
		text += fmt.Sprintf(", %d messages stored and then drained", w.Messages)
	}
	if w.links.Rate != "" {
		text += ", " + w.links.Rate + " links"
	}
	if w.links.LossPercent > 0 {
		text += fmt.Sprintf(", %v%% loss", w.links.LossPercent)
	}
	if w.links.NoOffload {
		text += ", no offload"
	}
	return text
}
