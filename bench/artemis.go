package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

const artemisVersion = "2.57.0"

func artemisWorker() javaWorker {
	return javaWorker{
		class:     "ArtemisWorker",
		artifacts: []string{"org.apache.artemis:artemis-server:" + artemisVersion, "org.slf4j:slf4j-simple:2.0.18"},
		native:    "activemq-artemis-native.jar", // for libaio
	}
}

// artemisSystem is an Apache Artemis broker that syncs its journal, and clients
// that speak its core protocol.
type artemisSystem struct{}

func (artemisSystem) name() string   { return "artemis" }
func (artemisSystem) install() error { return artemisWorker().install() }

func (artemisSystem) setups(w workload) []setup {
	// The journal gathers writes for this long. A lone waiting sender gains nothing by it.
	timeouts := []time.Duration{100 * time.Microsecond, 400 * time.Microsecond}
	if w.Senders == 1 && w.Window == 0 {
		timeouts = []time.Duration{0, 20 * time.Microsecond}
	}
	if slices.Contains(w.others, system(artemisSystem{})) {
		timeouts = timeouts[:1] // it is not in the workload's ratio, and a trial is long
	}
	var setups []setup
	for _, timeout := range timeouts {
		setups = append(setups, setup{
			settings: fmt.Sprintf("%s, journal buffer timeout %v", artemisVersion, timeout),
			// On two cores, the rate climbs for about 16 s while three JVMs compile.
			warmUp:    18 * time.Second,
			startOnce: true,
			server:    true,
			command:   func(j job) ([]string, error) { return artemisCommand(j, timeout) },
		})
	}
	return setups
}

func artemisCommand(j job, bufferTimeout time.Duration) ([]string, error) {
	heap := "256m"
	if j.Role == roleServer {
		heap = "2g"
	}
	options := []string{
		"-XX:+UseParallelGC", "-Xms" + heap, "-Xmx" + heap,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-Dio.netty.leakDetection.level=disabled",
		"-Dbench.server=" + j.Server.String(),
		"-Dbench.home=" + j.home(),
		"-Dbench.delivery=" + j.Delivery,
		"-Dbench.index=" + strconv.Itoa(j.Index),
		"-Dbench.consumers=" + strconv.Itoa(j.Consumers),
		"-Dbench.window=" + strconv.Itoa(j.Window),
		"-Dbench.ackBatch=" + strconv.Itoa(ackBatch),
		"-Dbench.noiseSize=" + strconv.Itoa(noiseSize),
		"-Dbench.bufferTimeout=" + strconv.Itoa(int(bufferTimeout.Nanoseconds())),
	}
	return artemisWorker().command(j, options)
}
