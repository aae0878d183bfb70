// Chat is a chat room with no server. Run it in several terminals:
//
//	go run ./examples/chat -name left
//	go run ./examples/chat -name right
//
// To chat across a network, add -interface, and -key-file with a shared key.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"unicode"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func main() {
	var config peer.Config
	flag.StringVar(&config.Name, "name", "", "your name (default: host name and process ID)")
	flag.StringVar(&config.Interface, "interface", "", "network interface (default: this host only)")
	flag.StringVar(&config.KeyFile, "key-file", "", "shared key (default: one made on first use)")
	room := flag.String("room", "lobby", "room to join")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := chat(ctx, config, *room, os.Stdin, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// chat sends the lines of in and prints those of others, until in or ctx ends.
func chat(ctx context.Context, config peer.Config, room string, in io.Reader, out io.Writer) (err error) {
	screen := log.New(out, "", 0)
	config.OnError = func(err error) { screen.Print("! ", printable(err.Error())) }
	p, err := peer.Open(ctx, config)
	if err != nil {
		return err
	}
	// Close waits until the others have everything that was typed.
	defer func() { err = errors.Join(err, p.Close()) }()

	topic := api.Topic("chat." + room)
	others, err := p.Subscribe(ctx, topic, peer.NoLocal())
	if err != nil {
		return err
	}
	screen.Printf("You are %s in %s. Type a line, or Ctrl-C to leave.", p.Name(), room)

	done := make(chan error, 2)
	go func() { done <- sendLines(ctx, p, topic, in) }()
	go func() {
		done <- others.Listen(ctx, func(m api.Message) { screen.Print(printable(m.Sender + ": " + m.Text())) })
	}()
	if err := <-done; ctx.Err() == nil {
		return err
	}
	return nil
}

func sendLines(ctx context.Context, p *peer.Peer, topic api.Destination, in io.Reader) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		if _, err := p.Send(ctx, topic, api.Text(lines.Text())); err != nil {
			return err
		}
	}
	return lines.Err()
}

// printable keeps other people's text from controlling the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
