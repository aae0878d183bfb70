package seal

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/hubless/api"
)

// A Key is the secret that the peers of one cluster share.
type Key [32]byte

// NewKey draws a key.
func NewKey() (k Key) {
	_, _ = rand.Read(k[:]) // documented never to fail
	return k
}

// Text gives the key as 64 hex digits, the form that a key file holds.
func (k Key) Text() string { return hex.EncodeToString(k[:]) }

// Format hides the key, so that printing a configuration does not leak it.
func (Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// MarshalText hides the key from structured logs. Use Text to export it.
func (Key) MarshalText() ([]byte, error) { return []byte(hidden), nil }

const hidden = "(secret)"

// ParseKey reverses Text. It ignores surrounding space and a byte-order mark.
func ParseKey(text string) (Key, error) {
	b, err := hex.DecodeString(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil || len(b) != len(Key{}) || Key(b) == (Key{}) {
		return Key{}, fmt.Errorf("%w: a key is 64 hex digits, not all zero, as plain text: "+
			"copy the whole key from another peer, or make one with `hubless keygen`", api.ErrInvalidConfig)
	}
	return Key(b), nil
}

// ReadKey reads a key file.
func ReadKey(path string) (Key, error) {
	text, err := readSmall(path)
	if err != nil {
		return Key{}, fmt.Errorf("%w: cannot read the key: %w: check the path and its permissions, "+
			"copy the file from another peer, or make one with `hubless keygen`", api.ErrInvalidConfig, err)
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return Key{}, fmt.Errorf("key file %q: %w", path, err)
	}
	return key, nil
}

func readSmall(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(f, 4096))
	return text, errors.Join(err, f.Close())
}

// WriteFile stores the key in a new file that only its owner can read. If the
// file exists, the error matches fs.ErrExist and the file is left alone.
func (k Key) WriteFile(path string) error {
	if err := k.publish(path); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("key file %q: %w: name another, or remove it if no peer needs that key", path, fs.ErrExist)
	} else if err != nil {
		return fmt.Errorf("write key file %q: %w", path, err)
	}
	return nil
}

// publish links a finished file into place, so that peers that start together
// never read half a key.
func (k Key) publish(path string) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.WriteString(k.Text() + "\n")
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Link(f.Name(), path)
}

// DefaultKey reads this user's key, and makes it on first use.
func DefaultKey() (Key, error) {
	path, err := ensureDefaultKey()
	if err != nil {
		return Key{}, fmt.Errorf("%w: cannot make the default key: %w: name a key file instead", api.ErrInvalidConfig, err)
	}
	return ReadKey(path)
}

func ensureDefaultKey() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "hubless", "key")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	if err := NewKey().WriteFile(path); !errors.Is(err, fs.ErrExist) {
		return path, err
	}
	return path, nil
}
