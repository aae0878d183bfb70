package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	aeronVersion = "1.47.4"
	aeronJar     = "aeron-all-" + aeronVersion + ".jar"
	aeronClass   = "AeronWorker"

	aeronSocketBuffer = 4 << 20

	installLimit = 5 * time.Minute
)

//go:embed AeronWorker.java
var aeronSource []byte

// aeronSystem is Aeron over multicast, with its Java driver inside each process.
type aeronSystem struct{}

func (aeronSystem) name() string { return "aeron" }

func (aeronSystem) setups(w workload) []setup {
	mtus := []int{1408, 8192}
	if w.links.LossPercent > 0 {
		// The larger one needs IP fragments. Those of lost datagrams fill the
		// kernel's reassembly memory, and the stream stalls.
		mtus = mtus[:1]
	}
	var setups []setup
	for _, mtu := range mtus {
		for _, idle := range []string{"yield", "backoff"} {
			setups = append(setups, setup{
				settings: fmt.Sprintf("%s, MTU %d, idle strategy %s", aeronVersion, mtu, idle),
				// The JVMs compile on the cores that carry the load.
				warmUp:  6 * time.Second,
				prepare: func(string) error { return checkSocketBuffers() },
				command: func(j job) ([]string, error) { return aeronCommand(w, j, mtu, idle) },
			})
		}
	}
	return setups
}

// checkSocketBuffers refuses a machine that would slow Aeron by granting less than it asks for.
func checkSocketBuffers() error {
	for _, name := range []string{"rmem_max", "wmem_max"} {
		text, err := os.ReadFile("/proc/sys/net/core/" + name)
		if err != nil {
			return err
		}
		if limit, _ := strconv.Atoi(strings.TrimSpace(string(text))); limit < aeronSocketBuffer {
			return fmt.Errorf("socket buffers are limited to %d bytes, which is unfair to Aeron: run sysctl net.core.%s=%d",
				limit, name, aeronSocketBuffer)
		}
	}
	return nil
}

func aeronCommand(w workload, j job, mtu int, idle string) ([]string, error) {
	home, err := aeronHome()
	if err != nil {
		return nil, err
	}
	args := []string{
		"java", "-cp", filepath.Join(home, aeronJar) + ":" + home,
		"--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED",
		"-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+DisplayVMOutputToStderr",
		"-Dagrona.disable.bounds.checks=true",
		"-Daeron.dir=" + filepath.Join(j.Dir, fmt.Sprintf("%s-%d", j.Role, j.Index)),
		"-Daeron.threading.mode=SHARED",
		"-Daeron.shared.idle.strategy=" + idle,
		"-Daeron.mtu.length=" + strconv.Itoa(mtu),
		"-Daeron.socket.so_sndbuf=" + strconv.Itoa(aeronSocketBuffer),
		"-Daeron.socket.so_rcvbuf=" + strconv.Itoa(aeronSocketBuffer),
		"-Daeron.rcv.initial.window.length=2m",
		"-Daeron.term.buffer.length=16m",
		"-Daeron.term.buffer.sparse.file=false",
	}
	if w.links.LossPercent > 0 {
		// The linger applies to multicast too, despite its name.
		args = append(args, "-Daeron.nak.multicast.max.backoff=100us", "-Daeron.retransmit.unicast.linger=1ms")
	}
	channel := fmt.Sprintf("aeron:udp?endpoint=239.192.0.1:40456|interface=%s|fc=min,g:/%d", j.Addr, j.Consumers)
	return append(args, aeronClass, j.Role, channel, strconv.Itoa(j.Size)), nil
}

// aeronHome holds the jar and the compiled worker. Its name changes with either.
func aeronHome() (string, error) {
	cache, err := os.UserCacheDir()
	digest := sha256.Sum256(aeronSource)
	return filepath.Join(cache, "hubless-bench", fmt.Sprintf("aeron-%s-%x", aeronVersion, digest[:6])), err
}

// install builds beside the home and then renames, so a home is always complete.
func (aeronSystem) install() (err error) {
	home, err := aeronHome()
	if err != nil {
		return err
	}
	if _, err := os.Stat(home); err == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "fetching Aeron", aeronVersion, "with Maven")
	if err := os.MkdirAll(filepath.Dir(home), 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(home), "partial-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := os.WriteFile(filepath.Join(dir, aeronClass+".java"), aeronSource, 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), installLimit)
	defer cancel()
	for _, args := range [][]string{
		{
			"mvn", "--batch-mode", "--quiet", "--strict-checksums",
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy",
			"-Dartifact=io.aeron:aeron-all:" + aeronVersion, "-DoutputDirectory=.",
		},
		{"javac", "-cp", aeronJar, aeronClass + ".java"},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s (this needs Maven and JDK 17 or later): %w\n%s", args[0], err, output)
		}
	}
	return os.Rename(dir, home)
}
