package target

import (
	"slices"

	"github.com/imgkey/imgkey/cache"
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
		t.Parents[i] = parent.Only(platform)
	}
	if len(t.Recipe.Builds) > 1 {
		t.Part, t.Whole, t.Recipe.Builds = platform, t.Ref, t.Recipe.Builds[n:n+1]
		t.Ref = t.Tag(cache.PartTag, t.Work().Hex())
	}
	return t
}

// Work names what a lease is taken on. The parts of one key are built side by side.
func (t Target) Work() hashing.Key {
	if t.Part == "" {
		return t.Key
	}
	return hashing.Key(hashing.Text(string(t.Key) + " " + t.Part))
}
