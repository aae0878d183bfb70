package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/hubless/internal/lan"
	"example.com/hubless/peer"
)

func (p *process) signal(signal syscall.Signal) *process {
	p.site.t.Helper()
	must(p.site.t, p.Process.Signal(signal))
	return p
}

// stream writes a chunk of input at every interval until the process ends.
func (p *process) stream(chunk string, interval time.Duration) {
	go func() {
		for range time.Tick(interval) {
			if _, err := io.WriteString(p.stdin, chunk); err != nil {
				return
			}
		}
	}()
}

// randomLines returns n lines of any bytes, some of them empty.
func randomLines(n, maxLength int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var lines []byte
	for range n {
		for range random.IntN(maxLength) {
			if b := byte(random.Uint32()); b != '\n' {
				lines = append(lines, b)
			}
		}
		lines = append(lines, '\n')
	}
	return string(lines)
}

func TestLinesCrossALossyLANByteForByte(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 5, LossPercent: 3})
	const count = 200_000
	input := randomLines(count-2, 100) + strings.Repeat("long", 100_000) + "\r\nno newline"
	var receivers []*process
	for host := 2; host <= 5; host++ {
		receivers = append(receivers, s.ready(host, "receive", "--count", fmt.Sprint(count), "lines"))
	}
	s.start(1, "send", "lines").feed(input).exit(0)
	for _, r := range receivers {
		r.exit(0).printed(r.stdout, input+"\n")
	}
}

func TestWrongKeySaysSo(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 2})
	receiver := s.ready(1, "receive", "t")
	sender := s.start(2, "send", "--key-file", writeFile(t, peer.NewKey().Text()), "t")
	sender.write("secret\n")
	receiver.await(receiver.stderr, "key")
	sender.await(sender.stderr, "key")
	receiver.signal(syscall.SIGTERM).exit(0).printed(receiver.stdout, "")
}

func TestStoppedReceiverIsLeftBehindAndResumes(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 4})
	const count = 80_000
	input := strings.Repeat(strings.Repeat("x", 1023)+"\n", count)
	frozen := s.ready(2, "receive", "--name", "frozen", "t")
	others := []*process{
		s.ready(3, "receive", "--count", fmt.Sprint(1+count), "t"),
		s.ready(4, "receive", "--count", fmt.Sprint(1+count), "t"),
	}
	sender := s.start(1, "send", "--name", "source", "t")
	sender.write("first\n")
	frozen.await(frozen.stdout, "first\n")

	frozen.signal(syscall.SIGSTOP)
	sender.write(input)
	for _, r := range others {
		r.exit(0).printed(r.stdout, "first\n"+input)
	}
	sender.await(sender.stderr, "frozen")

	frozen.signal(syscall.SIGCONT)
	sender.stream("later\n", 20*time.Millisecond)
	frozen.await(frozen.stderr, `messages from "source"`)
	frozen.await(frozen.stdout, "later\n")
}

func TestKilledSenderLeavesAGapWithItsName(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 2})
	receiver := s.ready(2, "receive", "t")
	sender := s.start(1, "send", "--name", "doomed", "t")
	sender.stream(strings.Repeat("line\n", 100), time.Millisecond)
	receiver.await(receiver.stdout, "line\n")
	sender.signal(syscall.SIGKILL)
	receiver.await(receiver.stderr, `messages from "doomed"`)

	s.start(1, "send", "t", "afterwards").exit(0)
	receiver.signal(syscall.SIGINT).exit(0).await(receiver.stdout, "line\nafterwards\n")
}

func TestUnconfirmedSendFails(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 4})
	frozen := s.ready(1, "receive", "--name", "frozen", "t")
	witness := s.ready(2, "receive", "t")
	patient, hasty := s.start(3, "send", "t"), s.start(4, "send", "t")
	say := func(to *process, text string) {
		for i, sender := range []*process{patient, hasty} {
			line := fmt.Sprintln(text, i)
			sender.write(line)
			to.await(to.stdout, line)
		}
	}
	say(frozen, "confirmed")
	frozen.signal(syscall.SIGSTOP)
	// The signal takes effect some time after it is sent.
	_, err := syscall.Wait4(frozen.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	say(witness, "unconfirmed")

	patient.signal(syscall.SIGTERM)
	hasty.signal(syscall.SIGINT).signal(syscall.SIGTERM).exit(exitFailure, "aborted")
	patient.exit(exitFailure, "not confirmed", "frozen")
}

func TestSignalsEndBothSidesCleanly(t *testing.T) {
	s := onLAN(t, lan.Options{Hosts: 3})
	receiver, counting := s.ready(2, "receive", "t"), s.ready(3, "receive", "--count", "2", "t")
	sender := s.start(1, "send", "t")
	sender.write("whole\nunfinished")
	receiver.await(receiver.stdout, "whole\n")
	sender.signal(syscall.SIGINT).exit(0)
	receiver.signal(syscall.SIGTERM).exit(0).printed(receiver.stdout, "whole\n").printed(receiver.stderr, "ready\n")
	counting.signal(syscall.SIGINT).exit(exitFailure, "interrupted", "1 of 2")
}
