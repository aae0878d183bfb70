// Bench measures Hubless against its rivals, in turn and on the same private LAN.
//
//	go run . [flags] WORKLOAD
//
// Every sender, consumer and server is a process on a host of its own. A run
// counts only if every consumer got every message, once and in order.
// A persistent message counts when its acknowledgment is confirmed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/hubless/internal/lan"
)

// options are the command line.
type options struct {
	workload workload
	systems  []system
	json     bool
	window   time.Duration
	repeats  int
	profile  string
	disk     string // the directory that holds every system's stored messages
}

func main() {
	if err := execute(os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func execute(args []string) error {
	if isWorker(args) {
		return runWorker(args)
	}
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	if o.workload.stored() {
		if o.disk, err = chooseDisk(o.disk); err != nil {
			return err
		}
	}
	// Nothing can be downloaded from inside the namespace.
	for _, s := range o.systems {
		if err := s.install(); err != nil {
			return fmt.Errorf("install %s: %w", s.name(), err)
		}
	}
	if err := lan.Enter(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var r fmt.Stringer
	if o.workload.name == backlogName {
		r, err = compareBacklogs(ctx, o)
	} else {
		r, err = compare(ctx, o)
	}
	if err != nil {
		return err
	}
	return writeReport(os.Stdout, r, o.json)
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.BoolVar(&o.json, "json", false, "print the result as one line of JSON")
	flags.DurationVar(&o.window, "window", 4*time.Second, "how long each run is measured, after its warm-up")
	flags.IntVar(&o.repeats, "repeats", 3, "runs of each system; the median counts")
	flags.StringVar(&o.profile, "profile", "", "write CPU profiles of the last run's Hubless processes to `DIR`")
	flags.StringVar(&o.disk, "dir", "", "store messages under `DIR`, which must be on a disk (default: the user's cache)")
	only := flags.String("only", "", "run just these `SYSTEMS`, separated by commas: hubless, nats, aeron, artemis,\njetstream-fsync, jetstream-no-fsync, jetstream-buffered")
	messages := flags.Uint64("messages", backlogMessages, "how many messages the larger backlog holds")
	size := flags.Int("size", backlogSize, "the `BYTES` in each message of a backlog")
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: go run . [flags] WORKLOAD\n\nWorkloads:")
		for _, w := range workloads() {
			fmt.Fprintf(os.Stderr, "  %-20s%s\n", w.name, w)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() != 1 {
		return o, errors.New("name one workload, after the flags: --help lists them")
	}
	if o.window <= 0 || o.repeats < 1 {
		return o, errors.New("--window and --repeats must be above zero")
	}
	var err error
	if o.workload, err = findWorkload(flags.Arg(0)); err != nil {
		return o, err
	}
	if o.workload.name == backlogName {
		if *messages < backlogStep || *messages > numberMask || *size < headerSize || *size > noiseSize {
			return o, fmt.Errorf("give --messages from %d to %d, and --size from %d to %d", backlogStep, uint64(numberMask), headerSize, noiseSize)
		}
		o.workload.Messages, o.workload.Size = *messages, *size
	} else if *messages != backlogMessages || *size != backlogSize {
		return o, fmt.Errorf("--messages and --size are for %s only: leave them out", backlogName)
	}
	o.systems, err = o.workload.systems(*only)
	return o, err
}
