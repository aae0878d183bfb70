package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"example.com/hubless/internal/lan/lantest"
)

func TestMain(m *testing.M) { lantest.Main(m) }

func TestEachOrderIsShippedOnceOrRejected(t *testing.T) {
	lantest.Private(t)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]int{
		"shipped anvil": 1, "shipped bolt": 1, "shipped cog": 1, "shipped drill": 1, "shipped unicorn": 0,
		"failed attempt [123] at unicorn":                              3,
		"dead letter unicorn from queue:orders: .*no unicorn in stock": 1,
	} {
		if got := len(regexp.MustCompile(pattern).FindAllString(out.String(), -1)); got != want {
			t.Errorf("%q is there %d times, want %d, in:\n%s", pattern, got, want, &out)
		}
	}
	if files, err := os.ReadDir(temp); err != nil || len(files) > 0 {
		t.Errorf("it left %v, %v; want nothing", files, err)
	}
}
