package main

import (
	"context"
	"fmt"
	"os"
)

// compare measures each system at its best. The systems take turns, so that a
// slow spell of the machine does not fall on one of them alone.
func compare(ctx context.Context, o options) ([]result, error) {
	chosen := make([]setup, len(o.systems))
	for i, s := range o.systems {
		var err error
		if chosen[i], err = bestSetup(ctx, o, s); err != nil {
			return nil, err
		}
	}
	runs := make([][]measurement, len(o.systems))
	for repeat := range o.repeats {
		for i, s := range o.systems {
			m, err := announceAndMeasure(ctx, o, fmt.Sprintf("run %d of %s", repeat+1, s.name()), chosen[i])
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], m)
		}
	}
	var results []result
	for i, s := range o.systems {
		results = append(results, newResult(s.name(), chosen[i].settings, runs[i]))
	}
	return results, nil
}

// bestSetup gives each setup a trial, with half the window.
func bestSetup(ctx context.Context, o options, s system) (setup, error) {
	setups := s.setups(o.workload)
	best, bestRate := setups[0], 0.0
	if len(setups) == 1 {
		return best, nil
	}
	o.window /= 2
	for _, candidate := range setups {
		m, err := announceAndMeasure(ctx, o, "trial of "+s.name(), candidate)
		if err != nil {
			return setup{}, err
		}
		if m.rate > bestRate {
			best, bestRate = candidate, m.rate
		}
	}
	return best, nil
}

func announceAndMeasure(ctx context.Context, o options, what string, s setup) (measurement, error) {
	m, err := measure(ctx, o, s)
	if err != nil {
		return m, fmt.Errorf("%s (%s): %w", what, s.settings, err)
	}
	fmt.Fprintf(os.Stderr, "%-16s %10.0f messages/s  %s\n", what, m.rate, s.settings)
	return m, nil
}
