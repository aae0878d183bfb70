package peer_test

import (
	"context"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/testnet"
)

func TestFlushOfOneHolderAcknowledgesNothingOfAnother(t *testing.T) {
	simulate(t, func(w *world) {
		stored, hasty := w.stored("stored"), w.node("hasty", testnet.Link{})
		c := w.node("consumer", testnet.Link{}).subscribe(orders)
		stored.sendAll(orders, "in hand")
		w.expect(c, "in hand")
		hasty.sendAll(orders, "next")
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		w.wantError(hasty.Flush(ctx), api.ErrUnconfirmed)
		if stored.waiting() != 1 {
			w.Error("a message was acknowledged while the application had it in hand")
		}
	})
}
