// Orders stores orders in a queue while nobody is there to take them. Later a pool of
// workers on another peer ships them, and the one that always fails becomes a dead
// letter. It needs no set-up, and removes its temporary directory.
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

var (
	orders   = api.Queue("orders")
	rejected = api.Queue("orders.rejected")
	items    = []string{"anvil", "bolt", "unicorn", "cog", "drill"}
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	say := log.New(out, "", 0)
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	// The port keeps these peers apart from any others on this host.
	key := peer.NewKey()
	shop := peer.Config{Name: "shop", Dir: dir, Key: key, MulticastPort: 8669}
	warehouse := peer.Config{Name: "warehouse", Key: key, MulticastPort: 8669}

	if err := with(ctx, shop, func(p *peer.Peer) error { return takeOrders(ctx, p, say) }); err != nil {
		return err
	}
	say.Print("shop has closed, with the orders in its directory")

	// A directory's messages are delivered while a peer has it open.
	return with(ctx, shop, func(*peer.Peer) error {
		say.Print("shop is open again")
		return with(ctx, warehouse, func(p *peer.Peer) error { return shipOrders(ctx, p, say) })
	})
}

// with opens a peer for as long as work takes.
func with(ctx context.Context, config peer.Config, work func(*peer.Peer) error) error {
	p, err := peer.Open(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(work(p), p.Close())
}

func takeOrders(ctx context.Context, shop *peer.Peer, say *log.Logger) error {
	// A queue needs no declaration. This one gives up sooner than the default.
	err := shop.Declare(ctx, peer.Declaration{
		Destination: orders, MaxAttempts: 3, BackOff: 100 * time.Millisecond, DeadLetters: rejected,
	})
	if err != nil {
		return err
	}
	for _, item := range items {
		if _, err := shop.Send(ctx, orders, api.Text(item)); err != nil {
			return err
		}
		say.Printf("shop has the order for %s on disk", item)
	}
	return nil
}

func shipOrders(ctx context.Context, warehouse *peer.Peer, say *log.Logger) error {
	work, err := warehouse.Subscribe(ctx, orders)
	if err != nil {
		return err
	}
	deadLetters, err := warehouse.Subscribe(ctx, rejected)
	if err != nil {
		return err
	}

	// Returning nil acknowledges an order. An error has it delivered again.
	served := make(chan error, 1)
	go func() {
		served <- work.Serve(ctx, 3, func(_ context.Context, m api.Message) error {
			if m.Text() == "unicorn" {
				say.Printf("warehouse failed attempt %d at %s", m.DeliveryCount, m.Text())
				return fmt.Errorf("no %s in stock", m.Text())
			}
			say.Printf("warehouse shipped %s", m.Text())
			return nil
		})
	}()

	m, err := deadLetters.Receive(ctx)
	if err != nil {
		return err
	}
	origin, _ := m.Properties.Get(peer.OriginProperty)
	reason, _ := m.Properties.Get(peer.ReasonProperty)
	say.Printf("dead letter %s from %v: %v", m.Text(), origin, reason)

	// Closing lets the workers finish what they have, and then ends Serve.
	return errors.Join(warehouse.Close(), <-served)
}
