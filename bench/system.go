package main

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"time"
)

// A system is Hubless or a rival, as the harness sees it: programs that speak
// the protocol described at [status].
type system interface {
	name() string
	// install downloads and builds what the system needs, unless that is done.
	install() error
	// setups lists the ways to run a workload. The fastest in a trial counts.
	setups(w workload) []setup
}

// A setup is a system with one choice of settings.
type setup struct {
	settings string // for people
	warmUp   time.Duration
	// startOnce is set, in all of a system's setups, if the warm-up is too long to repeat.
	startOnce bool
	server    bool // whether it needs one
	// prepare, unless nil, writes the files that a run's processes share.
	prepare func(dir string) error
	// command returns the program and arguments that do a job.
	command func(job) ([]string, error)
}

// The roles in a job.
const (
	roleServer   = "server"
	roleSender   = "sender"
	roleConsumer = "consumer"
)

// A job is one process's part in a run.
type job struct {
	load
	Role     string
	Index    int        // among those with its role, from 0
	Addr     netip.Addr // of its host
	Server   netip.Addr // of the server's host
	Dir      string     // shared, and removed after the run; on disk for stored messages, else in memory
	Profiles string     // the directory for CPU profiles, or empty
}

func (j job) name() string { return fmt.Sprintf("%s-%d", j.Role, j.Index) }

// home is where the process may make a directory of its own.
func (j job) home() string { return filepath.Join(j.Dir, j.name()) }

// A status is a line of JSON that a process writes to standard output:
//
//   - once when it is ready. A consumer has subscribed by then, and a sender
//     starts sending.
//   - in answer to each line "sample" on standard input. A consumer of stored
//     messages answers when its next acknowledgment is confirmed, so that no
//     batch is counted in part.
//   - in answer to "finish". A sender first sends the end mark, and a consumer
//     first receives it, so Count is then the total.
//
// At the end of its input a process exits with 0. On any failure, such as a
// message out of sequence, it says why on standard error and exits with 1.
type status struct {
	Count uint64 `json:"count"` // messages so far
	Nanos int64  `json:"nanos"` // on the process's own monotonic clock
	// RepairShare is the share of a sender's datagrams that were repairs, where known.
	RepairShare *float64 `json:"repair_share,omitempty"`
	// Note is any setting that a server chose for itself, for people.
	Note string `json:"note,omitempty"`
	// PeakRSS is a Go process's most resident memory, in bytes, in answer to "finish".
	PeakRSS int64 `json:"peak_rss,omitempty"`
}

// The lines that a process reads.
const (
	askSample = "sample"
	askFinish = "finish"
)
