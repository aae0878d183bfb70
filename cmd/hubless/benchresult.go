package main

import (
	"fmt"
	"strings"
	"time"
)

// throughput counts bodies only, and each once however many receive it.
type throughput struct {
	Messages          uint64  `json:"messages"`
	Size              int     `json:"size"`
	Seconds           float64 `json:"seconds"`
	MessagesPerSecond float64 `json:"messages_per_second"`
	MegabitsPerSecond float64 `json:"megabits_per_second"`
}

func measure(messages uint64, size int, since time.Time) throughput {
	seconds := max(time.Since(since), time.Microsecond).Seconds()
	rate := float64(messages) / seconds
	return throughput{messages, size, seconds, rate, rate * float64(size) * 8 / 1e6}
}

func (t throughput) String() string {
	return fmt.Sprintf("%d messages of %d bytes in %.2f s: %.0f messages/s, %.1f Mbit/s",
		t.Messages, t.Size, t.Seconds, t.MessagesPerSecond, t.MegabitsPerSecond)
}

// A tally is what one receiver saw of a run.
type tally struct {
	Name string `json:"name"`
	throughput
	Lost       int64 `json:"lost"`
	OutOfOrder int64 `json:"out_of_order"`
	Gaps       int64 `json:"gaps"`
}

func (t tally) String() string {
	return fmt.Sprintf("%q received %v, %d lost", t.Name, t.throughput, t.Lost)
}

func (t tally) check() error {
	if t.Lost == 0 && t.OutOfOrder == 0 && t.Gaps == 0 {
		return nil
	}
	return fmt.Errorf("%q did not get the whole run: %d lost, %d out of order, %d gaps", t.Name, t.Lost, t.OutOfOrder, t.Gaps)
}

// A benchResult is a whole run, timed from the first send to the last tally.
type benchResult struct {
	throughput
	Datagrams uint64  `json:"datagrams"`
	Repairs   uint64  `json:"repairs"`
	Receivers []tally `json:"receivers"`
}

func (r benchResult) String() string {
	lines := []string{fmt.Sprintf("sent %v, %d datagrams, %d repairs", r.throughput, r.Datagrams, r.Repairs)}
	for _, t := range r.Receivers {
		lines = append(lines, t.String())
	}
	return strings.Join(lines, "\n")
}
