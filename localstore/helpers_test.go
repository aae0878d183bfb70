package localstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"example.com/hubless/internal/wire"
)

func tryOpen(config Config) (*Store, error) {
	if config.Disk != nil && config.Dir == "" {
		config.Dir = "store"
	}
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	return Open(config)
}

func open(t testing.TB, config Config) *Store {
	t.Helper()
	s, err := tryOpen(config)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// locked runs f in one hold of the lock.
func locked(s *Store, f func()) {
	s.Lock()
	defer s.Unlock()
	f()
}

// commit runs f in one hold of the lock, and waits until it is durable.
func commit(s *Store, f func()) error {
	var c *Commit
	locked(s, func() {
		f()
		c = s.Commit(Now)
	})
	<-c.Done()
	return c.Err()
}

func set(s *Store, key, value string) error {
	return commit(s, func() { s.Set(Settings, []byte(key), []byte(value)) })
}

func get(t testing.TB, s *Store, key string) string {
	t.Helper()
	s.Lock()
	defer s.Unlock()
	value, _, err := s.Get(Settings, []byte(key))
	must(t, err)
	return string(value)
}

func room(s *Store, bytes int) (err error) {
	locked(s, func() { err = s.Room(bytes) })
	return err
}

// item makes a record of that size, which tells its block and place.
func item(block uint64, i, size int) []byte {
	text := fmt.Appendf(nil, "<item %d of %d>", i, block)
	record := append(make([]byte, wire.RecordHeaderSize, size), text...)
	record = append(record, bytes.Repeat([]byte{byte(i)}, max(0, size-len(record)))...)
	wire.EndRecord(record)
	return record
}

func fill(b *Block, items, size int, hot bool) *Block {
	for range items {
		b.Append(item(b.ID(), b.Len(), size), hot)
	}
	return b
}

// verify reads a block made by fill. It needs the lock.
func verify(b *Block) error {
	size := 0
	for i := range b.Len() {
		got, err := b.Item(i)
		if err != nil {
			return err
		}
		if size += len(got); !bytes.Equal(got, item(b.ID(), i, len(got))) {
			return fmt.Errorf("item %d of block %d is %.40q", i, b.ID(), got)
		}
	}
	if size != b.Size() {
		return fmt.Errorf("block %d has %d bytes, but a size of %d", b.ID(), size, b.Size())
	}
	return nil
}

// A counter is an owner whose metadata is a number.
type counter struct {
	value             uint64
	collected, stored int
}

func (c *counter) AppendMeta(b []byte) []byte {
	c.collected++
	return binary.AppendUvarint(b, c.value)
}

func (c *counter) Stored() { c.stored++ }

func restore(s *Store, t Table) (blocks []*Block, err error) {
	locked(s, func() {
		err = s.Blocks(t, func(b *Block, meta []byte) (Owner, error) {
			blocks = append(blocks, b)
			value, _ := binary.Uvarint(meta)
			return &counter{value: value}, nil
		})
	})
	return blocks, err
}

// restoreAll also reads every item.
func restoreAll(s *Store, t Table) ([]*Block, error) {
	blocks, err := restore(s, t)
	for _, b := range blocks {
		if err == nil {
			locked(s, func() { err = verify(b) })
		}
	}
	return blocks, err
}

// onBoth runs a test on a real directory and on a simulated disk.
func onBoth(t *testing.T, test func(*testing.T, Config)) {
	t.Run("real", func(t *testing.T) { test(t, Config{Dir: t.TempDir()}) })
	t.Run("simulated", func(t *testing.T) { test(t, Config{Disk: NewDisk(1)}) })
}
