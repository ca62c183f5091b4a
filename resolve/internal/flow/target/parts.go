package target

import (
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
)

// Platforms returns those that a target is built for. A script has none.
func (t Target) Platforms() (platforms []string) {
	for _, b := range t.Recipe.Builds {
		platforms = append(platforms, b.Options.Platform)
	}
	return platforms
}

// Only returns the part of a target that is for one platform, on the same parts of its parents. A target that has
// no other platform, or not that one, is returned as it is.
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
	if len(t.Recipe.Builds) > 1 {
		t.Part, t.Whole, t.Recipe.Builds = platform, t.Ref, t.Recipe.Builds[n:n+1]
		t.Ref = t.Tag(cache.PartTag, t.Work().Hex())
	}
	return t
}

// crossesTo reports whether a stage may take a parent for another platform than the build's.
func (b Build) crossesTo(parent int) bool {
	return slices.ContainsFunc(b.Analysis.Instructions, func(words dockerctx.Words) bool {
		n, isParent := b.Parents[dockerctx.ContextName(words[len(words)-1])]
		return words[0] == "FROM" && isParent && n == parent && len(words) > 2 && !strings.Contains(words[1], "TARGET")
	})
}

// Work names what a lease is taken on. The parts of one key are built side by side.
func (t Target) Work() hashing.Key {
	if t.Part == "" {
		return t.Key
	}
	return hashing.Key(hashing.Text(string(t.Key) + " " + t.Part))
}
