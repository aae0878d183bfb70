package main

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"example.com/hubless/peer"
)

// loadSettings reads a file and arguments, with only the given variables set.
func loadSettings(t *testing.T, file string, variables map[string]string, args ...string) (*settings, error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HUBLESS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	s := newSettings()
	must(t, s.flags.Parse(append(args, "--config", writeFile(t, file))))
	return s, s.load()
}

const fullConfig = `# every key
name = "file"
interface = "file"
key-file = "file.key"
dir = "store"
join = ["file1", "file2:1"]
port = 1
multicast-port = 2
group = ["a=b=239.1.1.1"]
verbose = true
`

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	s, err := loadSettings(t, fullConfig, map[string]string{
		"HUBLESS_NAME": "variable", "HUBLESS_INTERFACE": "variable", "HUBLESS_KEY_FILE": "variable.key",
		"HUBLESS_JOIN": "variable1,variable2", "HUBLESS_PORT": "3", "HUBLESS_DIR": "variable",
	}, "--name", "flag", "--port", "0", "--verbose=false", "--group", "c=239.2.2.2")
	must(t, err)
	want := peer.Config{
		Name: "flag", Interface: "variable", KeyFile: "variable.key", Join: []string{"variable1", "variable2"},
		Dir: "variable", MulticastPort: 2, Groups: map[string]netip.Addr{"c": netip.MustParseAddr("239.2.2.2")},
	}
	if !reflect.DeepEqual(s.peer, want) || s.verbose {
		t.Errorf("got %+v, verbose %v; want %+v", s.peer, s.verbose, want)
	}
}

func TestUntidyFilesReadLikeACleanOne(t *testing.T) {
	for _, file := range []string{
		fullConfig,
		"\ufeff" + strings.ReplaceAll(fullConfig, "\n", "\r\n"),
		strings.NewReplacer("name", "NAME", "key-file", "Key-File", "join", "Join").Replace(fullConfig),
	} {
		s, err := loadSettings(t, file, nil)
		must(t, err)
		want := peer.Config{
			Name: "file", Interface: "file", KeyFile: filepath.Join(filepath.Dir(s.configFile), "file.key"),
			Join: []string{"file1", "file2:1"}, Port: 1, MulticastPort: 2, Dir: filepath.Join(filepath.Dir(s.configFile), "store"),
			Groups: map[string]netip.Addr{"a=b": netip.MustParseAddr("239.1.1.1")},
		}
		if !reflect.DeepEqual(s.peer, want) || !s.verbose {
			t.Errorf("%q gave %+v, verbose %v", file, s.peer, s.verbose)
		}
	}
}

func TestBadFilesAreExplained(t *testing.T) {
	for file, want := range map[string]string{
		"\ufeffname = 'a'\r\n\r\nnmae = 'b'\r\n":   `line 3: unknown key "nmae": use one of dir, group, interface`,
		"\n[daemon]\nport = 1":                     `line 2: unknown key "daemon"`,
		"config = 'other.toml'":                    `line 1: unknown key "config"`,
		"port = 1\nname = unquoted":                "line 2: ",
		"port = 1\nport = 2":                       "line 2: ",
		"port = 65536":                             `key "port"`,
		"port = 1.5":                               "whole number",
		"name = ['a', 'b']":                        "not a list",
		"[group]\na = '239.1.1.1'":                 "as for --group",
		"group = ['239.1.1.1']":                    "topic prefix",
		"group = ['a=239.1.1.1', 'a=239.1.1.2']":   "already mapped",
		"\xff\xfen\x00":                            "not UTF-8",
		"#" + strings.Repeat(" ", maxConfigSize+1): "larger than 1 MiB",
	} {
		if _, err := loadSettings(t, file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gave %v, want %q", file, err, want)
		}
	}
}

func TestBadVariableIsNamed(t *testing.T) {
	_, err := loadSettings(t, "", map[string]string{"HUBLESS_MULTICAST_PORT": "many"})
	if err == nil || !strings.Contains(err.Error(), "HUBLESS_MULTICAST_PORT") {
		t.Errorf("error = %v", err)
	}
}
