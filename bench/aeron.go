package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	aeronVersion      = "1.47.4"
	aeronSocketBuffer = 4 << 20
)

func aeronWorker() javaWorker {
	return javaWorker{class: "AeronWorker", artifacts: []string{"io.aeron:aeron-all:" + aeronVersion}}
}

// aeronSystem is Aeron over multicast, with its Java driver inside each process.
type aeronSystem struct{}

func (aeronSystem) name() string   { return "aeron" }
func (aeronSystem) install() error { return aeronWorker().install() }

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
	options := []string{
		"--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED",
		"-XX:+UseSerialGC",
		"-Dagrona.disable.bounds.checks=true",
		"-Daeron.dir=" + j.home(),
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
		options = append(options, "-Daeron.nak.multicast.max.backoff=100us", "-Daeron.retransmit.unicast.linger=1ms")
	}
	channel := fmt.Sprintf("aeron:udp?endpoint=239.192.0.1:40456|interface=%s|fc=min,g:/%d", j.Addr, j.Consumers)
	return aeronWorker().command(j, options, channel)
}
