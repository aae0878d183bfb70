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
	// Ratio is Hubless's rate over this rival's, if Hubless ran.
	Ratio *float64 `json:"ratio,omitempty"`
	// RepairShare is repairs over all datagrams sent, in the median run.
	RepairShare *float64 `json:"repair_share,omitempty"`
}

// median takes the faster of the middle two runs, if their number is even.
func median(runs []measurement) measurement {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b measurement) int { return cmp.Compare(a.rate, b.rate) })
	return sorted[len(sorted)/2]
}

func newResult(system string, runs []measurement) result {
	middle := median(runs)
	r := result{System: system, Rate: math.Round(middle.rate), Settings: middle.settings, RepairShare: middle.repairShare}
	for _, m := range runs {
		r.Runs = append(r.Runs, math.Round(m.rate))
	}
	return r
}

// A report is what the benchmark prints.
type report struct {
	Workload string `json:"workload"`
	// Ratio is Hubless's rate over the best of the workload's rivals, or nil unless both ran.
	Ratio   *float64 `json:"ratio"`
	Results []result `json:"results"`

	description string
	best        string // the rival in the ratio
}

func newReport(w workload, results []result) report {
	r := report{Workload: w.name, Results: slices.Clone(results), description: w.String()}
	ours := slices.IndexFunc(results, func(r result) bool { return r.System == hublessName })
	for i, other := range results {
		if ours < 0 || i == ours {
			continue
		}
		ratio := results[ours].Rate / other.Rate
		r.Results[i].Ratio = &ratio
		if slices.Contains(systemNames(w.rivals), other.System) && (r.Ratio == nil || ratio < *r.Ratio) {
			r.Ratio, r.best = &ratio, other.System
		}
	}
	return r
}

func (r report) String() string {
	const row = "%-18s %11s %8s %8s  %s"
	lines := []string{r.Workload + ": " + r.description, "", fmt.Sprintf(row, "system", "messages/s", "ratio", "repairs", "settings")}
	for _, result := range r.Results {
		ratio, repairs := "-", "-"
		if result.Ratio != nil {
			ratio = fmt.Sprintf("%.2f", *result.Ratio)
		}
		if result.RepairShare != nil {
			repairs = fmt.Sprintf("%.2f%%", 100**result.RepairShare)
		}
		lines = append(lines, fmt.Sprintf(row, result.System, fmt.Sprintf("%.0f", result.Rate), ratio, repairs, result.Settings))
	}
	if r.Ratio != nil {
		lines = append(lines, "", fmt.Sprintf("Hubless runs at %.2f times the rate of %s.", *r.Ratio, r.best))
	}
	return strings.Join(lines, "\n")
}

// writeReport writes a report as a table, or as one line of JSON.
func writeReport(w io.Writer, r fmt.Stringer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r)
	}
	_, err := fmt.Fprintln(w, r)
	return err
}
