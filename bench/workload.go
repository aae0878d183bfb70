package main

import (
	"fmt"
	"strings"

	"example.com/hubless/internal/lan"
)

// A workload is one sender's transient messages to one topic, as fast as the
// consumers take them.
type workload struct {
	name      string
	size      int // of a message's payload, in bytes
	consumers int
	links     lan.Options // all but Hosts
	rivals    []system
}

func workloads() []workload {
	topicRivals := []system{natsSystem{}, aeronSystem{}}
	return []workload{
		{"one-to-one", 128, 1, lan.Options{}, topicRivals},
		{"fan-out", 128, 4, lan.Options{}, topicRivals},
		{"fan-out-no-offload", 128, 4, lan.Options{NoOffload: true}, topicRivals},
		{"gigabit", 1024, 8, lan.Options{Rate: "1gbit"}, topicRivals},
		{"lossy", 1024, 4, lan.Options{LossPercent: 1, NoOffload: true}, topicRivals},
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

// systems returns Hubless and its rivals, or just the one named.
func (w workload) systems(only string) ([]system, error) {
	all := append([]system{hublessSystem{}}, w.rivals...)
	if only == "" {
		return all, nil
	}
	var names []string
	for _, s := range all {
		if s.name() == only {
			return []system{s}, nil
		}
		names = append(names, s.name())
	}
	return nil, fmt.Errorf("%s has no system %q: use one of %s", w.name, only, strings.Join(names, ", "))
}

func (w workload) String() string {
	text := fmt.Sprintf("%d B, 1 to %d", w.size, w.consumers)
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
