package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/hubless/peer"
)

func unsubscribeCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "unsubscribe NAME",
		Short: "Remove a durable subscription and its messages",
		Long: `Remove the durable subscription of --dir with this name, or else the shared durable
one, and discard the messages that wait for it. It must have no running consumer.`,
		Example: `  hubless unsubscribe --dir audit audit`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one subscription's name, as it was given to --durable")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.withPeer(cmd, func(p *peer.Peer) error {
				if err := p.Unsubscribe(cmd.Context(), args[0]); err != nil {
					return err
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "removed the subscription %q\n", args[0])
				return err
			})
		},
	}
}
