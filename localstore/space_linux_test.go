package localstore

import (
	"syscall"
	"testing"
	"time"

	"example.com/hubless/internal/lan/lantest"
)

// The private namespace lets a test mount a file system, also without being root.
func TestMain(m *testing.M) { lantest.Main(m) }

func TestSmallRealDisk(t *testing.T) {
	lantest.Private(t)
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64m"); err != nil {
		t.Skip("cannot mount a small file system:", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	s := open(t, Config{Dir: dir})
	for _, perCommit := range []int{16, 4000} {
		blocks, bytes := fillDisk(t, s, perCommit, 1024)
		t.Logf("%d of %d bytes were usable", bytes, s.Space())
		for _, step := range []int{2, 1} {
			deleteEvery(t, s, blocks, step)
			for deadline := time.Now().Add(time.Minute); room(s, int(bytes)/3/step) != nil; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal(room(s, int(bytes)/3/step))
				}
			}
		}
	}
}
