package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"example.com/hubless/api"
)

// ioBufferSize spreads the cost of a system call over many lines.
const ioBufferSize = 256 << 10

// eachLine calls use with every line of in, less its \n, until in or ctx ends.
// The line is valid only during the call. When ctx ends, the whole lines already
// read are still used, but not the start of an unfinished one.
func eachLine(ctx context.Context, in io.Reader, use func(line []byte) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Unlike a Scanner, this does not search a long line again after every read.
	lines := bufio.NewReaderSize(newStoppableReader(ctx, in), ioBufferSize)
	var long []byte
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long[:0], line...)
			for errors.Is(err, bufio.ErrBufferFull) && len(long) <= api.MaxBodySize {
				line, err = lines.ReadSlice('\n')
				long = append(long, line...)
			}
			line = long
		}
		if err == nil {
			line = line[:len(line)-1]
		}
		last := errors.Is(err, io.EOF)
		switch {
		case len(line) > api.MaxBodySize:
			return fmt.Errorf("line %d: %w: it is longer than %d MiB: split it; only the lines before it were sent",
				number, api.ErrTooLarge, api.MaxBodySize>>20)
		case last && len(line) == 0, errors.Is(err, context.Canceled):
			return nil
		case err == nil || last:
			err = use(line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if last {
			return nil
		}
	}
}

// A stoppableReader gives up on a Read when its context ends, which standard
// input cannot do by itself. It never reads ahead. The abandoned Read may still
// write to its buffer, so the caller must not reuse that part.
type stoppableReader struct {
	ctx     context.Context
	buffers chan []byte
	results chan readResult
}

type readResult struct {
	n   int
	err error
}

func newStoppableReader(ctx context.Context, in io.Reader) *stoppableReader {
	r := &stoppableReader{ctx, make(chan []byte, 1), make(chan readResult, 1)}
	go func() {
		for {
			select {
			case buffer := <-r.buffers:
				n, err := in.Read(buffer)
				r.results <- readResult{n, err}
			case <-ctx.Done():
				return
			}
		}
	}()
	return r
}

func (r *stoppableReader) Read(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	r.buffers <- buffer
	select {
	case result := <-r.results:
		return result.n, result.err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
