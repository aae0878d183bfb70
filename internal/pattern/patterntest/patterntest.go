// Package patterntest is a plain model of topic patterns, to test against.
package patterntest

import (
	"slices"
	"strings"
)

// Match is the definition of a pattern, segment by segment.
func Match(pattern, topic string) bool {
	wants, haves := strings.Split(pattern, "."), strings.Split(topic, ".")
	for i, want := range wants {
		if i == len(haves) || want != "*" && want != ">" && want != haves[i] {
			return false
		}
	}
	return len(wants) == len(haves) || wants[len(wants)-1] == ">"
}

// allNames lists the names of up to depth segments, with ">" only at the end.
func allNames(depth int, segments ...string) []string {
	names := slices.Clone(segments)
	if depth > 1 {
		for _, rest := range allNames(depth-1, segments...) {
			for _, first := range segments {
				if first != ">" {
					names = append(names, first+"."+rest)
				}
			}
		}
	}
	return names
}

// Topics lists all small topic names.
func Topics() []string { return allNames(4, "a", "ab", "é") }

// Patterns lists all small patterns over the same segments.
func Patterns() []string { return allNames(3, "a", "ab", "é", "*", ">") }
