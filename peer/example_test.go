package peer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

func Example() {
	ctx := context.Background()
	p, err := peer.Open(ctx, peer.Config{})
	if err != nil {
		log.Fatal(err)
	}
	quotes, err := p.Subscribe(ctx, api.Topic("prices.>"))
	if err != nil {
		log.Fatal(err)
	}
	_, sendErr := p.Send(ctx, api.Topic("prices.nasdaq"), api.Text("ACME 101.5"))
	m, receiveErr := quotes.Receive(ctx)
	fmt.Println(m.Destination, m.Text(), errors.Join(sendErr, receiveErr, p.Close()))
}
