package testnet

import (
	"slices"
	"time"

	"example.com/hubless/localstore"
)

// Disk returns the host's disk, on which [Host.Open] puts directories.
func (h *Host) Disk() *localstore.Disk { return h.disk.Load() }

// SetDisk replaces the host's disk, for instance with an earlier clone of it.
// Call it while no peer has a directory open there.
func (h *Host) SetDisk(disk *localstore.Disk) { h.disk.Store(disk) }

// SetClock steps the host's wall clock to an offset from the true time. Timers
// and [time.Now] do not move.
func (h *Host) SetClock(offset time.Duration) { h.clockOffset.Store(int64(offset)) }

func (h *Host) wallClock() time.Time {
	return time.Now().Round(0).Add(time.Duration(h.clockOffset.Load()))
}

// Kill does to the host's peers what SIGKILL would. Their endpoints neither send
// nor receive again, their streams are reset, and their stores fail, keeping all
// that was written. Their ports and directories are free for new peers. Their
// goroutines go on unheard, so close the peers all the same.
func (h *Host) Kill() {
	h.network.rewire(h.endProcesses)
	h.Disk().Crash()
}

// PowerCut is like [Host.Kill], but writes that were not synced may vanish, and
// the host is silent, resetting and refusing nothing, until it opens a peer again.
func (h *Host) PowerCut() {
	h.network.rewire(func() {
		h.off = true
		for s := range h.streams {
			if !s.reset {
				s.underWay = nil
			}
		}
		h.endProcesses()
	})
	h.Disk().PowerCut()
}

func (h *Host) endProcesses() {
	h.kills++
	for _, e := range slices.Clone(h.endpoints) {
		e.detach()
	}
	for s := range h.streams {
		s.abort()
	}
}
