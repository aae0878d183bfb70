package localstore

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/hubless/api"
)

func hashFiles(t *testing.T, dir string) string {
	t.Helper()
	var hashes strings.Builder
	must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		var contents []byte
		// Closing the lock's file would release the lock.
		if err == nil && !entry.IsDir() && entry.Name() != lockFile {
			contents, err = os.ReadFile(name)
		}
		fmt.Fprintf(&hashes, "%s %x\n", name, sha256.Sum256(contents))
		return err
	}))
	return hashes.String()
}

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(pattern...))
	must(t, err)
	equal(t, "files", len(names), 1)
	return names[0]
}

func TestRefusedDirectoriesAreLeftUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		want  error
		spoil func(t *testing.T, dir string) error
	}{
		"newer Hubless": {api.ErrNewerFormat, func(_ *testing.T, dir string) error {
			return os.WriteFile(filepath.Join(dir, formatFile), fmt.Appendf(nil, formatText, format+1), 0o600)
		}},
		"newer Pebble": {api.ErrNewerFormat, func(t *testing.T, dir string) error {
			marker := only(t, dir, pebbleDir, "marker.format-version.*.024")
			return os.Rename(marker, strings.TrimSuffix(marker, "024")+"025")
		}},
		"empty format": {api.ErrDamaged, func(_ *testing.T, dir string) error {
			return os.Truncate(filepath.Join(dir, formatFile), 0)
		}},
		"no database": {api.ErrDamaged, func(_ *testing.T, dir string) error {
			return os.RemoveAll(filepath.Join(dir, pebbleDir))
		}},
		"no table": {api.ErrDamaged, func(t *testing.T, dir string) error {
			return os.Remove(only(t, dir, pebbleDir, "*.sst"))
		}},
		"short manifest": {api.ErrDamaged, func(t *testing.T, dir string) error {
			logs, _ := filepath.Glob(filepath.Join(dir, pebbleDir, "*.log"))
			must(t, os.Remove(logs[0])) // it is obsolete, but would still have the commits
			names, _ := filepath.Glob(filepath.Join(dir, pebbleDir, "MANIFEST-*"))
			return os.Truncate(names[len(names)-1], 60)
		}},
		"no store": {api.ErrInvalidConfig, func(t *testing.T, dir string) error {
			must(t, os.Remove(filepath.Join(dir, lockFile)))
			return os.Remove(filepath.Join(dir, formatFile))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			config := Config{Dir: t.TempDir()}
			s := open(t, config)
			must(t, set(s, "k", "v"))
			must(t, s.Close())
			must(t, c.spoil(t, config.Dir))
			before := hashFiles(t, config.Dir)
			for range 2 { // the first must not keep the lock
				_, err := tryOpen(config)
				wantError(t, err, c.want)
			}
			equal(t, "files", hashFiles(t, config.Dir), before)
		})
	}
}

func TestLockedInThisProcess(t *testing.T) {
	onBoth(t, func(t *testing.T, config Config) {
		s := open(t, config)
		_, err := tryOpen(config)
		wantError(t, err, api.ErrLocked)
		must(t, set(s, "k", "v"))
		must(t, s.Close())
		equal(t, "value", get(t, open(t, config), "k"), "v")
	})
}

func TestLockedByAnyNameAndProcess(t *testing.T) {
	if dir := os.Getenv("HUBLESS_TEST_LOCKED"); dir != "" {
		_, err := tryOpen(Config{Dir: dir})
		wantError(t, err, api.ErrLocked)
		return
	}
	dir := t.TempDir()
	open(t, Config{Dir: dir})
	before := hashFiles(t, dir)
	if link := filepath.Join(t.TempDir(), "link"); os.Symlink(dir, link) == nil {
		_, err := tryOpen(Config{Dir: link})
		wantError(t, err, api.ErrLocked)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "HUBLESS_TEST_LOCKED="+dir)
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	equal(t, "files", hashFiles(t, dir), before)
}

func TestNewDirectory(t *testing.T) {
	config := Config{Dir: filepath.Join(t.TempDir(), "a", "b")}
	s := open(t, config)
	info, err := os.Stat(config.Dir)
	must(t, err)
	if runtime.GOOS != "windows" {
		equal(t, "mode", info.Mode().Perm(), 0o700)
	}
	equal(t, "persistent and clean", s.Persistent() && !s.Unclean(), true)
	must(t, s.Close())
	again := open(t, config)
	equal(t, "ID", again.ID(), s.ID())
	equal(t, "unclean", again.Unclean(), false)
	equal(t, "another store has the ID", open(t, Config{Disk: NewDisk(1)}).ID() == s.ID(), false)

	_, err = tryOpen(Config{Dir: filepath.Join(config.Dir, formatFile)})
	wantError(t, err, api.ErrInvalidConfig)
	_, err = tryOpen(Config{Quota: -1})
	wantError(t, err, api.ErrInvalidConfig)
}

