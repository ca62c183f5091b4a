package target

import (
	"slices"

	"github.com/imgkey/imgkey/cache"
)

// WithAncestors returns targets and all that they build on, each once and after its parents.
func WithAncestors(targets []Target) []Target {
	return inOrder(targets, func(t Target) []Target { return t.Parents })
}

// Graph is WithAncestors with the parts too, each before the image that it is a part of.
func Graph(targets []Target) []Target { return inOrder(targets, Target.Needs) }

// Needs returns what must exist before the target can be made: its parents, and its parts.
func (t Target) Needs() []Target { return slices.Concat(t.Parents, t.Parts()) }

func inOrder(targets []Target, before func(Target) []Target) []Target {
	var all []Target
	seen := map[cache.Ref]bool{}
	var visit func([]Target)
	visit = func(targets []Target) {
		for _, t := range targets {
			if seen[t.Ref] {
				continue
			}
			seen[t.Ref] = true
			visit(before(t))
			all = append(all, t)
		}
	}
	visit(targets)
	return all
}
