package main

import (
	"strings"
	"testing"
)

func TestRatioIsAgainstTheBestRival(t *testing.T) {
	ours, slow, fast := result{System: hublessName, Rate: 300}, result{System: "a", Rate: 100}, result{System: "b", Rate: 600}
	tests := []struct {
		results []result
		want    string
	}{
		{[]result{ours, slow}, "3"},
		{[]result{ours, slow, fast}, "0.5"},
		{[]result{fast, slow, ours}, "0.5"},
		{[]result{ours}, "null"},
		{[]result{slow, fast}, "null"},
	}
	for _, test := range tests {
		var line strings.Builder
		if err := newReport(workload{name: "w"}, test.results).writeJSON(&line); err != nil {
			t.Fatal(err)
		}
		if want := `{"workload":"w","ratio":` + test.want + `,"results":[{`; !strings.HasPrefix(line.String(), want) {
			t.Errorf("got %s, want it to start with %s", line.String(), want)
		}
	}
}

func TestResultIsTheMedianRun(t *testing.T) {
	r := newResult("s", "", []measurement{{900, new(0.9)}, {100, new(0.1)}, {200, new(0.2)}})
	if r.Rate != 200 || *r.RepairShare != 0.2 || r.Runs[0] != 900 {
		t.Errorf("got %+v with repair share %v", r, *r.RepairShare)
	}
}
