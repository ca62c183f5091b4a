package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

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
	record := cache.Meta{Inputs: old.Inputs.SummaryLike(nil), Steps: old.Steps()}
	return t.ChangesThrough(record, func(parent Target, oldKey hashing.Key) []string {
		if before, found := withKey(old.Parents, oldKey); found {
			return parent.ChangesSince(before)
		}
		return nil
	})
}

// ChangesThrough is Changes, with what inParent returns in place of each parent's new key, unless that is nothing.
func (t Target) ChangesThrough(old cache.Meta, inParent func(parent Target, oldKey hashing.Key) []string) []string {
	changes := t.Changes(old)
	for _, record := range t.Inputs {
		if record.Label != hashing.Parent {
			continue
		}
		name := string(hashing.Parent) + " " + record.Words[0]
		at := slices.IndexFunc(changes, func(change string) bool { return strings.HasPrefix(change, name+" ") })
		oldKey := old.Inputs[name]
		parent, found := withKey(t.Parents, hashing.Key(record.Words[1]))
		if at < 0 || !found || digest.Digest(oldKey).Validate() != nil {
			continue
		}
		var named []string
		for _, change := range inParent(parent, hashing.Key(oldKey)) {
			named = append(named, "parent "+parent.ID()+": "+change)
		}
		if named != nil {
			changes = slices.Replace(changes, at, at+1, named...)
		}
	}
	return changes
}

func withKey(targets []Target, key hashing.Key) (Target, bool) {
	for _, t := range targets {
		if t.Key == key {
			return t, true
		}
	}
	return Target{}, false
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
