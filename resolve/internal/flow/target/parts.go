package target

import (
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
)

// Platforms returns those that a target is built for. A script has none.
func (t Target) Platforms() []string {
	var platforms []string
	for _, b := range t.Recipe.Builds {
		platforms = append(platforms, b.Options.Platform)
	}
	return platforms
}

// HasParts reports whether the target has several platforms, and so is made by joining them.
func (t Target) HasParts() bool { return len(t.Recipe.Builds) > 1 }

// Parts returns a target for each of several platforms, or none.
func (t Target) Parts() []Target {
	if !t.HasParts() {
		return nil
	}
	var parts []Target
	for _, platform := range t.Platforms() {
		parts = append(parts, t.Only(platform))
	}
	return parts
}

// Only returns the part of a target that is for one platform, on the same parts of its parents. A target that has
// no other platform, or not that one, keeps its reference.
func (t Target) Only(platform string) Target {
	n := slices.Index(t.Platforms(), platform)
	if n < 0 {
		return t
	}
	t.Parents = slices.Clone(t.Parents)
	for i, parent := range t.Parents {
		if !t.Recipe.Builds[n].crossesTo(i) {
			t.Parents[i] = parent.Only(platform)
		}
	}
	if t.HasParts() {
		t.Part = platform
		t.Whole = t.Ref
		t.Recipe.Builds = t.Recipe.Builds[n : n+1]
		t.Ref = t.Tag(cache.PartTag, t.Work().Hex())
	}
	return t
}

// crossesTo reports whether a stage may take a parent for another platform than the build's.
func (b Build) crossesTo(parent int) bool {
	return slices.ContainsFunc(b.Analysis.Instructions, func(words dockerctx.Words) bool {
		if words[0] != "FROM" || len(words) <= 2 {
			return false
		}
		platformFlag := words[1]
		n, isParent := b.Parents[dockerctx.ContextName(words[len(words)-1])]
		return isParent && n == parent && !strings.Contains(platformFlag, "TARGET")
	})
}

// WholeRef returns the reference of the image that the target is, or is a part of.
func (t Target) WholeRef() cache.Ref {
	if t.Part == "" {
		return t.Ref
	}
	return t.Whole
}

// Work names what a lock or a lease is taken on. The parts of one key are built side by side.
func (t Target) Work() hashing.Key {
	if t.Part == "" {
		return t.Key
	}
	return cache.PartKey(t.Key, t.Part)
}
