package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

const (
	benchTopic        = "hubless-bench"
	maxLocalReceivers = 64
)

func benchCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure throughput on this host or across a network",
		Long: `Send numbered messages as fast as the receivers take them, and print the rate.
The exit code is 1 unless every receiver got every message, in order.

By itself, bench runs the sender and the receivers in one process, on a topic of
its own. To measure a network, use "bench receive" and "bench send". A run takes
all the bandwidth that it can get. It stores nothing, and ignores --dir.`,
		Example: `  hubless bench
  hubless bench --size 1024 --receivers 4 --duration 10s --json`,
		Args: cobra.NoArgs,
	}
	load := loadFlags(cmd)
	asJSON := cmd.PersistentFlags().Bool("json", false, "print the result as one JSON object")
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		err := s.load()
		s.peer.Dir = "" // A directory meant for other commands must not fill with the load.
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := load.check(cmd); err != nil {
			return err
		}
		if load.receivers > maxLocalReceivers {
			return fmt.Errorf("--receivers is %d: one process runs at most %d", load.receivers, maxLocalReceivers)
		}
		return s.withPeer(cmd, func(p *peer.Peer) error {
			topic := api.Topic(benchTopic + "." + rand.Text())
			stop, err := startReceivers(cmd.Context(), s.peerConfig(cmd), topic, load.receivers)
			if err == nil {
				err = sendAndPrint(cmd, p, topic, load, *asJSON)
			}
			return errors.Join(err, stop())
		})
	}
	cmd.AddCommand(benchSendCommand(s, asJSON), benchReceiveCommand(s, asJSON))
	return cmd
}

func benchSendCommand(s *settings, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send [TOPIC]",
		Short: `Send a measured load to "bench receive" on other hosts`,
		Long: `Send a measured load to the "bench receive" commands that are ready, and print
the result. --receivers says how many to expect. TOPIC is ` + benchTopic + ` by default.`,
		Example: `  hubless bench send --interface eth0 --key-file lan.key --size 1024`,
		Args:    cobra.MaximumNArgs(1),
	}
	load := loadFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		topic, err := parseBenchTopic(args)
		if err := errors.Join(err, load.check(cmd)); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) error { return sendAndPrint(cmd, p, topic, load, *asJSON) })
	}
	return cmd
}

func benchReceiveCommand(s *settings, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "receive [TOPIC]",
		Short: `Take one run of "bench send" and check it`,
		Long: `Print "ready" on standard error, take one run of "bench send", and report what
arrived, both here and to the sender. TOPIC is ` + benchTopic + ` by default.`,
		Example: `  hubless bench receive --interface eth0 --key-file lan.key`,
		Args:    cobra.MaximumNArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "give up if no run starts within this `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		topic, err := parseBenchTopic(args)
		if err := errors.Join(err, positive(cmd, "timeout", *timeout)); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) error {
			consumer, err := p.Subscribe(cmd.Context(), topic)
			if err != nil {
				return err
			}
			announceReady(cmd)
			t, err := receiveLoad(cmd.Context(), p, consumer, *timeout)
			if err != nil {
				return err
			}
			return errors.Join(printResult(cmd, t, *asJSON), t.check())
		})
	}
	return cmd
}

func parseBenchTopic(args []string) (api.Destination, error) {
	if len(args) == 0 {
		return api.Topic(benchTopic), nil
	}
	d, err := parseTarget(args[0])
	if err == nil && d.IsQueue() {
		return d, fmt.Errorf("%q is a queue, and bench measures topics: name a topic", d)
	}
	return d, err
}

func loadFlags(cmd *cobra.Command) *benchLoad {
	l := new(benchLoad)
	cmd.Flags().DurationVar(&l.duration, "duration", 3*time.Second, "send for this `DURATION`")
	cmd.Flags().IntVar(&l.size, "size", 100, "`BYTES` in each body, from 8 to 64 MiB")
	cmd.Flags().IntVar(&l.receivers, "receivers", 1, "measure with `N` receivers")
	return l
}

func (l *benchLoad) check(cmd *cobra.Command) error {
	if l.size < numberSize || l.size > api.MaxBodySize {
		return fmt.Errorf("--size is %d: give %d to %d bytes", l.size, numberSize, api.MaxBodySize)
	}
	return errors.Join(positive(cmd, "duration", l.duration), positive(cmd, "receivers", l.receivers))
}

// startReceivers runs n receivers in this process. Call stop even after an error.
func startReceivers(ctx context.Context, config peer.Config, topic api.Destination, n int) (stop func() error, err error) {
	// A signal shortens the run, but the receivers see it to its end.
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	results, started := make(chan error, n), 0
	stop = func() (err error) {
		cancel()
		for range started {
			err = errors.Join(err, <-results)
		}
		return err
	}
	for ; started < n; started++ {
		config.Name, config.Port = fmt.Sprint("receiver-", started+1), 0
		p, err := peer.Open(ctx, config)
		if err != nil {
			return stop, err
		}
		consumer, err := p.Subscribe(ctx, topic)
		if err != nil {
			return stop, errors.Join(err, p.Close())
		}
		go func() {
			_, err := receiveLoad(running, p, consumer, time.Hour)
			if running.Err() != nil {
				err = nil // The sender has finished, and tells its own story.
			}
			<-running.Done()
			results <- errors.Join(err, p.Close())
		}()
	}
	return stop, nil
}

func sendAndPrint(cmd *cobra.Command, p *peer.Peer, topic api.Destination, load *benchLoad, asJSON bool) error {
	result, err := sendLoad(cmd.Context(), p, topic, load)
	if err != nil {
		return err
	}
	err = printResult(cmd, result, asJSON)
	for _, t := range result.Receivers {
		err = errors.Join(err, t.check())
	}
	return err
}

func printResult(cmd *cobra.Command, result fmt.Stringer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), result)
	return err
}
