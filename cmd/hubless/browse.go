package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func browseCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "browse QUEUE",
		Short: "Print a queue's messages without consuming them",
		Long: `Print the messages that wait in a queue, as receive does, and leave them there.
It sees those of all running peers, and those in --dir.`,
		Example: `  hubless browse queue:orders
  hubless browse --dir shop --json --count 10 queue:dead-letters`,
		Args: destinationAnd(0),
	}
	view := viewFlags(cmd, "print at most `N` messages (default: all)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		queue, err := parseQueue(args[0])
		if err := errors.Join(err, view.check(cmd)); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) error {
			out := view.printer(cmd)
			_, err := browse(cmd.Context(), p, queue, view.selector, view.count, out.print)
			if err = cmp.Or(err, out.flush()); closedPipe(err) {
				return nil
			}
			return err
		})
	}
	return cmd
}

// browse calls use with a queue's messages, up to a limit unless that is zero, and counts them.
func browse(ctx context.Context, p *peer.Peer, queue api.Destination, selector string, limit int64, use func(*api.Message) error) (n int64, _ error) {
	for m, err := range p.Browse(ctx, queue, selector) {
		if err = cmp.Or(context.Cause(ctx), err); err == nil {
			err = use(&m)
		}
		if err != nil {
			return n, err
		}
		if n++; n == limit {
			break
		}
	}
	return n, nil
}
