package localstore

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

func TestNotesOutliveCrashesUntilACommit(t *testing.T) {
	// The commits before put the lost notes at different places in the two files.
	for _, commits := range []int{0, 1, 15, 16, 17, 32, 500} {
		synctest.Test(t, func(t *testing.T) {
			config := Config{Disk: NewDisk(1)}
			s := open(t, config)
			note := func(text string) { must(t, s.Note(append([]byte(text), make([]byte, 2040)...))) }
			found := func() string {
				s = open(t, config)
				return string(bytes.ReplaceAll(bytes.Join(s.Notes(), nil), []byte{0}, nil))
			}
			for range commits {
				must(t, commit(s, func() { note("settled") }))
			}
			if size := s.db.fs.size("store"); size > 3*pageBytes {
				t.Errorf("the journal has grown to %d bytes", size)
			}
			locked(s, func() { note("a"); s.Commit(Now) })
			synctest.Wait()
			locked(s, func() { note("b"); note("c") })
			config.Disk.Crash()
			equal(t, "notes", found(), "abc")
			must(t, s.Close())
			equal(t, "notes after a run without writes", found(), "abc")
			locked(s, func() { note("d") })
			config.Disk.Crash()
			equal(t, "notes after a second crash", found(), "abcd")
			must(t, set(s, "k", "v"))
			config.Disk.Crash()
			equal(t, "notes after a commit", found(), "")
		})
	}
}

func TestDamagedNoteIsLoggedAndNotReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		config := Config{Disk: NewDisk(1), Log: slog.New(slog.NewTextHandler(&log, nil))}
		s := open(t, config)
		locked(s, func() {
			must(t, s.Note([]byte("intact")))
			must(t, s.Note([]byte("flipped")))
		})
		config.Disk.Crash()
		equal(t, "flipped", config.Disk.Flip([]byte("flipped")), true)
		equal(t, "notes", fmt.Sprintf("%s", open(t, config).Notes()), "[intact]")
		equal(t, "warnings", strings.Count(log.String(), "journal is torn or damaged"), 1)
	})
}
