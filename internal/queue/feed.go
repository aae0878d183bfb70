package queue

import (
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/wire"
)

// feedPatience is how long a full feed may hold up sends while nothing is taken.
const feedPatience = 3 * time.Second

// feedPace is how a shared subscription that is not durable keeps up. Like a plain
// one, it holds senders back when it is full, and is cut loose if it stalls.
type feedPace struct {
	taken   int64
	stalled time.Duration
}

func (q *queue) feedIsFull() bool { return q.bytes >= min(volatileBacklog, q.policy.Quota) }

func (q *queue) admitToFeed(size int) (Obstacle, error) {
	if q.feedIsFull() && (q.feed.stalled < feedPatience || q.taken != q.feed.taken) {
		return Obstacle{Gone: q.progress()}, nil
	}
	if q.feedIsFull() {
		q.cutLoose()
	}
	return Obstacle{}, q.Store.Room(size)
}

func (q *queue) reviewFeed() {
	if !catalog.IsFeed(q.name) {
		return
	}
	if q.taken != q.feed.taken {
		q.feed = feedPace{taken: q.taken}
	} else if q.feedIsFull() {
		if q.feed.stalled += tendEvery; q.feed.stalled >= feedPatience {
			q.advance() // a waiting send cuts it loose
		}
	}
}

// cutLoose puts a gap in place of all that waits.
func (q *queue) cutLoose() {
	q.Discard(q.name)
	q.feed.taken = q.taken
	q.add(wire.GapItem(&api.GapError{
		Sender: q.Self.Name, Destination: api.Topic(">"),
		Reason: "the consumers of this shared subscription did not keep up: make them faster, or the subscription durable",
	}, q.Store.Now()))
}
