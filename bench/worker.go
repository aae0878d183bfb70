package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/hubless/internal/lan"
)

// workerArgument comes first when this program runs as one process of a run.
const workerArgument = "worker"

// An endpoint is a Go system's side of one job. It is ready once it is open.
// Those of senders and consumers are publishers, and subscribers or acknowledgers, as well.
type endpoint interface {
	close() error
}

type publisher interface {
	endpoint
	// publish does not keep the payload. Each of the load's senders calls it.
	publish(payload []byte) error
	// flush returns once everything published is on its way for good.
	flush() error
	// repairShare is nil where the system does not tell.
	repairShare() *float64
}

type subscriber interface {
	// listen calls handle with each payload in turn. It returns only on failure
	// or after close.
	listen(handle func(payload []byte)) error
}

// A workerSpec is a worker's second argument, as JSON.
type workerSpec struct {
	job
	System      string
	CreditBytes int // NATS only
	JetStream   *jetStreamSettings
}

func (s workerSpec) command() ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(s)
	return []string{self, workerArgument, string(encoded)}, err
}

func (s workerSpec) open() (endpoint, error) {
	switch s.System {
	case hublessName:
		return openHubless(s.job)
	case natsName:
		if s.JetStream != nil {
			return openJetStream(s.job, s.CreditBytes, *s.JetStream)
		}
		return openNATS(s.job, s.CreditBytes)
	}
	return nil, errors.New("unknown system")
}

func isWorker(args []string) bool { return len(args) == 2 && args[0] == workerArgument }

func runWorker(args []string) error {
	if !lan.Private() {
		return errors.New("a worker runs only on the benchmark's own LAN: name a workload instead")
	}
	var spec workerSpec
	if err := json.Unmarshal([]byte(args[1]), &spec); err != nil {
		return fmt.Errorf("read the worker's job: %w", err)
	}
	if err := work(spec); err != nil {
		return fmt.Errorf("%s %s %d: %w", spec.System, spec.Role, spec.Index, err)
	}
	return nil
}

// A worker is a Go process's end of the protocol described at [status].
type worker struct {
	load
	checker   *checker
	stop      atomic.Bool
	confirmed chan uint64 // the count after an acknowledgment, if a sample waits for it
	finished  chan status // the total, without the time
	fail      context.CancelCauseFunc
}

func work(spec workerSpec) error {
	e, err := spec.open()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	w := &worker{load: spec.load, checker: newChecker(spec.load), confirmed: make(chan uint64), finished: make(chan status, 1), fail: fail}
	switch {
	case spec.Role == roleSender:
		go w.send(e.(publisher))
	case spec.Role == roleConsumer && spec.stored():
		go w.consumeStored(e.(acknowledger))
	case spec.Role == roleConsumer:
		go w.consume(e.(subscriber))
	default:
		close(w.finished) // a server has nothing to finish
	}
	go func() { fail(w.answer()) }()
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, errDismissed) {
		return err
	}
	return e.close()
}

func (w *worker) send(p publisher) {
	var senders sync.WaitGroup
	var total atomic.Uint64
	for sender := range w.Senders {
		senders.Go(func() {
			count, err := sendSequence(w.load, sender, &w.stop, p.publish)
			if err != nil {
				w.fail(err)
			}
			total.Add(count)
		})
	}
	senders.Wait()
	if err := p.flush(); err != nil {
		w.fail(err)
		return
	}
	w.finished <- status{Count: total.Load(), RepairShare: p.repairShare()}
}

func (w *worker) consumeStored(a acknowledger) {
	for {
		last, err := consumeBatch(a, w.checker)
		if err != nil {
			w.fail(err)
			return
		}
		if last {
			w.finished <- status{Count: w.checker.count}
			return
		}
		select {
		case w.confirmed <- w.checker.count:
		default:
		}
	}
}

func (w *worker) consume(s subscriber) {
	err := s.listen(func(payload []byte) {
		if last, err := w.checker.check(payload); err != nil {
			w.fail(err)
		} else if last {
			w.finished <- status{Count: w.checker.progress.Load()}
		}
	})
	w.fail(errors.Join(errors.New("the subscription ended"), err))
}

var errDismissed = errors.New("end of input")

// answer talks to the harness until it fails or is dismissed.
func (w *worker) answer() error {
	start := time.Now()
	questions, output := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	var s status
	for {
		s.Nanos = int64(time.Since(start))
		if err := output.Encode(s); err != nil {
			return err
		}
		if !questions.Scan() {
			return errDismissed
		}
		switch {
		case questions.Text() == askFinish:
			w.stop.Store(w.Messages == 0)
			s = <-w.finished
			var err error
			if s.PeakRSS, err = peakRSS(); err != nil {
				return err
			}
		case w.stored():
			s = status{Count: <-w.confirmed}
		default:
			s = status{Count: w.checker.progress.Load()}
		}
	}
}

// peakRSS does not use getrusage, whose figure may be that of the parent before exec.
func peakRSS() (int64, error) {
	text, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(text), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(value, &kibibytes); err != nil {
		return 0, fmt.Errorf("read the peak of resident memory: %w", err)
	}
	return kibibytes << 10, nil
}
