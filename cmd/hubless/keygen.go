package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.com/hubless/peer"
)

func keygenCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Make a key for peers to share",
		Long: `Make a random key, and print it or write it to --key-file. The file is readable
by its owner only, and one that exists is never overwritten.

Whoever has the key can read and send everything, so copy it over a safe channel.`,
		Example: `  hubless keygen --key-file lan.key
  scp -p lan.key other-host:`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key := peer.NewKey()
			if s.peer.KeyFile != "" {
				return failed(key.WriteFile(s.peer.KeyFile))
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), key.Text())
			return failed(err)
		},
	}
}
