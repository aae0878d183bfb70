package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// repeatWindow is how long repeats of a warning are gathered into one line.
const repeatWindow = 5 * time.Second

// warnings prints each warning at once, unless it repeats the one before. Repeats
// are counted and told later, since each may stand for further lost messages.
type warnings struct {
	out io.Writer

	mu      sync.Mutex
	last    string
	repeats int
	timer   *time.Timer
}

func (w *warnings) add(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err.Error() == w.last {
		w.repeats++
		return
	}
	w.endRun()
	report(w.out, err)
	w.last, w.timer = err.Error(), time.AfterFunc(repeatWindow, w.flush)
}

// flush tells of the repeats so far.
func (w *warnings) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endRun()
}

func (w *warnings) endRun() {
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.repeats > 0 {
		report(w.out, fmt.Errorf("%s (%s)", w.last, counted(w.repeats, "more time")))
	}
	w.last, w.repeats = "", 0
}
