package seal

import "example.com/hubless/internal/wire"

const replaySpan = 1024

// A ReplayGuard lets each sequence number pass once. It remembers the latest
// replaySpan of them, and refuses all that are older.
type ReplayGuard struct {
	floor, next wire.Seq
	seen        [replaySpan / 64]uint64
}

// NewReplayGuard returns a guard that refuses everything below floor.
func NewReplayGuard(floor wire.Seq) ReplayGuard { return ReplayGuard{floor: floor, next: floor} }

// Pass reports whether an authenticated seq is new, and remembers it.
func (g *ReplayGuard) Pass(seq wire.Seq) bool {
	if seq < g.floor || seq < g.next && g.next-seq > replaySpan {
		return false
	}
	if seq >= g.next && seq-g.next >= replaySpan {
		g.seen, g.next = [len(g.seen)]uint64{}, seq
	}
	for ; g.next <= seq && g.next+1 != 0; g.next++ {
		word, bit := g.mark(g.next)
		*word &^= bit
	}
	word, bit := g.mark(seq)
	fresh := *word&bit == 0
	*word |= bit
	return fresh
}

func (g *ReplayGuard) mark(seq wire.Seq) (word *uint64, bit uint64) {
	return &g.seen[seq%replaySpan/64], 1 << (seq % 64)
}
