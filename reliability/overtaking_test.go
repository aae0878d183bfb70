package reliability

import (
	"math/rand/v2"
	"testing"

	"example.com/hubless/internal/wire"
)

type noSink struct{}

func (noSink) Records([]byte, bool) {}
func (noSink) Gap(Cause)            {}

// A receiver that was short of CPU reads a unicast heartbeat before the data that
// waits in its other socket.
func TestHeartbeatThatOvertakesDataIsNoLoss(t *testing.T) {
	r := NewReceiver(7, rand.New(rand.NewPCG(1, 1)), noSink{})
	room := func() Room { return Room{Socket: 1000, Consumers: 1000} }
	calls := []wire.Call{{Ticket: 7, Term: 1}}
	r.OnHeartbeat(ms, &Heartbeat{Calls: calls})
	direct := &Heartbeat{Next: 500, Direct: true, Final: true, Calls: calls}
	for range 3 {
		r.OnHeartbeat(500*ms, direct)
	}
	if report := r.Poll(500*ms, room).Report; report.Lost != 0 || report.Limit > 500 || report.Finished {
		t.Errorf("it reports %+v", report)
	}
	r.OnHeartbeat(540*ms, direct)
	if report := r.Poll(570*ms, room).Report; report.Lost != 500 || len(report.Missing) != 1 {
		t.Errorf("when the data has still not come, it reports %+v", report)
	}
}
