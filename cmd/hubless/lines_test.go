package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/hubless/api"
)

func readLines(ctx context.Context, in io.Reader) (lines []string, err error) {
	err = eachLine(ctx, in, func(line []byte) error {
		lines = append(lines, string(line))
		return nil
	})
	return lines, err
}

func TestOnlyTheNewlineIsStripped(t *testing.T) {
	full := strings.Repeat("x", ioBufferSize)
	for input, want := range map[string][]string{
		"":                     nil,
		"\n":                   {""},
		"a\r\n\n\xff\x00\nend": {"a\r", "", "\xff\x00", "end"},
		full:                   {full},
		full[1:] + "\n" + full + "\n" + full + full + "y\nz\n": {full[1:], full, full + full + "y", "z"},
	} {
		for _, wrap := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader} {
			if got, err := readLines(t.Context(), wrap(strings.NewReader(input))); err != nil || !slices.Equal(got, want) {
				t.Errorf("%.20q gave %.20q, %v", input, got, err)
			}
		}
	}
}

func TestLineLimit(t *testing.T) {
	tooLong := strings.Repeat("x", api.MaxBodySize+1)
	in := io.MultiReader(strings.NewReader(tooLong[1:]), strings.NewReader("\n"), strings.NewReader(tooLong))
	got, err := readLines(t.Context(), in)
	if len(got) != 1 || got[0] != tooLong[1:] || !errors.Is(err, api.ErrTooLarge) {
		t.Errorf("got %d lines and %v", len(got), err)
	}
}

func TestReadErrorDoesNotSendHalfALine(t *testing.T) {
	broken := errors.New("broken")
	got, err := readLines(t.Context(), io.MultiReader(strings.NewReader("a\nhalf"), iotest.ErrReader(broken)))
	if !slices.Equal(got, []string{"a"}) || !errors.Is(err, broken) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStoppingUsesTheWholeLinesAlreadyRead(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var got string
	err := eachLine(ctx, io.MultiReader(strings.NewReader("a\nb\nhalf"), strings.NewReader("\nunread\n")), func(line []byte) error {
		stop()
		got += string(line)
		return nil
	})
	if got != "ab" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLinesAreReadAndPrintedWithoutAllocating(t *testing.T) {
	const lines = 100_000
	input := strings.Repeat("a line of some ordinary length\n", lines)
	out := newPrinter(io.Discard, false, nil)
	allocations := testing.AllocsPerRun(1, func() {
		must(t, eachLine(t.Context(), strings.NewReader(input), func(line []byte) error {
			m := api.Bytes(line)
			return out.print(&m)
		}))
	})
	if allocations > lines/100 {
		t.Errorf("%v allocations for %d lines", allocations, lines)
	}
}
