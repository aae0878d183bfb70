// Command hubless sends and receives messages without a broker.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	// A closed pipe must be an error from Write, so that the peer still leaves.
	signal.Ignore(syscall.SIGPIPE)
	cmd, err := rootCommand().ExecuteContextC(untilSignal())
	if err == nil {
		return
	}
	report(os.Stderr, err)
	if errors.As(err, new(failure)) {
		os.Exit(exitFailure)
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	os.Exit(exitUsage)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hubless",
		Short: "Messaging with no broker, over reliable IP multicast",
		Long: `Hubless is messaging with no broker, over reliable IP multicast.

With no settings, commands reach each other on this host only, under a key made
on first use. To reach other hosts, give each the same key and name an interface.

Each common flag is also a variable (--key-file is HUBLESS_KEY_FILE) and a key of
the --config file. A flag beats a variable, which beats the file.

The exit code is 0 on success, 1 on an error and 2 on a usage error.`,
		Example: `  hubless receive 'prices.>'
  hubless send prices.nasdaq 'ACME 41.20'

  hubless send --dir shop queue:orders '2 widgets'
  hubless receive --dir shop queue:orders

  hubless keygen --key-file lan.key
  hubless receive --interface eth0 --key-file lan.key 'prices.>'`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	s := newSettings()
	root.PersistentFlags().AddFlagSet(s.flags)
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return s.load() }
	root.AddCommand(sendCommand(s), receiveCommand(s), browseCommand(s), purgeCommand(s), unsubscribeCommand(s),
		keygenCommand(s), benchCommand(s))
	return root
}

// A failure is an error from doing the work. Any other is a usage error.
type failure struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second ends the process.
func untilSignal() context.Context {
	ctx, stop := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop(errors.New("interrupted"))
		<-signals
		report(os.Stderr, errors.New("aborted by a second signal: messages may be lost"))
		os.Exit(exitFailure)
	}()
	return ctx
}

// report prints err as one line, whatever text it quotes.
func report(w io.Writer, err error) {
	var line strings.Builder
	for _, r := range strings.Join(strings.FieldsFunc(err.Error(), func(r rune) bool { return r == '\n' }), "; ") {
		switch {
		case r == '\t':
			line.WriteByte(' ')
		case unicode.IsControl(r):
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		default:
			line.WriteRune(r)
		}
	}
	_, _ = fmt.Fprintf(w, "hubless: %s\n", &line) // There is nowhere else to say it.
}

// announceReady tells scripts that whatever is sent from now on will arrive.
func announceReady(cmd *cobra.Command) { cmd.PrintErrln("ready") }

// destinationAnd accepts a destination and at most extra further arguments.
func destinationAnd(extra int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New("no destination: name one, such as prices.nasdaq or queue:orders")
		case len(args) > 1+extra:
			return fmt.Errorf("unexpected argument %q: quote what has spaces or wildcards", args[1+extra])
		}
		return nil
	}
}

// parseTarget reads a destination to send to.
func parseTarget(arg string) (api.Destination, error) {
	d, err := api.ParseDestination(arg)
	if err == nil && d.IsPattern() {
		return d, fmt.Errorf("%w %q: wildcards are for receiving: name one topic", api.ErrInvalidDestination, d)
	}
	return d, err
}

// parseQueue reads a destination that must be a queue.
func parseQueue(arg string) (api.Destination, error) {
	d, err := api.ParseDestination(arg)
	if err == nil && !d.IsQueue() {
		return d, fmt.Errorf("%w %q: that is a topic: name a queue, such as queue:orders", api.ErrInvalidDestination, d)
	}
	return d, err
}

// counted gives a number with its noun, as in "1 line" and "2 lines".
func counted[T int | int64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
