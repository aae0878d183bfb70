package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/hubless/internal/lan"
	"example.com/hubless/internal/lan/lantest"
	"example.com/hubless/peer"
)

// asCommand makes the test binary behave as hubless, so that the processes
// under test are built with the same flags, such as -race.
const asCommand = "TEST_AS_HUBLESS"

func TestMain(m *testing.M) {
	switch {
	case os.Getenv(asCommand) == "":
		lantest.Main(m)
	case len(os.Args) > 1 && os.Args[1] == numberSender:
		log.Fatal(sendNumbers(os.Args[2:]))
	default:
		main()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A site is where one test's processes run, with a home directory of its own.
type site struct {
	t    *testing.T
	ctx  context.Context
	home string
	env  []string
	lan  *lan.LAN // nil for loopback
}

func onLoopback(t *testing.T) *site {
	lantest.Private(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	home := t.TempDir()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HUBLESS_") })
	env = append(env, asCommand+"=1", "GORACE=atexit_sleep_ms=0", "HOME="+home, "XDG_CONFIG_HOME="+home, "AppData="+home)
	return &site{t: t, ctx: ctx, home: home, env: env}
}

func onLAN(t *testing.T, options lan.Options) *site {
	t.Parallel()
	network := lantest.New(t, options)
	s := onLoopback(t)
	s.lan = network
	s.env = append(s.env, "HUBLESS_INTERFACE="+lan.Interface, "HUBLESS_KEY_FILE="+writeFile(t, peer.NewKey().Text()))
	return s
}

type process struct {
	*exec.Cmd
	site           *site
	stdin          io.WriteCloser
	stdout, stderr *transcript
	exited         chan struct{}
}

// command prepares hubless on a host of the LAN. Loopback ignores the host.
func (s *site) command(host int, args ...string) *process {
	self, err := os.Executable()
	must(s.t, err)
	cmd := exec.CommandContext(s.ctx, self, args...)
	if s.lan != nil {
		cmd = s.lan.Command(s.ctx, host, self, args...)
	}
	p := &process{Cmd: cmd, site: s, stdout: newTranscript(), stderr: newTranscript(), exited: make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = s.env, p.stdout, p.stderr
	p.stdin, err = p.StdinPipe()
	must(s.t, err)
	return p
}

func (p *process) start() *process {
	must(p.site.t, p.Start())
	go func() {
		_ = p.Wait() // exit reads the outcome
		close(p.exited)
	}()
	p.site.t.Cleanup(func() { <-p.exited })
	return p
}

func (s *site) start(host int, args ...string) *process { return s.command(host, args...).start() }

// ready starts a command that subscribes, and waits until it has.
func (s *site) ready(host int, args ...string) *process {
	s.t.Helper()
	p := s.start(host, args...)
	p.await(p.stderr, "ready\n")
	return p
}

func (p *process) write(input string) {
	p.site.t.Helper()
	if _, err := io.WriteString(p.stdin, input); err != nil {
		p.fatalf("does not take its input: %v", err)
	}
}

// feed writes all of the process's input.
func (p *process) feed(input string) *process {
	p.site.t.Helper()
	p.write(input)
	_ = p.stdin.Close() // Wait may have closed it already
	return p
}

func (p *process) await(output *transcript, text string) {
	p.site.t.Helper()
	for from, exited := 0, false; !output.contains(text, &from); {
		if exited {
			p.fatalf("ended without printing %.200q", text)
		}
		select {
		case <-output.grew:
		case <-p.exited:
			exited = true
		}
	}
}

// exit waits for the exit code, and for phrases on standard error.
func (p *process) exit(code int, phrases ...string) *process {
	p.site.t.Helper()
	<-p.exited
	if p.ProcessState.ExitCode() != code {
		p.fatalf("ended with %v, want code %d", p.ProcessState, code)
	}
	for _, phrase := range phrases {
		p.await(p.stderr, phrase)
	}
	return p
}

func (p *process) printed(output *transcript, want string) *process {
	p.site.t.Helper()
	if got := output.String(); got != want {
		p.fatalf("printed %d bytes, %.200q; want %d, %.200q", len(got), got, len(want), want)
	}
	return p
}

func (p *process) fatalf(format string, args ...any) {
	p.site.t.Helper()
	p.site.t.Logf("%.80q has this on standard error:\n%.4000s", p.Args[1:], p.stderr)
	p.site.t.Fatalf("the process "+format, args...)
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
	grew chan struct{}
}

func newTranscript() *transcript { return &transcript{grew: make(chan struct{}, 1)} }

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.grew <- struct{}{}:
	default:
	}
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// contains searches from an offset, and moves it past what cannot match later.
func (t *transcript) contains(text string, from *int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := bytes.Contains(t.text.Bytes()[*from:], []byte(text))
	*from = max(0, t.text.Len()-len(text))
	return found
}
