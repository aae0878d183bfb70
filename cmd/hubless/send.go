package main

import (
	"context"
	"errors"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func sendCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send DESTINATION [BODY]",
		Short: "Send one message, or each line of standard input",
		Long: `Send BODY to a topic. With no BODY, send each line of standard input as soon as
it is read, byte for byte without its \n. A line can be up to 64 MiB.

The exit code is 0 only if every live subscriber's peer has confirmed all that was
sent. SIGINT or SIGTERM stops reading and waits for that; a second one aborts.`,
		Example: `  hubless send prices.nasdaq 'ACME 41.20'
  tail -f access.log | hubless send logs.web
  hubless send --priority 9 --ttl 5s alerts.disk 'almost full'
  hubless send sensors.freezer -- -18.5`,
		Args: destinationAnd(1),
	}
	m := api.Message{Mode: api.Transient}
	priority := cmd.Flags().Int("priority", api.DefaultPriority, "priority `N`, from 0 (lowest) to 9")
	cmd.Flags().DurationVar(&m.TimeToLive, "ttl", 0, "let each message expire after this `DURATION`, such as 30s (default: never)")
	cmd.Flags().Bool("transient", false, "keep messages in memory only, which is the only mode")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		topic, err := parseTopic(args[0])
		if err := errors.Join(err, m.SetPriority(*priority), m.Validate()); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) error {
			// What has been read is sent, even after a signal.
			ctx := context.WithoutCancel(cmd.Context())
			send := func(body []byte) error {
				m.Body, m.Kind = body, api.BytesBody
				if utf8.Valid(body) {
					m.Kind = api.TextBody
				}
				_, err := p.Send(ctx, topic, m)
				return err
			}
			if len(args) > 1 {
				return send([]byte(args[1]))
			}
			return eachLine(cmd.Context(), cmd.InOrStdin(), send)
		})
	}
	return cmd
}
