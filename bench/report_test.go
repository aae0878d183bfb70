package main

import (
	"strings"
	"testing"
)

func TestRatioIsAgainstTheBestRival(t *testing.T) {
	ours, slow, fast := result{System: hublessName, Rate: 300}, result{System: "nats", Rate: 100}, result{System: "aeron", Rate: 600}
	other := result{System: jetStreamUnsynced.name(), Rate: 1200}
	w := workload{name: "w", rivals: []system{natsSystem{}, aeronSystem{}}, others: []system{jetStreamUnsynced}}
	tests := []struct {
		results []result
		want    string
	}{
		{[]result{ours, slow}, "3"},
		{[]result{ours, slow, fast}, "0.5"},
		{[]result{fast, slow, ours}, "0.5"},
		{[]result{ours, slow, other}, "3"},
		{[]result{ours, other}, "null"},
		{[]result{ours}, "null"},
		{[]result{slow, fast}, "null"},
	}
	for _, test := range tests {
		var line strings.Builder
		if err := writeReport(&line, newReport(w, test.results), true); err != nil {
			t.Fatal(err)
		}
		if want := `{"workload":"w","ratio":` + test.want + `,"results":[{`; !strings.HasPrefix(line.String(), want) {
			t.Errorf("got %s, want it to start with %s", line.String(), want)
		}
	}
	if ratio := newReport(w, []result{ours, other}).Results[1].Ratio; ratio == nil || *ratio != 0.25 {
		t.Errorf("the ratio to a system measured for comparison is %v, want 0.25", ratio)
	}
}

func TestBacklogRatioIsTheWorseOne(t *testing.T) {
	small := backlogResult{StoreRate: 100, DrainRate: 200}
	for _, large := range []backlogResult{{StoreRate: 50, DrainRate: 200}, {StoreRate: 150, DrainRate: 100}} {
		if ratio := newBacklogReport(workload{}, small, large).Ratio; ratio != 0.5 {
			t.Errorf("%+v gave %v, want 0.5", large, ratio)
		}
	}
}

func TestResultIsTheMedianRun(t *testing.T) {
	r := newResult("s", []measurement{{900, new(0.9), ""}, {100, new(0.1), ""}, {200, new(0.2), ""}})
	if r.Rate != 200 || *r.RepairShare != 0.2 || r.Runs[0] != 900 {
		t.Errorf("got %+v with repair share %v", r, *r.RepairShare)
	}
}
