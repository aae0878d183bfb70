package main

import (
	"os"
	"strings"
	"testing"

	"example.com/hubless/internal/lan/lantest"
)

func TestMain(m *testing.M) { lantest.Main(m) }

func TestEachPeerGetsWhatItSubscribedTo(t *testing.T) {
	lantest.Private(t)
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(variable, home)
	}
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	const want = `
trader got 41.20 on prices.nasdaq.acme from exchange
trader got 41.35 on prices.nasdaq.acme from exchange
auditor got 41.20 on prices.nasdaq.acme from exchange
auditor got 7.85 on prices.lse.widget from exchange
auditor got 41.35 on prices.nasdaq.acme from exchange
`
	if !strings.HasSuffix(out.String(), want) {
		t.Errorf("output:\n%s\nwant it to end with:%s", &out, want)
	}
	if files, err := os.ReadDir(home); err != nil || len(files) > 0 {
		t.Errorf("the home directory holds %v, %v; want nothing", files, err)
	}
}
