package testnet

import (
	"container/heap"
	"time"
)

// A schedule holds what is to happen on a network. Times count from start.
//
// It has one timer, set for the earliest moment, and no goroutine of its own.
// What is due at the same time shares a moment, so a burst to fifty hosts
// costs one wake-up.
type schedule struct {
	start   time.Time
	moments map[time.Duration]*moment
	times   timeHeap // the keys of moments
	spare   []*moment
	timer   *time.Timer
	running bool
}

// A moment is what happens at one time, each kind in the order it was added.
type moment struct {
	arrivals   []arrival // datagrams that reach a host
	streams    []*stream // streams whose data reaches the other end
	departures []*packet // datagrams that reach the switch
}

func (n *Network) now() time.Duration { return time.Since(n.schedule.start) }

// at returns the moment for a time, for the caller to add to.
func (n *Network) at(t time.Duration) *moment {
	s := &n.schedule
	m := s.moments[t]
	if m != nil {
		return m
	}
	if last := len(s.spare) - 1; last >= 0 {
		m, s.spare = s.spare[last], s.spare[:last]
	} else {
		m = new(moment)
	}
	s.moments[t] = m
	heap.Push(&s.times, t)
	if s.times[0] == t && !s.running {
		n.setTimer()
	}
	return m
}

func (n *Network) setTimer() {
	s := &n.schedule
	if wait := s.times[0] - n.now(); s.timer == nil {
		s.timer = time.AfterFunc(wait, n.runDue)
	} else {
		s.timer.Reset(wait)
	}
}

// runDue plays the moments whose time has come.
func (n *Network) runDue() {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := &n.schedule
	if s.running { // The lock was free only because a filter or tap is being called.
		return
	}
	s.running = true
	for len(s.times) > 0 && s.times[0] <= n.now() {
		t := heap.Pop(&s.times).(time.Duration)
		m := s.moments[t]
		delete(s.moments, t)
		n.play(m, t)
		s.spare = append(s.spare, m)
	}
	s.running = false
	if len(s.times) > 0 {
		n.setTimer()
	}
}

// play makes a moment happen, and leaves it empty.
func (n *Network) play(m *moment, now time.Duration) {
	for _, a := range m.arrivals {
		a.deliver()
	}
	for _, s := range m.streams {
		s.deliver(now)
	}
	for _, p := range m.departures {
		n.forward(p, now)
	}
	*m = moment{emptied(m.arrivals), emptied(m.streams), emptied(m.departures)}
}

// emptied returns a slice's memory for reuse, holding on to nothing.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// A timeHeap is a heap.Interface with the earliest time first.
type timeHeap []time.Duration

func (h timeHeap) Len() int           { return len(h) }
func (h timeHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h timeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timeHeap) Push(t any)        { *h = append(*h, t.(time.Duration)) }

func (h *timeHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	*h = (*h)[:last]
	return t
}
