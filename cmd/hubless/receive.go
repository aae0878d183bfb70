package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
	"example.com/hubless/selector"
)

func receiveCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "receive DESTINATION",
		Short: "Print the messages of a topic, or consume those of a queue",
		Long: `Print the body of each message, one to a line. Map and stream bodies are printed
as JSON. In a topic's name, * matches one segment and > the rest.

A message of a queue or a named subscription is acknowledged only after it has been
written out. With --count, the rest stay for the next consumer.

"ready" on standard error means that whatever is sent from then on will arrive.
If messages may have been lost, a line there names their sender, and printing goes on.`,
		Example: `  hubless receive prices.nasdaq
  hubless receive 'logs.>' | grep ERROR
  hubless receive --count 1 --timeout 10s --json 'alerts.*'
  hubless receive --selector 'amount > 100' queue:orders
  hubless receive --dir audit --durable audit 'payments.>'`,
		Args: destinationAnd(0),
	}
	view := viewFlags(cmd, "exit after `N` messages, and with code 1 if fewer came (default: no limit)")
	timeout := cmd.Flags().Duration("timeout", 0, "stop this `DURATION` after \"ready\", such as 10s (default: never)")
	durable := cmd.Flags().String("durable", "", "keep the subscription under this `NAME`, so that messages wait for the next run; needs --dir unless shared")
	shared := cmd.Flags().String("shared", "", "divide the messages among all who give this `NAME`; give it to --durable too to keep the subscription")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := api.ParseDestination(args[0])
		options, nameErr := nameOptions(cmd, from, *durable, *shared, s.peer.Dir)
		if err := errors.Join(err, nameErr, view.check(cmd), positive(cmd, "timeout", *timeout)); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) (err error) {
			r := receiver{
				to: view.printer(cmd), count: view.count, kept: from.IsQueue() || *durable != "",
				warnings: &warnings{out: cmd.ErrOrStderr()},
			}
			defer r.warnings.flush()
			subscribe := p.Subscribe
			if from.IsQueue() || options != nil {
				r.session = p.Session(peer.ClientAck)
				subscribe = r.session.Subscribe
			}
			if r.from, err = subscribe(cmd.Context(), from, append(options, peer.Selector(view.selector))...); err != nil {
				return err
			}
			announceReady(cmd)
			return r.run(cmd.Context(), *timeout)
		})
	}
	return cmd
}

// nameOptions reads --durable and --shared. It returns nil if neither is given.
func nameOptions(cmd *cobra.Command, from api.Destination, durable, shared, dir string) ([]peer.SubscribeOption, error) {
	switch {
	case durable == "" && cmd.Flags().Changed("durable"), shared == "" && cmd.Flags().Changed("shared"):
		return nil, errors.New("the subscription's name is empty: give one, or leave out the flag")
	case durable == "" && shared == "":
		return nil, nil
	case from.IsQueue():
		return nil, fmt.Errorf("%q is a queue, which is durable and shared already: leave out --durable and --shared", from)
	case durable == shared:
		return []peer.SubscribeOption{peer.SharedDurable(shared)}, nil
	case durable == "":
		return []peer.SubscribeOption{peer.Shared(shared)}, nil
	case shared != "":
		return nil, errors.New("--durable and --shared differ: give both the same name")
	case dir == "":
		return nil, errors.New("--durable needs a directory to keep its messages in: add --dir")
	}
	return []peer.SubscribeOption{peer.Durable(durable)}, nil
}

// A view is which messages receive and browse print, and how.
type view struct {
	selector string
	count    int64 // zero is no limit
	asJSON   bool
}

func viewFlags(cmd *cobra.Command, countUsage string) *view {
	v := new(view)
	cmd.Flags().StringVar(&v.selector, "selector", "", "take only the messages that match a `CONDITION`, such as \"region = 'EU' AND n > 3\"")
	cmd.Flags().Int64Var(&v.count, "count", 0, countUsage)
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print each message as a JSON object with its headers and properties")
	return v
}

func (v *view) check(cmd *cobra.Command) error {
	_, err := selector.Compile(v.selector)
	return errors.Join(err, positive(cmd, "count", v.count))
}

func (v *view) printer(cmd *cobra.Command) *printer {
	return newPrinter(cmd.OutOrStdout(), v.asJSON, func(err error) { report(cmd.ErrOrStderr(), err) })
}

// positive refuses a flag that was given as zero or less.
func positive[T ~int | ~int64](cmd *cobra.Command, flag string, value T) error {
	if value <= 0 && cmd.Flags().Changed(flag) {
		return fmt.Errorf("--%s is %v: give more than zero, or leave it out", flag, value)
	}
	return nil
}
