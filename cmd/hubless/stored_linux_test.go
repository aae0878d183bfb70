package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// typed returns a terminal on which text has been typed.
func typed(t *testing.T, text string) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no pseudo-terminals: %v", err)
	}
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _, _ = keyboard.Close(), terminal.Close() })
	_, err = keyboard.WriteString(text)
	must(t, err)
	return terminal
}

func TestPurgeAsksOnATerminal(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	s.start(0, "send", "--dir", dir, "queue:q").feed("a\nb\n").exit(0)
	purge := func(answer string) *process {
		p := s.command(0, "purge", "--dir", dir, "queue:q")
		p.Stdin = typed(t, answer)
		return p.start()
	}
	purge("\n").exit(exitFailure, "holds 2 messages", "nothing was removed")
	p := purge("y\n").exit(0)
	p.printed(p.stdout, "removed 2 messages from \"queue:q\"\n")
}

// failDisk makes the process's writes to any file fail beyond a size.
func (p *process) failDisk(size uint64) {
	must(p.site.t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: size}, nil))
}

func TestFailedDiskEndsSendWithItsCount(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	witness := s.ready(0, "receive", "--count", "1", "queue:q")
	sender := s.start(0, "send", "--dir", dir, "queue:q")
	sender.write("taken\n")
	witness.exit(0)
	sender.failDisk(1)
	sender.write("lost\n") // and the input stays open
	sender.exit(exitFailure, "store failed", "1 line confirmed")
}

func TestFailedDiskEndsReceive(t *testing.T) {
	here, there, s := t.TempDir(), t.TempDir(), onLoopback(t)
	receiver := s.ready(0, "receive", "--dir", here, "--durable", "d", "t")
	receiver.failDisk(1)
	s.start(0, "send", "--dir", there, "t", "x")
	receiver.exit(exitFailure, "store failed")
}

func TestAcknowledgmentInDoubtIsAWarning(t *testing.T) {
	dir, s := t.TempDir(), onLoopback(t)
	// The message is larger than a pipe, so the holder can be killed before it is acknowledged.
	long := strings.Repeat("x", 1<<20) + "\n"
	s.start(0, "send", "--dir", dir, "queue:q").feed(long).exit(0)
	holder := s.hold(dir)
	reader, writer, err := os.Pipe()
	must(t, err)
	receiver := s.command(0, "receive", "queue:q")
	receiver.Stdout = writer
	receiver.start()
	must(t, writer.Close())
	_, err = reader.Read(make([]byte, 1))
	must(t, err)
	holder.kill()
	go func() { _, _ = reader.WriteTo(receiver.stdout) }()
	receiver.await(receiver.stderr, "in doubt")

	s.start(0, "send", "queue:q", "next").exit(0)
	receiver.signal(syscall.SIGTERM).exit(0).await(receiver.stdout, "x\nnext\n")
}
