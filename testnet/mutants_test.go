package testnet

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the mutants, and run histories until the checker objects to each")

// mutantLife is how many histories a mutant may survive.
const mutantLife = 500

// A mutant is the product with one safeguard taken out.
type mutant struct {
	name  string
	edits []edit
	shows []Kind // any of these
}

type edit struct{ file, old, new string }

func mutants() []mutant {
	repeats := []Kind{DeliveredAfterAck, AckedTwice, Unmarked}
	return []mutant{
		// The store must open again, so a log keeps its first sync, and the count that exposes lost commits goes.
		{"fsync", []edit{
			{"localstore/database.go", "d.confirm(st.Commits)", ""},
			{"localstore/guardfile.go", "f.synced = f.offset", "if f.synced > 0 { return nil }; f.synced = f.offset"},
		}, []Kind{Lost}},
		{"lease fencing", []edit{
			{"internal/queue/serve.go", "failure, a.fenced = leaseEnded, true", ""},
			{"internal/intake/line.go", "return l.local() || now.Before(l.validUntil)", "return true"},
		}, []Kind{DeliveredAfterAck, AckedTwice}},
		{"deduplication of moves", []edit{
			{"internal/queue/move.go", "slices.BinarySearch(m.Refs, last.Next)", "slices.BinarySearch(m.Refs, 0)"},
		}, repeats},
		{"deduplication by the log cursor", []edit{{"internal/durable/follow.go", "if position(item) > c.position {", "if true {"}}, repeats},
	}
}

// TestMutants shows that the histories and the checker would notice a missing
// safeguard. Without -mutants it only makes sure that the edits still fit the source.
func TestMutants(t *testing.T) {
	for _, m := range mutants() {
		t.Run(m.name, func(t *testing.T) {
			if overlay := m.overlay(t); *runMutants {
				m.hunt(t, overlay)
			}
		})
	}
}

// overlay writes the changed copies, and returns the file that names them to the go command.
func (m mutant) overlay(t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	for i, e := range m.edits {
		original, err := filepath.Abs(filepath.Join("..", e.file))
		must(t, err)
		source, err := os.ReadFile(original)
		must(t, err)
		if n := strings.Count(string(source), e.old); n != 1 {
			t.Fatalf("%s has %q %d times, not once: bring the mutant up to date", e.file, e.old, n)
		}
		replace[original] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		must(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	overlay := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

func (m mutant) hunt(t *testing.T, overlay string) {
	program := filepath.Join(t.TempDir(), "mutant.exe")
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, output)
	}
	for n := range uint64(mutantLife) {
		seed := fmt.Sprint(*firstSeed + n)
		bytes, err := exec.CommandContext(t.Context(), program, "-test.run=Histories", "-test.timeout=1m", "-histories=1", "-seed="+seed).CombinedOutput()
		output := string(bytes)
		// A store that refuses to open loses messages too, but it takes no checker to see that.
		if err == nil || strings.Contains(output, notDrained) {
			continue
		}
		if i := slices.IndexFunc(m.shows, func(k Kind) bool { return strings.Contains(output, violationPrefix+string(k)) }); i >= 0 {
			t.Logf("seed %s: %s", seed, m.shows[i])
			return
		}
	}
	t.Errorf("%d histories showed none of %q", mutantLife, m.shows)
}
