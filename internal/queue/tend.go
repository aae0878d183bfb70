package queue

import (
	"runtime"
	"time"

	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/wire"
)

const (
	tendEvery = 500 * time.Millisecond
	// An empty queue stays in the directory this long, so that its consumers stay attached.
	keepEmpty = time.Minute
)

// tend does what time brings about, and finishes long searches a piece at a time.
func (h *Holder) tend() {
	var tendAt, pruneAt time.Duration
	for wait := time.Duration(0); h.Sleep(wait, h.wake); runtime.Gosched() {
		h.Store.Lock()
		now := h.Store.Now()
		next, due := h.wakeDelayed(now), now >= tendAt
		if due {
			tendAt = now + tendEvery
		}
		if now >= pruneAt {
			pruneAt = now + time.Hour
			h.pruneMarks(now)
		}
		next = earliest(next, tendAt)
		for _, q := range h.queues {
			if q.unfinished {
				q.dispatch()
			}
			if q.expire(now) {
				next = now
			}
			if due {
				q.tend(now)
			}
		}
		h.Store.Unlock()
		wait = next - now
	}
}

func (q *queue) owned() bool { return catalog.IsOwned(q.name) }

func (q *queue) tend(now time.Duration) {
	for _, level := range q.levels {
		if len(level) > 0 {
			tail := level[len(level)-1]
			if !tail.fresh && tail.live == 0 {
				tail.close()
			}
			tail.fresh = false
		}
	}
	if q.heldUntil != 0 && now >= q.heldUntil {
		q.heldUntil = 0
		q.stir()
	}
	q.reviewFeed()
	q.reviewRoute()
	if q.unattended += tendEvery; q.count == 0 || q.Directory.Attended(q.name) {
		q.unattended = 0
	}

	s, ended := q.catalog.Of(q.name)
	switch {
	case ended || catalog.IsFeed(q.name) && q.unattended > wire.LeaseSilence:
		q.Discard(q.name)
	case s != nil && q.owned():
		if full := q.bytes >= q.policy.Quota || s.Full && q.bytes > q.policy.Quota/10*9; full != s.Full {
			q.catalog.SetFull(s, full)
		}
	case !q.Store.Persistent() && q.count > 0:
		q.reviewCustody()
	}

	if q.idleFor += tendEvery; q.count > 0 {
		q.idleFor = 0
	} else if q.idleFor >= keepEmpty && q.withdraw != nil {
		q.withdraw()
		q.withdraw = nil
	}
	if q.count == 0 && q.withdraw == nil && q.mover == nil && len(q.attachments) == 0 && q.idleFor > 2*tendEvery {
		q.Discard(q.name)
		delete(q.queues, q.name)
	}
}
