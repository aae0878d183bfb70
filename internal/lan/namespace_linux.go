package lan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// initName is argument 0 of process 1 in the private namespaces.
const initName = "private-lan-init"

// Enter runs the program again, from the start, in new network, mount and
// process namespaces, where loopback is up and nothing else exists. A user
// other than root gets a user namespace too. Whatever main does before
// the call, it does in every run.
//
// Enter returns nil in that second run and in its descendants, and an error if
// the system refuses. Otherwise it does not return: it passes signals on, and
// exits with the second run's status, or 128 plus the signal that ended it.
// No process in the namespaces outlives it.
//
// Between the two runs stands a third, as process 1. The program itself cannot
// take that place, where orphans must be reaped and signals do not kill.
func Enter() error {
	switch {
	case os.Getpid() == 1 && os.Args[0] == initName:
		runInit()
	case !Private():
		if err := runOutside(); err != nil {
			return fmt.Errorf("make a private network namespace (this needs root or unprivileged user namespaces): %w", err)
		}
	}
	return nil
}

// Private reports whether this process is inside the namespaces that [Enter]
// made, or on a host of a LAN there.
//
// It asks the kernel who process 1 is, so the environment plays no part. That
// process starts nothing until it has seen that its network is a new one.
func Private() bool {
	commandLine, err := os.ReadFile("/proc/1/cmdline")
	return err == nil && bytes.HasPrefix(commandLine, []byte(initName+"\x00"))
}

// runOutside starts process 1 and shares its fate. It returns only if the
// namespaces could not be made.
func runOutside() error {
	// Pdeathsig fires when the starting thread ends, not its process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	failures, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = failures.Close() }()
	signals := catchSignals()
	defer signal.Stop(signals)

	cmd, err := startSelf(initName, isolation(), report)
	if err := errors.Join(err, report.Close()); err != nil {
		return err
	}
	if failure, err := io.ReadAll(failures); err != nil || len(failure) > 0 {
		_ = cmd.Wait() // the text says more than the status
		return errors.Join(err, errors.New(string(failure)))
	}
	supervise(cmd.Process, cmd.Process.Pid, signals)
	return nil
}

func isolation() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID,
		Pdeathsig:  unix.SIGKILL,
	}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// runInit is process 1. It tells runOutside of a failure on descriptor 3.
func runInit() {
	const reportFD = 3
	unix.CloseOnExec(reportFD)
	report := os.NewFile(reportFD, "report")
	signals := catchSignals()

	var cmd *exec.Cmd
	err := prepareNamespaces()
	if err == nil {
		cmd, err = startSelf("", nil)
	}
	if err != nil {
		_, _ = report.WriteString(err.Error())
		syscall.Exit(1)
	}
	_ = report.Close()
	const anyChild = -1
	supervise(cmd.Process, anyChild, signals)
}

func prepareNamespaces() error {
	if err := raiseNewLoopback(); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	// Otherwise the next mount could propagate to the rest of the machine.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	return nil
}

// raiseNewLoopback brings loopback up, and fails if it is up already, as it is
// in any network namespace that is in use.
func raiseNewLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request); err != nil {
		return err
	}
	if request.Uint16()&unix.IFF_UP != 0 {
		return errors.New("it is up already, so this network namespace is not new")
	}
	request.SetUint16(request.Uint16() | unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// startSelf starts this program with the same arguments, under a name that
// defaults to its path.
func startSelf(name string, attr *syscall.SysProcAttr, extra ...*os.File) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: self, Args: append([]string{cmp.Or(name, self)}, os.Args[1:]...), SysProcAttr: attr,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: extra,
	}
	return cmd, cmd.Start()
}

func catchSignals() chan os.Signal {
	passed := []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2}
	signals := make(chan os.Signal, len(passed))
	signal.Notify(signals, passed...)
	return signals
}

// supervise passes signals to child and exits as it does. Meanwhile it reaps
// the processes that reap selects, in the sense of wait4.
//
// It avoids os.Exit, which under the race detector first sleeps for a second.
func supervise(child *os.Process, reap int, signals <-chan os.Signal) {
	go func() {
		for s := range signals {
			_ = child.Signal(s) // it may have just ended
		}
	}()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(reap, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			fmt.Fprintln(os.Stderr, "lan: wait for the program:", err)
			syscall.Exit(1)
		case pid == child.Pid && status.Signaled():
			syscall.Exit(128 + int(status.Signal()))
		case pid == child.Pid:
			syscall.Exit(status.ExitStatus())
		}
	}
}

// newNetworkNamespace returns an empty namespace that lasts while the file is
// open or a process is in it. The calling thread visits it to open it.
func newNetworkNamespace() (*os.File, error) {
	const current = "/proc/thread-self/ns/net"
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(current)
	if err != nil {
		return nil, err
	}
	defer func() { _ = home.Close() }()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	namespace, openErr := os.Open(current)
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		runtime.LockOSThread() // no other goroutine may get the stranded thread
		return nil, fmt.Errorf("return from a new network namespace: %w", err)
	}
	return namespace, openErr
}
