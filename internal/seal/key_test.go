package seal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"example.com/hubless/api"
)

const keyText = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

func testKey() (k Key) {
	for i := range k {
		k[i] = byte(i)
	}
	return k
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// checkPrivate checks that a key file is its owner's alone, and has no litter beside it.
func checkPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 1 {
		t.Errorf("the directory holds %v, %v", files, err)
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		keyText, keyText + "\n", keyText + "\r\n", "\ufeff" + keyText + "\r\n",
		strings.ToUpper(keyText), "\n\n \t" + keyText + " \n\n", "\ufeff\r\n" + keyText,
	} {
		if key, err := ReadKey(fileWith(t, text)); err != nil || key != testKey() {
			t.Errorf("%q: got %s, %v", text, key.Text(), err)
		}
	}
}

func TestBadKeyFilesGetPathAndRemedy(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(keyText, ""), "\x00") + "\x00"
	paths := []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")}
	for _, text := range []string{
		"", keyText[:62], keyText[:63], keyText + "00", keyText[:63] + "g", keyText + "\n" + keyText,
		strings.Repeat("0", 64), strings.Repeat(keyText, 1000), utf16,
	} {
		paths = append(paths, fileWith(t, text))
	}
	for _, path := range paths {
		_, err := ReadKey(path)
		if !errors.Is(err, api.ErrInvalidConfig) {
			t.Fatalf("%s: got %v", path, err)
		}
		text := err.Error()
		named := strings.Contains(text, path) || strings.Contains(text, strconv.Quote(path))
		if !named || !strings.Contains(text, "hubless keygen") || strings.Contains(text, keyText[:16]) {
			t.Errorf("%s: the error lacks the path or the remedy, or shows the key: %v", path, err)
		}
	}
}

func TestWriteFileIsPrivateAndNeverOverwrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if err := testKey().WriteFile(path); err != nil {
		t.Fatal(err)
	}
	if err := NewKey().WriteFile(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing again: got %v", err)
	}
	if text, err := os.ReadFile(path); err != nil || string(text) != keyText+"\n" {
		t.Errorf("the file holds %q, %v", text, err)
	}
	checkPrivate(t, path)
	if err := NewKey().WriteFile(filepath.Join(t.TempDir(), "absent", "key")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("writing to no directory: got %v", err)
	}
}

// setHome moves the user's configuration, and returns where the default key is then.
func setHome(t *testing.T, home string) string {
	t.Helper()
	for _, variable := range []string{"XDG_CONFIG_HOME", "HOME", "AppData"} {
		t.Setenv(variable, home)
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "hubless", "key")
}

func TestConcurrentFirstUseMakesOneKey(t *testing.T) {
	path := setHome(t, t.TempDir())
	var keys [16]Key
	var users sync.WaitGroup
	for i := range keys {
		users.Go(func() {
			var err error
			if keys[i], err = DefaultKey(); err != nil {
				t.Error(err)
			}
		})
	}
	users.Wait()
	stored, err := ReadKey(path)
	for i, key := range keys {
		if err != nil || key != stored {
			t.Errorf("user %d has not the stored key: %v", i, err)
		}
	}
	checkPrivate(t, path)

	setHome(t, t.TempDir())
	if other, err := DefaultKey(); err != nil || other == stored {
		t.Errorf("another user got no key of their own: %v", err)
	}
}

func TestDamagedDefaultKeyIsReportedAndKept(t *testing.T) {
	path := setHome(t, t.TempDir())
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("junk"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := DefaultKey(); !errors.Is(err, api.ErrInvalidConfig) {
		t.Errorf("got %v", err)
	}
	if text, err := os.ReadFile(path); err != nil || string(text) != "junk" {
		t.Errorf("the file holds %q, %v", text, err)
	}
}

func TestUnusableHomeIsReported(t *testing.T) {
	setHome(t, fileWith(t, "not a directory"))
	if _, err := DefaultKey(); !errors.Is(err, api.ErrInvalidConfig) {
		t.Errorf("got %v", err)
	}
}

func TestKeysAreHiddenFromPrintsAndLogs(t *testing.T) {
	show := func(key Key) string {
		var out bytes.Buffer
		type config struct{ Key Key }
		for _, value := range []any{key, &key, config{key}, &config{key}, []Key{key}} {
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
				fmt.Fprintf(&out, verb, value)
			}
			var record slog.Record
			record.Add("value", value)
			for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
				if err := handler.Handle(t.Context(), record); err != nil {
					t.Fatal(err)
				}
			}
		}
		return out.String()
	}
	if one, other := show(testKey()), show(NewKey()); one != other || !strings.Contains(one, hidden) {
		t.Errorf("the output depends on the key:\n%s", one)
	}
}
