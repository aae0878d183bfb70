package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// ackBatch is the most messages that one acknowledgment covers.
const ackBatch = 2000

// chooseDisk returns dir, or the cache if that is empty. It refuses a directory in
// memory, where fsync would cost nothing.
func chooseDisk(dir string) (_ string, err error) {
	if dir == "" {
		if dir, err = cacheDir(); err != nil {
			return "", err
		}
	}
	output, err := exec.Command("stat", "--file-system", "--format=%T", "--", dir).CombinedOutput()
	kind := strings.TrimSpace(string(output))
	if err != nil {
		return "", fmt.Errorf("find the file system of %q: %w: %s", dir, err, kind)
	}
	if kind == "tmpfs" || kind == "ramfs" {
		return "", fmt.Errorf("%q is on %s, where nothing reaches a disk: give --dir a directory on a real one", dir, kind)
	}
	return dir, nil
}

// An asyncPublisher can also send without waiting. R is its kind of receipt.
type asyncPublisher[R any] interface {
	publisher
	publishAsync(payload []byte) (R, error)
	await(receipt R) error
}

// withWindow lets so many of p's sends await confirmation. With a window, only
// one goroutine may send.
func withWindow[R any](p asyncPublisher[R], window int) publisher {
	if window == 0 {
		return p
	}
	return pipeline[R]{p, make(chan R, window)}
}

type pipeline[R any] struct {
	asyncPublisher[R]
	receipts chan R
}

func (p pipeline[R]) publish(payload []byte) error {
	if err := p.awaitAllBut(cap(p.receipts) - 1); err != nil {
		return err
	}
	receipt, err := p.publishAsync(payload)
	if err == nil {
		p.receipts <- receipt
	}
	return err
}

func (p pipeline[R]) flush() error { return p.awaitAllBut(0) }

func (p pipeline[R]) awaitAllBut(newest int) error {
	for len(p.receipts) > newest {
		if err := p.await(<-p.receipts); err != nil {
			return err
		}
	}
	return nil
}

// An acknowledger is a consumer of stored messages.
type acknowledger interface {
	// receive returns the next payload. Unless wait is set, it returns at once,
	// with ok false if there is none.
	receive(wait bool) (payload []byte, ok bool, err error)
	// acknowledge returns once the system has confirmed all that was received.
	acknowledge() error
}

// consumeBatch waits for a message, takes those that wait behind it, and
// acknowledges them. It reports whether the last of all was among them.
func consumeBatch(a acknowledger, c *checker) (last bool, err error) {
	for taken := range ackBatch {
		payload, ok, err := a.receive(taken == 0)
		if err != nil {
			return false, err
		}
		if !ok {
			break
		}
		if last, err = c.check(payload); err != nil {
			return false, err
		}
	}
	return last, a.acknowledge()
}
