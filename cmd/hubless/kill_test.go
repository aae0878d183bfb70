package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// numberSender, as the first argument, makes the test binary run sendNumbers.
const numberSender = "send-numbers"

// sendNumbers sends "ROUND-N" until it is killed, and prints each once it is confirmed.
// With a window of 0 each send waits, and otherwise that many are in flight.
func sendNumbers(args []string) error {
	dir, round := args[0], args[2]
	to, _ := api.ParseDestination(args[1])
	window, _ := strconv.Atoi(args[3])
	port, _ := strconv.Atoi(args[4])
	ctx := context.Background()
	p, err := peer.Open(ctx, peer.Config{Dir: dir, MulticastPort: port})
	if err != nil {
		return err
	}
	var pending []peer.Receipt
	for n := 0; ; n++ {
		m := api.Text(fmt.Sprint(round, "-", n))
		if window == 0 {
			_, err = p.Send(ctx, to, m)
		} else {
			var receipt peer.Receipt
			receipt, err = p.SendAsync(ctx, to, m)
			if pending = append(pending, receipt); err == nil && n >= window {
				err, pending = pending[0].Wait(ctx), pending[1:]
			}
		}
		if err != nil {
			return err
		}
		if n >= window {
			fmt.Println(fmt.Sprint(round, "-", n-window))
		}
	}
}

// A ledger compares what senders had confirmed with what consumers printed.
type ledger struct {
	mu        sync.Mutex
	confirmed int
	missing   map[string]bool // confirmed, and not received
	received  map[string]bool
	again     int
	faults    []string
	changed   chan struct{}
}

func (l *ledger) confirm(body []byte) {
	if l.confirmed++; !l.received[string(body)] {
		l.missing[string(body)] = true
	}
}

func (l *ledger) receive(line []byte) {
	var m struct {
		Body        string
		Redelivered bool
	}
	if err := json.Unmarshal(line, &m); err != nil {
		l.faults = append(l.faults, fmt.Sprintf("%q: %v", line, err))
	}
	if l.received[m.Body] {
		if l.again++; !m.Redelivered {
			l.faults = append(l.faults, m.Body+" came again unmarked")
		}
	}
	l.received[m.Body] = true
	delete(l.missing, m.Body)
}

// A ledgerFeed enters the whole lines of one process, which may be killed in the middle of one.
type ledgerFeed struct {
	*ledger
	enter func(line []byte)
	rest  []byte
}

func (f *ledgerFeed) Write(b []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	lines := bytes.Split(append(f.rest, b...), []byte("\n"))
	for _, line := range lines[:len(lines)-1] {
		f.enter(line)
	}
	f.rest = lines[len(lines)-1]
	select {
	case f.changed <- struct{}{}:
	default:
	}
	return len(b), nil
}

// await fails if p ends before done is true.
func (l *ledger) await(p *process, done func() bool) {
	p.site.t.Helper()
	for exited := false; ; {
		l.mu.Lock()
		finished, missing := done(), len(l.missing)
		l.mu.Unlock()
		if finished {
			return
		} else if exited {
			p.fatalf("ended, with %d confirmed messages not received", missing)
		}
		select {
		case <-l.changed:
		case <-p.exited:
			exited = true
		}
	}
}

func (p *process) kill() {
	p.site.t.Helper()
	if err := p.Process.Kill(); err != nil {
		p.fatalf("ended by itself: %v", err)
	}
	<-p.exited
}

// Four clusters, side by side, have their sender killed 25 times each.
func TestKilledProcessesLoseNothingConfirmed(t *testing.T) {
	var clusters sync.WaitGroup
	port := 9000
	for _, to := range []string{"queue:numbers", "numbers"} {
		for _, window := range []int{0, 64} {
			port++
			port := port
			clusters.Go(func() {
				t.Run(fmt.Sprint(to, ",window=", window), func(t *testing.T) { killMidStream(t, to, window, port) })
			})
		}
	}
	clusters.Wait()
}

func killMidStream(t *testing.T, to string, window, port int) {
	const senderKills = 25
	senderDir, consumerDir := t.TempDir(), t.TempDir()
	s := onLoopback(t)
	s.env = append(s.env, fmt.Sprint("HUBLESS_MULTICAST_PORT=", port))
	random := rand.New(rand.NewPCG(uint64(port), 1))
	l := &ledger{missing: map[string]bool{}, received: map[string]bool{}, changed: make(chan struct{}, 1)}
	start := func(enter func([]byte), args ...string) *process {
		p := s.command(0, args...)
		p.Stdout = &ledgerFeed{ledger: l, enter: enter}
		return p.start()
	}
	receive := []string{"receive", "--json", to}
	if to == "numbers" {
		receive = append(receive, "--dir", consumerDir, "--durable", "all")
	}
	consumer := start(l.receive, receive...)
	consumer.await(consumer.stderr, "ready\n")

	consumerKills := 0
	for round := range senderKills {
		target := l.confirmed + 1 + random.IntN(40+10*window)
		sender := start(l.confirm, numberSender, senderDir, to, fmt.Sprint(round), fmt.Sprint(window), fmt.Sprint(port))
		l.await(sender, func() bool { return l.confirmed >= target })
		victims := []*process{sender}
		if random.IntN(3) == 0 {
			victims = slices.Insert(victims, random.IntN(2), consumer)
		}
		for _, victim := range victims {
			time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond) // to any point of a commit
			victim.kill()
		}
		if len(victims) > 1 {
			consumerKills++
			consumer = start(l.receive, receive...)
		}
	}

	holder := s.start(0, "send", "--dir", senderDir, to)
	l.await(consumer, func() bool { return len(l.missing) == 0 })
	holder.kill()
	consumer.kill()
	if len(l.faults) > 0 {
		t.Errorf("%d faults: %q", len(l.faults), l.faults[:min(len(l.faults), 10)])
	}
	t.Logf("killed %d senders and %d consumers; all %d confirmed messages arrived, with %d marked repeats",
		senderKills, consumerKills, l.confirmed, l.again)
}
