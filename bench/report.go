package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// A result sums up the runs of one system. Rates are messages a second.
type result struct {
	System   string    `json:"system"`
	Rate     float64   `json:"rate"` // of the median run
	Runs     []float64 `json:"runs"`
	Settings string    `json:"settings"`
	// RepairShare is repairs over all datagrams sent, in the median run.
	RepairShare *float64 `json:"repair_share,omitempty"`
}

// newResult takes the faster of the middle two runs, if their number is even.
func newResult(system, settings string, runs []measurement) result {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b measurement) int { return cmp.Compare(a.rate, b.rate) })
	median := sorted[len(sorted)/2]
	r := result{System: system, Rate: math.Round(median.rate), Settings: settings, RepairShare: median.repairShare}
	for _, m := range runs {
		r.Runs = append(r.Runs, math.Round(m.rate))
	}
	return r
}

// A report is what the benchmark prints.
type report struct {
	Workload string `json:"workload"`
	// Ratio is Hubless's rate over the best rival's, or nil unless both ran.
	Ratio   *float64 `json:"ratio"`
	Results []result `json:"results"`

	description string
}

func newReport(w workload, results []result) report {
	r := report{Workload: w.name, Results: results, description: w.String()}
	var ours, best float64
	for _, result := range results {
		if result.System == hublessName {
			ours = result.Rate
		} else {
			best = max(best, result.Rate)
		}
	}
	if ours > 0 && best > 0 {
		r.Ratio = new(ours / best)
	}
	return r
}

func (r report) writeJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

func (r report) writeTable(w io.Writer) error {
	const row = "%-8s %11s %8s  %s"
	lines := []string{r.Workload + ": " + r.description, "", fmt.Sprintf(row, "system", "messages/s", "repairs", "settings")}
	for _, result := range r.Results {
		repairs := "-"
		if result.RepairShare != nil {
			repairs = fmt.Sprintf("%.2f%%", 100**result.RepairShare)
		}
		lines = append(lines, fmt.Sprintf(row, result.System, fmt.Sprintf("%.0f", result.Rate), repairs, result.Settings))
	}
	if r.Ratio != nil {
		lines = append(lines, "", fmt.Sprintf("Hubless runs at %.2f times the best rival's rate.", *r.Ratio))
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}
