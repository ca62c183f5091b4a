// Package compare tells what an image holds, and how two differ. It knows nothing of where they come from.
package compare

import (
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/hashing"
)

// Change is a named value that differs. Before or After is empty if that side lacks it.
type Change struct {
	Name   string `json:"name"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

func (c Change) String() string {
	switch {
	case c.Before == "":
		return c.Name + " added: " + c.After
	case c.After == "":
		return c.Name + " removed: " + c.Before
	case isDigest(c.Before) || isDigest(c.After):
		return c.Name + " changed"
	default:
		return c.Name + " " + c.Before + " → " + c.After
	}
}

// isDigest reports whether an image records only a digest of an input, and not its value.
func isDigest(value string) bool {
	return strings.HasPrefix(value, "#")
}

// Inputs compares what two images record of their inputs. If either records none, nothing is known to differ.
func Inputs(before, after hashing.Summary) []Change {
	if before == nil || after == nil {
		return []Change{}
	}
	// One may show a value of which the other records only the digest.
	return slices.DeleteFunc(changesBetween(before, after), func(change Change) bool {
		return change.Before != "" && change.After != "" && hashing.SameValue(change.Before, change.After)
	})
}

// changesBetween compares two sets of named values. The result is sorted by name, and never nil,
// so that its JSON is a list.
func changesBetween(before, after map[string]string) []Change {
	either := map[string]string{}
	maps.Copy(either, before)
	maps.Copy(either, after)

	changes := []Change{}
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if before[name] != after[name] {
			changes = append(changes, Change{Name: name, Before: before[name], After: after[name]})
		}
	}
	return changes
}
