package durable

import (
	"context"
	"fmt"
	"time"

	"example.com/hubless/internal/link"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

// A copier gives this peer's own logs to a keeper or a home, which then serves
// fetches as this peer would. It gives all that is retained, owed or not, so that a
// subscriber's one cursor for a log never passes what another holder still owes.
type copier struct {
	to   wire.ID
	has  map[logID]uint64
	wake chan struct{}
}

type copyRequest struct {
	shipment
	Digest uint64                `json:"digest"` // of all subscriptions, so that debts mean the same
	Lost   map[int]time.Duration `json:"lost,omitempty"`
	Ask    []logID               `json:"ask,omitempty"`
}

type copyReply struct {
	Cursors []cursor `json:"cursors,omitempty"`
	Stale   bool     `json:"stale,omitempty"`
	Refusal string   `json:"refusal,omitempty"`
}

// copyTo starts copying to a peer, and reports whether that peer is there to take
// it. A peer without a directory keeps to its first choice, since it forgets what
// it has copied.
func (t *Topics) copyTo(id wire.ID) bool {
	if id == (wire.ID{}) || id == t.Self.ID {
		return false
	}
	up := t.Store.Persistent() || t.Directory.Find(id) != nil
	if t.copies[id] == nil && up && (t.Store.Persistent() || len(t.copies) == 0) {
		c := &copier{to: id, has: map[logID]uint64{}, wake: make(chan struct{}, 1)}
		t.copies[id] = c
		t.Go(func() { t.copy(c) })
	}
	return up && t.copies[id] != nil
}

func (t *Topics) copyToKeeper() bool {
	for id := range t.copies {
		if !t.Store.Persistent() {
			return t.Directory.Find(id) != nil
		}
	}
	keeper := t.Directory.Keeper()
	return keeper != nil && !t.Self.Keeper && t.copyTo(keeper.ID)
}

func (t *Topics) copy(c *copier) {
	var complainedAt time.Time
	for t.Life.Err() == nil {
		to := t.Directory.Find(c.to)
		t.Store.Lock()
		var request *copyRequest
		if to != nil {
			request = t.nextCopy(c)
		}
		t.Store.Unlock()
		if request == nil {
			t.Sleep(time.Second, c.wake)
			continue
		}

		var reply copyReply
		ctx, cancel := context.WithTimeout(t.Life, link.Patience(len(request.items)))
		err := t.Links.Call(ctx, to, link.Copy, func(conn *link.Conn) error {
			request.Clock = t.Store.Now()
			if err := wire.WriteBulk(conn, request, request.items); err != nil {
				return err
			}
			return wire.ReadFrame(conn, &reply)
		})
		cancel()
		if err == nil && reply.Stale {
			err = t.Catalog.Compare(t.Life, to)
		}
		if reply.Refusal != "" && time.Since(complainedAt) > time.Minute {
			complainedAt = time.Now()
			t.Trouble(fmt.Errorf("topic messages wait here, because %q refuses them: %s", to.Name, reply.Refusal))
		}
		if err != nil || len(reply.Cursors) == 0 {
			t.Sleep(retryEvery, nil)
			continue
		}
		t.Store.Lock()
		for _, at := range reply.Cursors {
			if c.has[at.Log] = at.Position; t.logs[at.Log] != nil {
				t.logs[at.Log].copied = max(t.logs[at.Log].copied, at.Position)
			}
		}
		if t.advance(); !t.Store.Persistent() {
			t.trim()
		}
		t.Store.Unlock()
	}
}

// nextCopy returns nil if the other peer has all that is on disk.
func (t *Topics) nextCopy(c *copier) *copyRequest {
	request := &copyRequest{Digest: t.Catalog.DigestOfAll(), Lost: map[int]time.Duration{}}
	for _, l := range t.ordered() {
		has, known := c.has[l.id]
		if !known && !l.foreign && l.id.Epoch != t.Self.Epoch {
			request.Ask = append(request.Ask, l.id)
		}
		for _, b := range l.blocks {
			if !l.foreign && len(request.Ask) == 0 && !request.full() {
				request.load(b, has, wire.ID{})
			}
		}
	}
	if len(request.Ask)+len(request.Parts) == 0 || t.Store.Err() != nil {
		return nil
	}
	for group, at := range t.lostAt {
		if at != 0 {
			request.Lost[group] = at
		}
	}
	for id, a := range t.accounts {
		if a.gap {
			request.Gaps = append(request.Gaps, id)
		}
	}
	return request
}

// ServeCopy is the link.Handler for a copier's call. It takes the lock itself.
func (t *Topics) ServeCopy(conn *link.Conn) (reusable bool) {
	var request copyRequest
	items, err := wire.ReadBulk(conn, &request)
	if err != nil || !t.Store.Persistent() {
		return false
	}
	var reply copyReply
	t.Store.Lock()
	ok := t.started
	if err := t.Store.RoomForBatch(roomFor(items)); err != nil {
		reply.Refusal = err.Error()
	} else if reply.Stale = request.Digest != t.Catalog.DigestOfAll(); ok && !reply.Stale {
		ok = t.takeCopy(&request, items, &reply)
	}
	commit := t.Store.Commit(localstore.Now)
	t.Store.Unlock()
	return ok && commit.Wait(t.Life) == nil && wire.WriteFrame(conn, reply) == nil
}

func (t *Topics) takeCopy(request *copyRequest, items []wire.Item, reply *copyReply) bool {
	now := t.Store.Now()
	has := func(id logID) uint64 {
		if l := t.logs[id]; l != nil {
			l.last = max(l.last, t.number(id.key(keyCopied)))
			return l.last
		}
		return t.number(id.key(keyCopied))
	}
	for _, id := range request.Ask {
		reply.Cursors = append(reply.Cursors, cursor{id, has(id)})
	}
	for group, at := range request.Lost {
		if group >= 0 && group < len(t.lostAt) {
			t.lose(group, at+now-request.Clock)
		}
	}
	for _, id := range request.Gaps {
		if a := t.accounts[id]; a != nil {
			t.setGap(a, true)
		}
	}
	return request.each(items, now, func(p *part, items []wire.Item) {
		after := has(p.Log)
		l := t.log(p.Log, p.Born, true)
		for _, item := range items {
			if position(item) <= after {
				continue
			}
			b := l.append(item)
			for s := range t.takers(p, item) {
				if t.isRemote(s) {
					b.owe(s.ID, item)
				}
			}
		}
		if len(t.patterns) > 0 {
			t.takePart(p, items)
		}
		l.last = max(after, p.Through)
		t.setNumber(p.Log.key(keyCopied), l.last)
		reply.Cursors = append(reply.Cursors, cursor{p.Log, l.last})
	})
}