// Pebble alone would open these, without the last commits.
func TestFlipAtTheEndOfTheLog(t *testing.T) {
	for _, text := range []string{"first value", "last value"} {
		config := Config{Disk: NewDisk(1)}
		s := open(t, config)
		must(t, set(s, "a", "first value"))
		must(t, set(s, "b", "last value"))
		config.Disk.Crash()
		equal(t, "flipped", config.Disk.Flip([]byte(text)), true)
		before := config.Disk.Clone()
		_, err := tryOpen(config)
		wantError(t, err, api.ErrDamaged)
		same := maps.EqualFunc(before.files, config.Disk.files, func(a, b *inode) bool { return bytes.Equal(a.data, b.data) })
		equal(t, "files are untouched", same, true)
	}
}

func TestFlipInAnItemIsReportedAtTheRead(t *testing.T) {
	failures := make(chan error, 1)
	config := Config{Disk: NewDisk(1), OnFailure: func(err error) { failures <- err }}
	s := open(t, config)
	must(t, commit(s, func() { fill(s.NewBlock(Queues, nil), 10, 1024, false) }))
	must(t, s.Close())
	equal(t, "flipped", config.Disk.Flip([]byte("<item 5 of")), true)
	_, err := restoreAll(open(t, config), Queues)
	wantError(t, err, api.ErrDamaged, api.ErrStoreFailed)
	wantError(t, <-failures, api.ErrDamaged)
}

// A flip anywhere is either reported or in bytes that nothing depends on.
func TestNoFlipLosesDataInSilence(t *testing.T) {
	disk := NewDisk(1)
	disk.SetSyncDelay(0)
	s := open(t, Config{Disk: disk})
	const blocks = 6
	for i := range blocks {
		must(t, commit(s, func() { fill(s.NewBlock(Queues, nil), 3, 30+50*i, false) }))
		if i%2 == 0 {
			must(t, s.db.pebble.Flush())
		}
	}
	disk.Crash()
	random, reported := rand.New(rand.NewPCG(1, 1)), 0
	for _, name := range slices.Sorted(maps.Keys(disk.files)) {
		size := len(bytes.TrimRight(disk.files[name].data, "\x00"))
		for range min(size, 40) {
			copied, at := disk.Clone(), random.IntN(size)
			copied.files[name].data[at] ^= 1 << random.IntN(8)
			var found []*Block
			s, err := tryOpen(Config{Disk: copied})
			if err == nil {
				found, err = restoreAll(s, Queues)
				_ = s.Close()
			}
			if err == nil {
				equal(t, fmt.Sprintf("blocks after a flip at %d of %s", at, name), len(found), blocks)
			} else if reported++; !strings.HasSuffix(name, formatFile) {
				wantError(t, err, api.ErrDamaged)
			}
		}
	}
	if reported < 100 {
		t.Errorf("only %d flips were reported", reported)
	}
}

func TestDamageMetInTheBackgroundFailsTheStore(t *testing.T) {
	for name, spoil := range map[string]func(d *Disk, blob string){
		"value":   func(d *Disk, _ string) { d.Flip([]byte("<item 5 of 2>")) },
		"footer":  func(d *Disk, blob string) { d.files[blob].data[len(d.files[blob].data)-20]++ },
		"missing": func(d *Disk, blob string) { delete(d.files, blob) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := Config{Disk: NewDisk(1)}
				s := open(t, config)
				must(t, commit(s, func() {
					fill(s.NewBlock(Queues, nil), 100, 1024, false)
					fill(s.NewBlock(Queues, nil), 10, 1024, false)
				}))
				must(t, s.Close())
				for name := range config.Disk.files {
					if strings.HasSuffix(name, blobSuffix) {
						spoil(config.Disk, name)
					}
				}
				s = open(t, config)
				blocks, err := restore(s, Queues)
				must(t, err)
				locked(s, blocks[0].Delete) // the rest of the file gets rewritten
				time.Sleep(5 * time.Second)
				wantError(t, s.Err(), api.ErrDamaged)
			})
		})
	}
}
