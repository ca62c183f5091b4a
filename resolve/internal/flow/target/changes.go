package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
)

func stepDigest(instruction hashing.Record) string {
	return hashing.Key(hashing.Text(fmt.Sprintf("%q", instruction.Words))).Hex()[:6]
}

// Steps returns a short digest of each instruction of the target's Dockerfile.
func (t Target) Steps() []string {
	var steps []string
	for _, record := range t.Inputs {
		if record.Label != hashing.Instruction {
			continue
		}
		if step := stepDigest(record); !slices.Contains(steps, step) {
			steps = append(steps, step)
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
	if at := slices.Index(changes, "Dockerfile changed"); at >= 0 && old.Steps != nil {
		changes[at] += t.changedStep(old.Steps)
	}
	return changes
}

// changedStep names the first instruction that an earlier Dockerfile did not have.
func (t Target) changedStep(old []string) string {
	for _, record := range t.Inputs {
		if record.Label == hashing.Instruction && !slices.Contains(old, stepDigest(record)) {
			return fmt.Sprintf(" at %.70s", readable(record.Words))
		}
	}
	if len(t.Steps()) < len(old) {
		return ": an instruction is gone"
	}
	return ""
}

// readable puts an instruction on one line, without the marks that its canonical form has.
func readable(words []string) string {
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "--" || word == "[]" })
	fields := strings.Fields(strings.Join(words, " "))
	return fault.Redact(strings.Join(fields, " "))
}
