package main

import (
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTakesAList(t *testing.T) {
	o, err := parseOptions([]string{"--only", "artemis,hubless", "queue-many"})
	if names := systemNames(o.systems); err != nil || !slices.Equal(names, []string{"hubless", "artemis"}) {
		t.Errorf("got %v, %v", names, err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--only hubless,aeron queue-many": `no system "aeron"`,
		"--only hubless, fan-out":         `no system ""`,
		"--messages 9 backlog":            "--messages from 10",
		"--size 7 backlog":                "--size from 8",
		"--size 64 queue-single":          "backlog only",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestMemoryIsNoDisk(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark runs only on Linux")
	}
	if _, err := chooseDisk("/dev/shm"); err == nil || !strings.Contains(err.Error(), "nothing reaches a disk") {
		t.Errorf("got %v", err)
	}
}
