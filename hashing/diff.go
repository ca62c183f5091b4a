package hashing

import (
	"maps"
	"slices"
	"strings"
)

// briefDigits is how much of a digest a change shows, as docker does for an image's id.
const briefDigits = 12

// Diff says in words how the inputs differ from those of an earlier image.
func (in Inputs) Diff(before Summary) []string {
	after := in.SummaryLike(before)
	both := maps.Clone(after)
	maps.Copy(both, before)

	var changes []string
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if change := describeChange(name, before, after); change != "" {
			changes = append(changes, describeName(name)+" "+change)
		}
	}
	return changes
}

// describeChange says what happened to one name of a summary, or returns "" if nothing did.
func describeChange(name string, before, after Summary) string {
	oldValue, inBefore := before[name]
	newValue, inAfter := after[name]
	switch {
	case !inBefore:
		return "added"
	case !inAfter:
		return "removed"
	case SameValue(oldValue, newValue):
		return ""
	case isHidden(oldValue) || isHidden(newValue):
		return "changed"
	case strings.HasPrefix(name, summaryName(Source, "")):
		return briefCommit(oldValue) + " → " + briefCommit(newValue)
	default:
		return brief(oldValue) + " → " + brief(newValue)
	}
}

// SameValue compares two values of summaries, of which one may be the digest of the other.
func SameValue(a, b string) bool {
	return hide(a) == hide(b)
}

// describeName returns a name of a summary as a user would say it.
func describeName(name string) string {
	label, rest, _ := strings.Cut(name, " ")
	switch Label(label) {
	case File, Input:
		if folder, isFolder := strings.CutSuffix(rest, "/."); isFolder {
			return folder + "/"
		}
		return rest
	case Instruction:
		return "Dockerfile"
	case Source:
		return "the commit of context " + rest
	default:
		return name
	}
}

func briefCommit(commit string) string {
	return commit[:min(len(commit), briefDigits)]
}

// brief shortens a digest, and makes an empty value visible.
func brief(value string) string {
	switch {
	case value == "":
		return `""`
	case strings.HasPrefix(value, digestPrefix):
		return value[:min(len(value), len(digestPrefix)+briefDigits)]
	default:
		return value
	}
}
