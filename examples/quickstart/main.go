// Quickstart opens three peers, which find each other and exchange messages by
// multicast on the loopback interface. It needs no set-up and writes no files.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	say := log.New(out, "", 0).Printf

	// Peers that share a key find each other. These would usually be three
	// programs. The port keeps them apart from any other peers on this host.
	key := peer.NewKey()
	var peers []*peer.Peer
	for _, name := range []string{"exchange", "trader", "auditor"} {
		p, openErr := peer.Open(ctx, peer.Config{Name: name, Key: key, MulticastPort: 8669})
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, p.Close()) }()
		peers = append(peers, p)
		say("%s is open", name)
	}
	exchange, trader, auditor := peers[0], peers[1], peers[2]

	// Once Subscribe returns, whatever is sent arrives: no sleep is needed.
	nasdaq, err := trader.Subscribe(ctx, api.Topic("prices.nasdaq.*"))
	if err != nil {
		return err
	}
	everything, err := auditor.Subscribe(ctx, api.Topic("prices.>"))
	if err != nil {
		return err
	}
	say("trader subscribed to prices.nasdaq.*, auditor to prices.>")

	for _, quote := range []struct{ topic, price string }{
		{"prices.nasdaq.acme", "41.20"},
		{"prices.lse.widget", "7.85"},
		{"prices.nasdaq.acme", "41.35"},
	} {
		if _, err := exchange.Send(ctx, api.Topic(quote.topic), api.Text(quote.price)); err != nil {
			return err
		}
		say("exchange sent %s to %s", quote.price, quote.topic)
	}

	receive := func(name string, c *peer.Consumer, count int) error {
		for range count {
			m, err := c.Receive(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			say("%s got %s on %s from %s", name, m.Text(), m.Destination, m.Sender)
		}
		return nil
	}
	return errors.Join(receive("trader", nasdaq, 2), receive("auditor", everything, 3))
}
