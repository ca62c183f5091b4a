package lockfile

import (
	"fmt"
	"maps"
	"slices"
)

// Changes returns a line for each pin that differs from an older lock's. The hour does not count.
func (l *Lock) Changes(old *Lock) []string {
	sources := describeChanges("source", old.Sources, l.Sources, shortSource)
	bases := describeChanges("base", old.Bases, l.Bases, shortDigest)
	return append(sources, bases...)
}

func shortSource(source Source) string {
	return fmt.Sprintf("%s@%.12s", source.Ref, source.Commit)
}

// shortDigest keeps "sha256:" and twelve digits.
func shortDigest(digest string) string {
	return fmt.Sprintf("%.19s", digest)
}

func describeChanges[Pin comparable](kind string, before, after map[string]Pin, short func(Pin) string) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(after)) {
		pin := after[name]
		old, existed := before[name]
		switch {
		case !existed:
			lines = append(lines, fmt.Sprintf("%s %s added: %s", kind, name, short(pin)))
		case short(old) != short(pin):
			lines = append(lines, fmt.Sprintf("%s %s: %s → %s", kind, name, short(old), short(pin)))
		case old != pin: // in a field that the short form leaves out
			lines = append(lines, fmt.Sprintf("%s %s: pinned afresh at %s", kind, name, short(pin)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, stays := after[name]; !stays {
			lines = append(lines, fmt.Sprintf("%s %s removed", kind, name))
		}
	}
	return lines
}
