package main

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
)

// NATS has no flow control, so its sender stays within a credit of the slowest
// consumer. A consumer's report is one byte of index and eight of count.
const (
	creditSubject = "c"

	// reportsPerCredit is how often a consumer reports while it takes a whole credit.
	reportsPerCredit = 8
)

// A creditGate is the sender's end. One goroutine at a time may use it.
type creditGate struct {
	reports             *nats.Subscription
	received            []uint64 // by each consumer, as last reported
	credit, sent, limit uint64
}

func newCreditGate(c natsClient, consumers int) (creditGate, error) {
	reports, err := c.conn.SubscribeSync(creditSubject)
	return creditGate{reports: reports, received: make([]uint64, consumers), credit: c.credit, limit: c.credit}, err
}

// pass waits until one more message may be sent.
func (g *creditGate) pass() error {
	for g.sent >= g.limit {
		report, err := g.reports.NextMsg(slack)
		if err != nil {
			return fmt.Errorf("wait for credit: %w", err)
		}
		g.received[report.Data[0]] = binary.LittleEndian.Uint64(report.Data[1:])
		g.limit = slices.Min(g.received) + g.credit
	}
	g.sent++
	return nil
}

// A creditReporter is a consumer's end.
type creditReporter struct {
	natsClient
	index       byte
	count, next uint64 // messages so far, and at the next report
}

func (r *creditReporter) report() {
	if r.count >= r.next {
		r.next = r.count + r.credit/reportsPerCredit
		// This fails only with the connection, which the consumer notices.
		_ = r.conn.Publish(creditSubject, binary.LittleEndian.AppendUint64([]byte{r.index}, r.count))
	}
}
