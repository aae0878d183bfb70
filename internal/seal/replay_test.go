package seal

import (
	"math"
	"math/rand/v2"
	"testing"

	"example.com/hubless/internal/wire"
)

func TestReplayGuardAgreesWithASet(t *testing.T) {
	edges := []int{0, 1, 2, 63, 64, replaySpan - 1, replaySpan, replaySpan + 1, 3 * replaySpan}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		floor := random.IntN(3) * random.IntN(5000)
		guard, seen, highest := NewReplayGuard(wire.Seq(floor)), map[int]bool{}, floor-1
		for range 5000 {
			distance := random.IntN(1 << random.IntN(11))
			if random.IntN(8) == 0 {
				distance = edges[random.IntN(len(edges))]
			}
			seq := max(highest-distance, 0)
			if random.IntN(10) == 0 {
				seq = max(highest, 0) + distance
			}
			want := seq >= floor && seq > highest-replaySpan && !seen[seq]
			if got := guard.Pass(wire.Seq(seq)); got != want {
				t.Fatalf("seed %d: %d passes: %v, with floor %d and highest %d", seed, seq, got, floor, highest)
			}
			seen[seq], highest = true, max(highest, seq)
		}
	}
}

func TestReplayGuardDoesNotWrapAround(t *testing.T) {
	guard := NewReplayGuard(0)
	if !guard.Pass(0) || !guard.Pass(math.MaxUint64) {
		t.Error("a new number was refused")
	}
	if guard.Pass(math.MaxUint64) || guard.Pass(0) {
		t.Error("a number passed twice")
	}
}
