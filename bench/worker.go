package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"example.com/hubless/internal/lan"
)

// workerArgument comes first when this program runs as one process of a run.
const workerArgument = "worker"

// An endpoint is a Go system's side of one job. It is ready once it is open.
// Those of senders and consumers are publishers and subscribers as well.
type endpoint interface {
	close() error
}

type publisher interface {
	// publish does not keep the payload.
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
	checker  checker
	stop     atomic.Bool
	finished chan status // the total, without the time
	fail     context.CancelCauseFunc
}

func work(spec workerSpec) error {
	e, err := spec.open()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	w := &worker{checker: checker{size: spec.Size}, finished: make(chan status, 1), fail: fail}
	switch spec.Role {
	case roleSender:
		go w.send(e.(publisher), spec.Size)
	case roleConsumer:
		go w.consume(e.(subscriber))
	}
	go func() { fail(w.answer()) }()
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, errDismissed) {
		return err
	}
	return e.close()
}

func (w *worker) send(p publisher, size int) {
	count, err := sendSequence(size, &w.stop, p.publish)
	if err == nil {
		err = p.flush()
	}
	if err != nil {
		w.fail(err)
		return
	}
	w.finished <- status{Count: count, RepairShare: p.repairShare()}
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
		s = status{Count: w.checker.progress.Load()}
		if questions.Text() == askFinish {
			w.stop.Store(true)
			s = <-w.finished
		}
	}
}
