package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// maxCounted bounds the reading that comes before purge's question.
const maxCounted = 100_000

func purgeCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge QUEUE",
		Short: "Remove a queue's messages",
		Long: `Remove a queue's messages from all running peers and from --dir, for good, and
say how many they were. Those that a consumer has fetched stay.

On a terminal it asks first. Elsewhere it needs --yes.`,
		Example: `  hubless purge --dir shop queue:dead-letters`,
		Args:    destinationAnd(0),
	}
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		queue, err := parseQueue(args[0])
		if err != nil {
			return err
		}
		if !*yes && !isTerminal(os.Stdin) {
			return fmt.Errorf("this removes the messages of %q for good, and there is no terminal to ask on: add --yes", queue)
		}
		return s.withPeer(cmd, func(p *peer.Peer) error {
			if !*yes {
				if err := askToPurge(cmd, p, queue); err != nil {
					return err
				}
			}
			removed, err := p.Purge(cmd.Context(), queue)
			_, printErr := fmt.Fprintf(cmd.OutOrStdout(), "removed %s from %q\n", counted(removed, "message"), queue)
			return errors.Join(err, printErr)
		})
	}
	return cmd
}

// askToPurge returns nil if the user agrees.
func askToPurge(cmd *cobra.Command, p *peer.Peer, queue api.Destination) error {
	n, err := browse(cmd.Context(), p, queue, "", maxCounted, func(*api.Message) error { return nil })
	if err != nil {
		return err
	}
	amount := counted(n, "message")
	if n == maxCounted {
		amount = "at least " + amount
	}
	cmd.PrintErrf("%q holds %s. Remove all for good, with any that arrive meanwhile? [y/N] ", queue, amount)
	// A failed read is no answer.
	answer, _ := bufio.NewReader(newStoppableReader(cmd.Context(), cmd.InOrStdin())).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed: nothing was removed")
	}
	return nil
}
