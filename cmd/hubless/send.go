package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

const (
	// sendWindow bounds the messages that are sent and not known to be on disk.
	sendWindow = 1 << 15
	// maxBacklogLines bounds the report of what stayed behind.
	maxBacklogLines = 10
)

func sendCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send DESTINATION [BODY]",
		Short: "Send one message, or each line of standard input",
		Long: `Send BODY to a topic or a queue. With no BODY, send each line of standard input as
soon as it is read, byte for byte without its \n. A line can be up to 64 MiB.

With --dir, the exit code is 0 only if all is on disk. What nobody has taken stays
there, and is delivered while any command has that directory open. Without --dir,
it is 0 only if the live subscribers, or a queue's consumer, have taken everything.
SIGINT or SIGTERM stops reading and waits for that; a second one aborts.

A property's VALUE is a number if written like 5, -3 or 41.20, a boolean if true or
false, and otherwise a string. To choose, write NAME:TYPE=VALUE with the TYPE string,
int, float or bool.`,
		Example: `  hubless send prices.nasdaq 'ACME 41.20'
  tail -f access.log | hubless send logs.web
  hubless send --priority 9 --ttl 5s alerts.disk 'almost full'
  hubless send --dir shop --property amount=250 --property zip:string=10115 queue:orders '2 widgets'
  hubless send sensors.freezer -- -18.5`,
		Args: destinationAnd(1),
	}
	headers := headerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		to, err := parseTarget(args[0])
		m, headerErr := headers()
		if err := errors.Join(err, headerErr); err != nil {
			return err
		}
		return s.withPeer(cmd, func(p *peer.Peer) (err error) {
			out := sender{peer: p, to: to, m: m, persistent: s.peer.Dir != "" && m.Mode != api.Transient}
			if len(args) > 1 {
				err = out.send([]byte(args[1]))
			} else {
				err = eachLine(cmd.Context(), cmd.InOrStdin(), out.send)
			}
			if err = out.finish(err); err != nil && len(args) == 1 {
				err = fmt.Errorf("%w; %s", err, out.progress())
			}
			if s.peer.Dir != "" && p.Err() == nil {
				reportBacklog(cmd.ErrOrStderr(), s.peer.Dir, p.Backlog())
			}
			return err
		})
	}
	return cmd
}

// A sender sends bodies under the same headers, and counts how far it is sure of them.
type sender struct {
	peer       *peer.Peer
	to         api.Destination
	m          api.Message
	persistent bool

	pending         []peer.Receipt // of the persistent messages after the confirmed ones
	sent, confirmed int64
}

// send takes no context, since what has been read is sent even after a signal.
func (s *sender) send(body []byte) error {
	if len(s.pending) == sendWindow {
		if err := s.confirm(sendWindow / 2); err != nil {
			return err
		}
	}
	s.m.Body, s.m.Kind = body, api.BytesBody
	if utf8.Valid(body) {
		s.m.Kind = api.TextBody
	}
	receipt, err := s.peer.SendAsync(context.Background(), s.to, s.m)
	if err != nil {
		return err
	}
	if s.sent++; s.persistent {
		s.pending = append(s.pending, receipt)
	}
	return nil
}

// confirm waits until the oldest n pending messages are on disk, or one fails.
func (s *sender) confirm(n int) error {
	for _, receipt := range s.pending[:n] {
		if err := receipt.Wait(context.Background()); err != nil {
			s.pending = nil // No later success may count.
			return err
		}
		s.confirmed++
	}
	s.pending = slices.Delete(s.pending, 0, n)
	return nil
}

// finish waits for all that was sent and closes the peer. It adds any failure to err.
func (s *sender) finish(err error) error {
	if waitErr := s.confirm(len(s.pending)); err == nil {
		err = waitErr
	}
	if s.peer.Close() == nil && !s.persistent {
		s.confirmed = s.sent
	}
	return closePeer(s.peer, err)
}

// progress says from which line to go on after an error.
func (s *sender) progress() string {
	text := counted(s.confirmed, "line") + " confirmed"
	if s.sent > s.confirmed {
		text += fmt.Sprintf(", and the next %d in doubt", s.sent-s.confirmed)
	}
	return text
}

// reportBacklog says what a closed peer has left in its directory.
func reportBacklog(w io.Writer, dir string, all []peer.Backlog) {
	for _, b := range all[:min(len(all), maxBacklogLines)] {
		whose := fmt.Sprintf("%q", b.Destination)
		if b.Subscription != "" {
			whose = fmt.Sprintf("the subscription %q", b.Subscription)
		}
		if b.Subscriber != "" {
			whose += fmt.Sprintf(" of %q", b.Subscriber)
		}
		report(w, fmt.Errorf("%s for %s stayed in %q, to be delivered while a command has that directory open",
			counted(b.Messages, "message"), whose, dir))
	}
	if more := len(all) - maxBacklogLines; more > 0 {
		report(w, fmt.Errorf("so did messages for %s", counted(more, "more destination")))
	}
}
