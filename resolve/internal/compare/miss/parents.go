package miss

import (
	"context"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// changes is Target.Changes, with what was edited in a parent in place of its new key.
func (e Explainer) changes(ctx context.Context, t target.Target, old cache.Meta) []string {
	return t.ChangesThrough(old, func(parent target.Target, oldKey hashing.Key) []string {
		before := e.recordOf(ctx, parent, oldKey)
		if before.Inputs == nil {
			return nil
		}
		return e.changes(ctx, parent, before)
	})
}

// recordOf returns the record of an earlier image of a target, or an empty one.
func (e Explainer) recordOf(ctx context.Context, t target.Target, key hashing.Key) cache.Meta {
	for _, entry := range e.Machine.Index.Find(key) {
		if entry.Meta.Inputs != nil {
			return entry.Meta
		}
	}
	meta, _ := target.First(e.Registries.Repos(t.Name), func(repo string) (cache.Meta, error) {
		return published.Repo{Client: e.Registry, Name: repo}.Meta(ctx, t.Tag(cache.KeyTag, key.Hex()).Tag)
	})
	return meta
}

// emptyFolderHint explains a folder among edits that `git status` does not show.
func emptyFolderHint(changes []string) string {
	if !slices.ContainsFunc(changes, func(change string) bool { return strings.HasSuffix(change, "/ added") }) {
		return ""
	}
	return "\ngit does not keep an empty folder, but the build would get it: remove it, or commit a file in it"
}
