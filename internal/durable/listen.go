package durable

import (
	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/queue"
	"example.com/hubless/internal/topic"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// listenBatch bounds what is stored in one commit. Acknowledgments wait for those
// commits, so with larger ones a backlog grows faster than consumers can drain it.
const listenBatch = 512 << 10

// listen stores what is multicast to this peer's durable subscriptions.
func (t *Topics) listen() {
	for taken := 0; ; {
		run, err := t.tap.Next(t.Life)
		if err == nil {
			err = t.Holder.Enter(t.Life, func() (queue.Obstacle, error) { return queue.Obstacle{}, nil })
		}
		if err != nil {
			return
		}
		if s := t.source(run.From); run.Gap == nil {
			t.takeRun(s, run, false)
		} else {
			t.takeGap(s, run.Gap)
		}
		var commit *localstore.Commit
		if taken += len(run.Records); taken >= listenBatch {
			taken, commit = 0, t.Store.Commit(localstore.Now)
		}
		t.Store.Unlock()
		if commit != nil && commit.Wait(t.Life) != nil {
			return
		}
	}
}

// Deafen must come before the topic engine withdraws the patterns, or a cursor
// could pass the messages of one that is gone. It takes the lock itself.
func (t *Topics) Deafen() {
	t.Store.Lock()
	defer t.Store.Unlock()
	t.deaf = true
}

// takeGap tells the subscriptions only of what a fetch cannot make up for.
func (t *Topics) takeGap(s *source, gap *api.GapError) {
	s.doubt()
	if t.transient[s.card.Epoch] || !s.card.Stored() && !t.Directory.Up(s.card.Epoch) {
		for own := range t.Catalog.Subscriptions() {
			if t.isOwn(own) {
				t.putGap(own, gap.Sender, gap.Reason)
			}
		}
	}
}

// maxTransientSenders bounds the senders remembered to have sent transient messages.
const maxTransientSenders = 1 << 16

// takeRun stores a run's messages. Of a stashed one, only the logged ones are left.
func (t *Topics) takeRun(s *source, run topic.Run, stashed bool) {
	if t.deaf {
		return
	}
	room := t.Store.Room(len(run.Records)) == nil
	if !room && s.live {
		s.doubt()
	}
	r, now := &t.runReader, t.Store.Now()
	m := &r.Message
	m.ID.Origin, m.Sender = s.card.Epoch, s.card.Name
	var id logID
	var c *readCursor
	for rest := run.Records; len(rest) > 0; rest = rest[wire.RecordSize(rest):] {
		if r.Open(rest[:wire.RecordSize(rest)]) != nil {
			continue
		}
		for r.More() && r.Next() == nil {
			at := wire.Position(m.ID.Serial)
			if at == 0 && stashed || at != 0 && !s.live {
				continue
			}
			if at != 0 {
				if c == nil { // a run comes from one stream
					id = logID{s.card.Epoch, wire.Stream(m.ID.Serial >> 56)}
					c = t.cursor(id)
				}
				if at <= c.position {
					continue
				}
				c.position = at
			} else if !t.transient[s.card.Epoch] {
				if len(t.transient) >= maxTransientSenders {
					clear(t.transient)
				}
				t.transient[s.card.Epoch] = true
			}
			times := wire.Times{Stored: now}
			if r.Deadline != 0 {
				times.Deadline = max(now+r.Deadline-run.Now, 1)
			}
			t.store(m, times, at != 0, room)
		}
	}
	if c != nil {
		t.save(id, c)
		s.unconfirmed[id] = struct{}{}
		link.Nudge(s.wake)
	}
	if s.fetching {
		if s.stash, s.stashed = append(s.stash, run), s.stashed+len(run.Records); s.stashed > tapBuffer {
			s.doubt()
		}
	}
}

// store gives a message to this peer's subscriptions. A logged one is taken even
// past a quota, since its sender is refused further ones once it hears of that.
func (t *Topics) store(m *api.Message, times wire.Times, logged, room bool) {
	var item wire.Item
	for _, s := range t.Catalog.Matching(m.Destination.Name()) {
		if !t.isOwn(s) || !s.Filter.Matches(m) {
			continue
		}
		if !logged && t.drops(s, m, room) {
			continue
		}
		if item == nil {
			item = t.Holder.Encode(m, times)
		}
		t.Holder.Put(s.Queue, item, api.Transient)
	}
}

// drops reports whether a subscription has no room for a transient message, and
// tells it so once.
func (t *Topics) drops(s *catalog.Subscription, m *api.Message, room bool) bool {
	if room && !s.Full {
		delete(t.dropping, s.ID)
		return false
	}
	if !t.dropping[s.ID] {
		t.dropping[s.ID] = true
		t.putGap(s, m.Sender, "the subscription's quota or its peer's disk was full, so transient messages were dropped")
	}
	return true
}
