package main

import (
	"context"
	"fmt"
	"os"
)

// compare measures each system at its best. The systems take turns, so that a
// slow spell of the machine does not fall on one of them alone.
func compare(ctx context.Context, o options) (report, error) {
	chosen := make([]setup, len(o.systems))
	runs := make([][]measurement, len(o.systems))
	for i, s := range o.systems {
		var err error
		if chosen[i], runs[i], err = bestSetup(ctx, o, s); err != nil {
			return report{}, err
		}
	}
	for repeat := range o.repeats {
		for i, s := range o.systems {
			if len(runs[i]) > repeat {
				continue
			}
			m, err := announceAndMeasure(ctx, o, fmt.Sprintf("run %d of %s", repeat+1, s.name()), chosen[i], 1)
			if err != nil {
				return report{}, err
			}
			runs[i] = append(runs[i], m...)
		}
	}
	var results []result
	for i, s := range o.systems {
		results = append(results, newResult(s.name(), runs[i]))
	}
	return newReport(o.workload, results), nil
}

// bestSetup gives each setup a trial, with half the window. A setup that starts
// only once gets all its full windows instead, and the best one's are returned.
func bestSetup(ctx context.Context, o options, s system) (best setup, counted []measurement, err error) {
	setups := s.setups(o.workload)
	windows := o.repeats
	if !setups[0].startOnce {
		if len(setups) == 1 {
			return setups[0], nil, nil
		}
		o.window, windows = o.window/2, 1
	}
	bestRate := 0.0
	for _, candidate := range setups {
		trial, err := announceAndMeasure(ctx, o, "trial of "+s.name(), candidate, windows)
		if err != nil {
			return setup{}, nil, err
		}
		if rate := median(trial).rate; rate > bestRate {
			best, bestRate = candidate, rate
			if candidate.startOnce {
				counted = trial
			}
		}
	}
	return best, counted, nil
}

func announceAndMeasure(ctx context.Context, o options, what string, s setup, windows int) ([]measurement, error) {
	measurements, err := measure(ctx, o, s, windows)
	if err != nil {
		return nil, fmt.Errorf("%s (%s): %w", what, s.settings, err)
	}
	for _, m := range measurements {
		fmt.Fprintf(os.Stderr, "%-28s %10.0f messages/s  %s\n", what, m.rate, m.settings)
	}
	return measurements, nil
}
