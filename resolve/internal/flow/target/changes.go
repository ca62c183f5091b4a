package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
)

func stepOf(record hashing.Record) string {
	return hashing.Key(hashing.Text(fmt.Sprintf("%q", record.Words))).Hex()[:6]
}

// Steps returns a short digest of each instruction of the target's Dockerfile.
func (t Target) Steps() (steps []string) {
	for _, record := range t.Inputs {
		if record.Label == hashing.Instruction && !slices.Contains(steps, stepOf(record)) {
			steps = append(steps, stepOf(record))
		}
	}
	return steps
}

// ChangesSince says in words how the target's inputs differ from another's.
func (t Target) ChangesSince(old Target) []string {
	return t.Changes(cache.Meta{Inputs: old.Inputs.SummaryLike(nil), Steps: old.Steps()})
}

// Changes says in words how the target's inputs differ from those that an image records.
func (t Target) Changes(old cache.Meta) []string {
	changes := t.Inputs.Diff(old.Inputs)
	at := slices.Index(changes, "Dockerfile changed")
	if at < 0 || old.Steps == nil {
		return changes
	}
	for _, record := range t.Inputs {
		if record.Label == hashing.Instruction && !slices.Contains(old.Steps, stepOf(record)) {
			words := slices.DeleteFunc(slices.Clone(record.Words), func(word string) bool { return word == "--" || word == "[]" })
			changes[at] += fmt.Sprintf(" at %.70s", fault.Redact(strings.Join(strings.Fields(strings.Join(words, " ")), " ")))
			return changes
		}
	}
	if len(t.Steps()) < len(old.Steps) {
		changes[at] += ": an instruction is gone"
	}
	return changes
}
