package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
)

// A process is the harness's end of the protocol described at [status].
type process struct {
	name     string
	child    *os.Process
	killed   atomic.Bool
	input    io.WriteCloser
	statuses chan status
	ended    chan struct{}
	ready    status // its first
}

// startProcess starts cmd, and calls abort if it ever fails.
func startProcess(name string, cmd *exec.Cmd, abort context.CancelCauseFunc) (*process, error) {
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	// One status at most is outstanding, so the reader never blocks on the channel.
	p := &process{name: name, child: cmd.Process, input: input, statuses: make(chan status, 1), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		if err := p.forward(output); err != nil {
			abort(fmt.Errorf("%s: %w", name, err))
		}
		if err := cmd.Wait(); err != nil && !p.killed.Load() {
			abort(fmt.Errorf("%s: %w", name, err))
		}
	}()
	return p, nil
}

func (p *process) forward(output io.Reader) error {
	decoder := json.NewDecoder(output)
	for decoder.More() {
		var s status
		if err := decoder.Decode(&s); err != nil {
			return fmt.Errorf("read its status: %w", err)
		}
		p.statuses <- s
	}
	return nil
}

// kill ends the process with SIGKILL, which does not count as its failure.
func (p *process) kill() error {
	p.killed.Store(true)
	if err := p.child.Kill(); err != nil {
		return err
	}
	<-p.ended
	return nil
}

// A group is the processes that have one role.
type group []*process

// ask puts a question to all before it waits for any, so that they answer together.
func (g group) ask(ctx context.Context, question string) ([]status, error) {
	for _, p := range g {
		_, _ = fmt.Fprintln(p.input, question) // if p has failed, read says how
	}
	return g.read(ctx)
}

func (g group) read(ctx context.Context) ([]status, error) {
	statuses := make([]status, len(g))
	for i, p := range g {
		select {
		case statuses[i] = <-p.statuses:
		case <-ctx.Done():
			return nil, fmt.Errorf("while waiting for %s: %w", p.name, context.Cause(ctx))
		}
	}
	return statuses, nil
}

// dismiss tells the processes to exit, and waits until they have.
func (g group) dismiss() {
	for _, p := range g {
		_ = p.input.Close() // closed already if p has ended
	}
	g.wait()
}

func (g group) wait() {
	for _, p := range g {
		<-p.ended
	}
}
