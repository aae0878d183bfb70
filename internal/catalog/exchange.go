package catalog

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// An exchange has four steps, so that each side's entries answer something that
// the other has just written. Its ages then count from no earlier than that
// moment, which dates a subscription early rather than late, whatever the delay.
//
//	caller: digest    callee: digest, entries    caller: entries    callee: stored
//
// All entries go both ways if the digests differ, unless the caller brings news
// of one key.
type step struct {
	Digest  uint64 `json:"digest,omitempty"`
	News    bool   `json:"news,omitempty"`
	Entries []aged `json:"entries,omitempty"`
}

type aged struct {
	Entry
	Age time.Duration `json:"age,omitempty"` // zero while it is being made
}

const (
	// A peer that has just come up usually calls first.
	settleFor = 250 * time.Millisecond
	// Each peer compares with one other this often, in case news died with its bearer.
	compareEvery = 10 * time.Second
)

// Start compares with every live peer, and then keeps up. It takes the lock itself.
func (c *Catalog) Start(ctx context.Context) error {
	c.callAll(ctx, c.Directory.Peers(), "")
	c.Go(c.follow)
	return ctx.Err()
}

func (c *Catalog) follow() {
	for compared := time.Now(); ; {
		changed := c.Directory.Watch()
		peers := c.Directory.Peers()
		var due []*wire.Card
		c.Store.Lock()
		synced := map[wire.Epoch]bool{}
		for _, peer := range peers {
			// With nothing to tell, it is the other's turn to call.
			if synced[peer.Epoch] = c.synced[peer.Epoch] || peer == c.Self; !synced[peer.Epoch] && len(c.entries) > 0 {
				due = append(due, peer)
			}
		}
		if c.synced = synced; len(due) == 0 && len(c.entries) > 0 && time.Since(compared) >= compareEvery {
			due, compared = append(due, peers[rand.IntN(len(peers))]), time.Now()
		}
		c.Store.Unlock()
		c.callAll(c.Life, due, "")
		if len(due) == 0 && !c.Sleep(2*time.Second, changed) || !c.Sleep(settleFor, nil) {
			return
		}
	}
}

// spread stores a key's entry, and tells the live peers.
func (c *Catalog) spread(ctx context.Context, key string) error {
	c.Store.Lock()
	commit := c.Store.Commit(localstore.Now)
	c.Store.Unlock()
	if err := commit.Wait(ctx); err != nil {
		return err
	}
	c.callAll(ctx, c.Directory.Peers(), key)
	return ctx.Err()
}

func (c *Catalog) callAll(ctx context.Context, peers []*wire.Card, news string) {
	var calls sync.WaitGroup
	for _, peer := range peers {
		if peer != c.Self {
			calls.Go(func() { _ = c.call(ctx, peer, news) }) // follow tries again
		}
	}
	calls.Wait()
}

// Compare brings this catalog and one peer's into line. It takes the lock itself.
func (c *Catalog) Compare(ctx context.Context, peer *wire.Card) error { return c.call(ctx, peer, "") }

func (c *Catalog) call(ctx context.Context, peer *wire.Card, news string) error {
	ctx, cancel := context.WithTimeout(ctx, link.Window)
	defer cancel()
	err := c.Links.Call(ctx, peer, link.Catalog, func(conn *link.Conn) error {
		c.Store.Lock()
		ours, asked := step{Digest: c.digest, News: news != ""}, c.Store.Now()
		c.Store.Unlock()
		var theirs step
		if err := errors.Join(wire.WriteFrame(conn, ours), wire.ReadFrame(conn, &theirs)); err != nil || theirs.Digest == ours.Digest {
			return err
		}
		if err := wire.WriteFrame(conn, step{Entries: c.list(news)}); err != nil {
			return err
		}
		return errors.Join(c.take(ctx, theirs.Entries, asked), wire.ReadFrame(conn, &step{}))
	})
	if err != nil || news == "" {
		c.setSynced(peer, err == nil)
	}
	return err
}

// Serve is the link.Handler for the other side of an exchange.
func (c *Catalog) Serve(conn *link.Conn) (reusable bool) {
	var first, second step
	if wire.ReadFrame(conn, &first) != nil {
		return false
	}
	c.Store.Lock()
	ours, asked := step{Digest: c.digest}, c.Store.Now()
	c.Store.Unlock()
	if ours.Digest != first.Digest && !first.News {
		ours.Entries = c.list("")
	}
	ok := wire.WriteFrame(conn, ours) == nil && (ours.Digest == first.Digest ||
		wire.ReadFrame(conn, &second) == nil && c.take(c.Life, second.Entries, asked) == nil && wire.WriteFrame(conn, step{}) == nil)
	if ok && !first.News {
		c.setSynced(&conn.Peer, true)
	}
	return ok
}

func (c *Catalog) setSynced(peer *wire.Card, synced bool) {
	c.Store.Lock()
	defer c.Store.Unlock()
	c.synced[peer.Epoch] = synced
}

// list returns one key's entry, or all.
func (c *Catalog) list(key string) (entries []aged) {
	c.Store.Lock()
	defer c.Store.Unlock()
	chosen := c.entries
	if key != "" {
		chosen = map[string]*Subscription{key: c.entries[key]}
	}
	now := c.Store.Now()
	for _, s := range chosen {
		if entries = append(entries, aged{Entry: s.Entry}); !s.pending {
			entries[len(entries)-1].Age = now - s.Since
		}
	}
	return entries
}

func (c *Catalog) take(ctx context.Context, entries []aged, asked time.Duration) error {
	if len(entries) == 0 {
		return nil
	}
	c.Store.Lock()
	for _, e := range entries {
		if _, err := c.merge(e.Entry, asked-e.Age); err != nil {
			c.Trouble(err)
		}
	}
	commit := c.Store.Commit(localstore.Now)
	c.Store.Unlock()
	return commit.Wait(ctx)
}
