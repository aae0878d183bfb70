package durable

import (
	"context"
	"fmt"
	"iter"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/topic"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

const (
	tapBuffer = 16 << 20
	// confirmEvery spaces the confirmations to one holder.
	confirmEvery = 10 * time.Millisecond
	retryEvery   = 100 * time.Millisecond
)

// follower is the state of this peer's own durable subscriptions.
type follower struct {
	tap       topic.Tap
	patterns  map[uint64]*topic.Subscription // by subscription ID
	deaf      bool                           // the patterns are being withdrawn
	changes   int                            // of the subscriptions
	sources   map[wire.Epoch]*source
	cursors   map[logID]*readCursor
	dropping  map[uint64]bool     // subscriptions that have been told of a full queue
	transient map[wire.Epoch]bool // senders of messages that no log can make up for
}

type readCursor struct{ position, saved uint64 }

// A source is a peer that has logs, or that multicasts to us.
//
// It is live once a fetch has reached the end of what it owes, while it knew all
// our patterns. From then until a gap, its multicast brings every later message in
// order, so each one past the cursor can be stored.
type source struct {
	card   *wire.Card
	record uint64 // its claim to have logs
	wake   chan struct{}

	live, fetching bool
	stash          []topic.Run // multicast while fetching
	stashed        int

	unconfirmed map[logID]struct{}
	gapsTold    []uint64
	calling     bool
}

func (f *follower) init(t *Topics) {
	f.tap, f.patterns, f.dropping = t.Engine.NewTap(tapBuffer), map[uint64]*topic.Subscription{}, map[uint64]bool{}
	f.transient = map[wire.Epoch]bool{}
	f.sources, f.cursors = map[wire.Epoch]*source{}, map[logID]*readCursor{}
}

func (t *Topics) isOwn(s *catalog.Subscription) bool {
	return s != nil && t.Self.Stored() && s.Owner == t.Self.ID
}

// follow applies a change of this peer's own subscriptions.
func (t *Topics) follow(before, after *catalog.Subscription) {
	if !t.isOwn(before) && !t.isOwn(after) {
		return
	}
	t.changes++
	for _, s := range t.sources {
		s.doubt()
	}
	if before != nil && t.patterns[before.ID] != nil {
		t.patterns[before.ID].Close()
		delete(t.patterns, before.ID)
	}
	if after == nil {
		return
	}
	pattern, err := t.tap.Add(api.Topic(after.Topic))
	if t.patterns[after.ID] = pattern; err != nil {
		// No source may then count as live, so everything is fetched.
		t.patterns[after.ID] = nil
		t.Trouble(fmt.Errorf("the durable subscription %q gets only persistent messages, and late: %w", after.Name, err))
	}
	t.findHolders()
}

func (s *source) doubt() {
	s.live, s.fetching, s.stash, s.stashed = false, false, nil, 0
	link.Nudge(s.wake)
}

// findHolders starts fetching from each peer that newly claims to have logs.
func (t *Topics) findHolders() {
	if len(t.patterns) == 0 {
		return
	}
	for _, claim := range t.Directory.Claims(wire.Role{Logs: true}) {
		if claim.Peer != t.Self {
			if s := t.source(claim.Peer); claim.Record > s.record {
				s.record = claim.Record
				s.doubt()
			}
		}
	}
	for epoch, s := range t.sources {
		if !t.Directory.Up(epoch) {
			link.Nudge(s.wake)
		}
	}
}

func (t *Topics) source(card *wire.Card) *source {
	s := t.sources[card.Epoch]
	if s == nil {
		s = &source{card: card, wake: make(chan struct{}, 1), unconfirmed: map[logID]struct{}{}}
		t.sources[card.Epoch] = s
		t.Go(func() { t.track(s) })
	}
	return s
}

// track fetches from and confirms to one source, for as long as it is up.
func (t *Topics) track(s *source) {
	for t.Life.Err() == nil {
		t.Store.Lock()
		if !t.Directory.Up(s.card.Epoch) {
			delete(t.sources, s.card.Epoch)
			t.advance()
			t.Store.Unlock()
			return
		}
		idle := s.settled() && (s.live || len(t.patterns) == 0)
		t.Store.Unlock()
		if idle {
			t.Sleep(time.Hour, s.wake)
		} else if pause := t.exchange(s); pause > 0 {
			t.Sleep(pause, nil)
		}
	}
}

func (s *source) settled() bool { return len(s.unconfirmed) == 0 && len(s.gapsTold) == 0 && !s.calling }

// exchange makes one fetch, and returns how long to wait before the next.
func (t *Topics) exchange(s *source) (pause time.Duration) {
	t.Store.Lock()
	request := fetch{Digest: t.Catalog.DigestOf(t.Self.ID), Gaps: s.gapsTold, Want: !s.live}
	for id := range s.unconfirmed {
		request.Cursors = append(request.Cursors, cursor{id, t.cursor(id).position})
	}
	clear(s.unconfirmed)
	changes, hearsAll := t.changes, t.Engine.Registry.Confirmed(s.card.Epoch)
	for _, pattern := range t.patterns {
		hearsAll = hearsAll && pattern != nil
	}
	s.gapsTold, s.fetching, s.calling, s.stash, s.stashed = nil, request.Want, true, nil, 0
	var commit *localstore.Commit
	if len(request.Cursors)+len(request.Gaps) > 0 {
		commit = t.Store.Commit(localstore.Soon)
	}
	t.Store.Unlock()

	reply, items, err := t.call(s, commit, &request)
	if err == nil && reply.Stale {
		_ = t.Catalog.Compare(t.Life, s.card) // if it fails, so will the next fetch
	}

	t.Store.Lock()
	defer t.Store.Unlock()
	fetching := s.fetching
	s.fetching, s.calling = false, false
	if err != nil || reply.Stale {
		for _, c := range request.Cursors {
			s.unconfirmed[c.Log] = struct{}{}
		}
		s.gapsTold = append(s.gapsTold, request.Gaps...)
		return retryEvery
	}
	if t.advance(); !request.Want {
		return confirmEvery
	}
	if changes != t.changes {
		return 0
	}
	if len(items) > 0 && t.Store.RoomForBatch(roomFor(items)) != nil {
		return 10 * retryEvery
	}
	t.takeFetched(s, reply, items)
	if s.live = reply.End && hearsAll && fetching; s.live {
		for _, run := range s.stash {
			t.takeRun(s, run, true)
		}
		s.stash = nil
	} else if len(reply.Parts) == 0 {
		return retryEvery
	}
	return 0
}

func (t *Topics) call(s *source, commit *localstore.Commit, request *fetch) (reply *fetched, items []wire.Item, err error) {
	if commit != nil {
		if err := commit.Wait(t.Life); err != nil {
			return nil, nil, err
		}
	}
	ctx, cancel := context.WithTimeout(t.Life, link.Patience(wire.MaxRecordSize))
	defer cancel()
	err = t.Links.Call(ctx, s.card, link.Fetch, func(conn *link.Conn) (err error) {
		reply = &fetched{}
		if err = wire.WriteFrame(conn, request); err == nil {
			items, err = wire.ReadBulk(link.Watch(conn, 2*link.Window), reply)
		}
		return err
	})
	if err != nil {
		t.Probe(s.card.Epoch)
	}
	return reply, items, err
}

func (t *Topics) takeFetched(s *source, reply *fetched, items []wire.Item) {
	for own := range t.Catalog.Subscriptions() {
		for _, id := range reply.Gaps {
			if own.ID == id && t.isOwn(own) {
				t.putGap(own, s.card.Name, lateReason)
			}
		}
		if len(reply.Gaps) == 0 {
			break
		}
	}
	s.gapsTold = append(s.gapsTold, reply.Gaps...)
	for _, id := range reply.Elsewhere {
		s.unconfirmed[id] = struct{}{}
	}
	if !reply.each(items, t.Store.Now(), func(p *part, items []wire.Item) {
		t.takePart(p, items)
		s.unconfirmed[p.Log] = struct{}{}
	}) {
		reply.End = false
	}
}

// takePart stores what a part has for this peer's subscriptions, and moves the cursor.
func (t *Topics) takePart(p *part, items []wire.Item) {
	c := t.cursor(p.Log)
	for _, item := range items {
		if position(item) > c.position {
			for s := range t.takers(p, item) {
				if t.isOwn(s) {
					t.Holder.Put(s.Queue, item, api.Transient)
				}
			}
		}
	}
	c.position = max(c.position, p.Through)
	t.save(p.Log, c)
}

// takers yields the subscriptions to which a part owes an item.
func (t *Topics) takers(p *part, item wire.Item) iter.Seq[*catalog.Subscription] {
	return func(yield func(*catalog.Subscription) bool) {
		if t.reader.ReadItem(item) != nil {
			return
		}
		m := &t.reader.Message
		for _, s := range t.Catalog.Matching(m.Destination.Name()) {
			if from, owed := p.From[s.ID]; owed && position(item) >= from && s.Filter.Matches(m) && !yield(s) {
				return
			}
		}
	}
}

func (t *Topics) cursor(id logID) *readCursor {
	c := t.cursors[id]
	if c == nil {
		at := t.number(id.key(keyRead))
		c = &readCursor{at, at}
		t.cursors[id] = c
	}
	return c
}

// save writes a cursor. It stays in memory while the store might return an older one.
func (t *Topics) save(id logID, c *readCursor) {
	if c.saved == c.position {
		return
	}
	at := c.position
	c.saved = at
	t.setNumber(id.key(keyRead), at)
	t.Store.After(func() {
		if c.position == at && t.cursors[id] == c && !t.Directory.Up(id.Epoch) {
			delete(t.cursors, id)
		}
	})
}
