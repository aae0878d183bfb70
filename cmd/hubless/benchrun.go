package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// A run is "start", answered by "ready"; then bodies that begin with their
// number; then "end" with the count, answered by a "tally". These are the
// messages' types, and the numbered messages have none.
const (
	typeStart = "start"
	typeReady = "ready"
	typeEnd   = "end"
	typeTally = "tally"

	numberSize = 8
	// answerWait is short because a live receiver answers at once.
	answerWait = 3 * time.Second
	// runSilence must outlast the largest message on a slow link.
	runSilence = time.Minute
)

type benchLoad struct {
	duration        time.Duration
	size, receivers int
}

// sendLoad is the sender's side of a run. It stops early when interrupt ends.
func sendLoad(interrupt context.Context, p *peer.Peer, topic api.Destination, load *benchLoad) (benchResult, error) {
	ctx := context.WithoutCancel(interrupt)
	replyTo := api.Topic(benchTopic + "-replies." + rand.Text())
	replies, err := p.Subscribe(interrupt, replyTo)
	if err != nil {
		return benchResult{}, err
	}
	if _, err := p.Send(ctx, topic, api.Message{Type: typeStart, ReplyTo: replyTo}); err != nil {
		return benchResult{}, err
	}
	if _, err := collect(interrupt, replies, typeReady, load.receivers, answerWait); err != nil {
		return benchResult{}, fmt.Errorf(`%w: start "hubless bench receive" first, with the same key and topic`, err)
	}

	began := time.Now()
	sending, cancel := context.WithTimeout(interrupt, load.duration)
	defer cancel()
	m := api.Bytes(make([]byte, load.size))
	var sent uint64
	for ; sending.Err() == nil; sent++ {
		binary.BigEndian.PutUint64(m.Body, sent)
		if _, err := p.Send(ctx, topic, m); err != nil {
			return benchResult{}, err
		}
	}
	end := api.Message{Type: typeEnd, Body: binary.BigEndian.AppendUint64(nil, sent)}
	if _, err := p.Send(ctx, topic, end); err != nil {
		return benchResult{}, err
	}
	if err := p.Flush(ctx); err != nil {
		return benchResult{}, err
	}
	tallies, err := collect(ctx, replies, typeTally, load.receivers, answerWait)
	if err != nil {
		return benchResult{}, fmt.Errorf("the run is incomplete: %w", err)
	}

	stats := p.Stats()
	result := benchResult{measure(sent, load.size, began), stats.Datagrams, stats.Repairs, make([]tally, len(tallies))}
	for i, m := range tallies {
		if err := m.JSON(&result.Receivers[i]); err != nil {
			return benchResult{}, err
		}
	}
	return result, nil
}

// collect waits for n messages of one type.
func collect(ctx context.Context, c *peer.Consumer, ofType string, n int, wait time.Duration) ([]api.Message, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("nothing more came within %v", wait))
	defer cancel()
	var got []api.Message
	for len(got) < n {
		m, err := c.Receive(ctx)
		if err != nil {
			return nil, fmt.Errorf("got %d of %d %q messages: %w", len(got), n, ofType, causeOr(ctx, err))
		}
		if m.Type == ofType {
			got = append(got, m)
		}
	}
	return got, nil
}

// receiveLoad is a receiver's side of a run that starts within wait.
func receiveLoad(ctx context.Context, p *peer.Peer, c *peer.Consumer, wait time.Duration) (tally, error) {
	starts, err := collect(ctx, c, typeStart, 1, wait)
	if err != nil {
		return tally{}, fmt.Errorf(`%w: run "hubless bench send" with the same key and topic`, err)
	}
	start := starts[0]
	if _, err := p.Send(ctx, start.ReplyTo, api.Message{Type: typeReady}); err != nil {
		return tally{}, err
	}
	// Closing ends a timed receive, so the loop need not watch ctx.
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	t, err := countRun(c, start.ID)
	if err != nil {
		return tally{}, fmt.Errorf("the run of %q broke off: %w", start.Sender, causeOr(ctx, err))
	}
	t.Name = p.Name()
	reply, err := api.JSON(t)
	if err != nil {
		return tally{}, err
	}
	reply.Type = typeTally
	_, err = p.Send(ctx, start.ReplyTo, reply)
	return t, err
}

// countRun checks the numbered messages from the sender of start, up to "end".
func countRun(c *peer.Consumer, start api.ID) (tally, error) {
	var t tally
	var next uint64
	began, wait := time.Now(), runSilence
	for {
		m, err := c.ReceiveWithin(wait)
		if errors.Is(err, api.ErrGap) {
			// The run has failed, and its sender may be dead: do not wait long.
			t.Gaps++
			wait = answerWait
			continue
		}
		if err != nil {
			return t, fmt.Errorf("after %d messages and %d gaps: %w", t.Messages, t.Gaps, err)
		}
		if m.ID.Origin != start.Origin || len(m.Body) < numberSize {
			continue
		}
		number := binary.BigEndian.Uint64(m.Body)
		if m.Type == typeEnd {
			t.throughput = measure(t.Messages, t.Size, began)
			t.Lost = int64(number) - int64(t.Messages)
			return t, nil
		}
		if number < next {
			t.OutOfOrder++
		}
		next, t.Size = number+1, len(m.Body)
		t.Messages++
	}
}

// causeOr returns why ctx ended if it has, and otherwise err.
func causeOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}
