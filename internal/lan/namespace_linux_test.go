package lan_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"example.com/hubless/internal/lan"
	"example.com/hubless/internal/lan/lantest"
)

// enterAndObey enters the namespaces, leaves a process behind that holds its
// standard output, and exits with the status that it reads.
func enterAndObey() error {
	if len(os.Args) != 2 || os.Args[1] != "argument" {
		return fmt.Errorf("the arguments changed to %q", os.Args)
	}
	if err := lan.Enter(); err != nil {
		return err
	}
	straggler := exec.Command("sleep", "3600")
	straggler.Stdout = os.Stdout
	if err := straggler.Start(); err != nil {
		return err
	}
	fmt.Println("ready")
	var status int
	if _, err := fmt.Scan(&status); err != nil {
		return err
	}
	syscall.Exit(status)
	return nil
}

func TestOnlyLoopbackIsUp(t *testing.T) {
	lantest.New(t, lan.Options{Hosts: 1})
	interfaces, err := net.Interfaces()
	must(t, err)
	for _, i := range interfaces {
		if up := i.Flags&net.FlagUp != 0; up != (i.Name == "lo") {
			t.Errorf("interface %s has flags %v", i.Name, i.Flags)
		}
	}
}

// outside reports whether the test is running outside Enter's namespaces. If it
// is not, it runs the test again there: under another process 1, though still
// without a network.
func outside(t *testing.T) bool {
	t.Helper()
	if os.Getenv(roleVariable) == "outside" {
		return true
	}
	lantest.Private(t)
	cmd := exec.CommandContext(t.Context(), "unshare", "--pid", "--kill-child", "--mount-proc",
		os.Args[0], "-test.v", "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), roleVariable+"=outside", "GORACE=atexit_sleep_ms=0")
	if text, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(text), "--- PASS: "+t.Name()) {
		t.Errorf("%v:\n%s", err, text)
	}
	return false
}

func TestOutsideNothingIsBuilt(t *testing.T) {
	if !outside(t) {
		return
	}
	if lan.Private() {
		t.Error("Private is true, though only the environment was inherited")
	}
	if _, err := lan.New(lan.Options{Hosts: 1}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("New = %v, want ErrUnsupported", err)
	}
	t.Run("skips", func(t *testing.T) {
		lantest.Private(t)
		t.Error("a test with real sockets would have run")
	})
}

func TestEnterSharesTheProgramsFateAndLeavesNothing(t *testing.T) {
	if !outside(t) {
		return
	}
	tests := []struct {
		input  string
		signal os.Signal
		want   string
	}{
		{input: "0\n", want: "exit status 0"},
		{input: "7\n", want: "exit status 7"},
		{signal: syscall.SIGINT, want: "exit status 130"},
		{signal: syscall.SIGTERM, want: "exit status 143"},
		{signal: syscall.SIGKILL, want: "signal: killed"},
	}
	for _, test := range tests {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "argument")
		input, err := cmd.StdinPipe()
		must(t, err)
		output := startRole(t, cmd, "enter")
		_, err = io.WriteString(input, test.input)
		must(t, err)
		if test.signal != nil {
			must(t, cmd.Process.Signal(test.signal))
		}
		_, err = io.ReadAll(output) // ends only when the straggler has
		must(t, err)
		_ = cmd.Wait()
		if got := cmd.ProcessState.String(); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
