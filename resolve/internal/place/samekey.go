package place

import (
	"context"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// SameKey finds a key's image under another name in the same registry, from where it is mounted and not packed again.
type SameKey struct {
	Client   *registry.Client
	Registry string
	Index    *index.Index
	Targets  []target.Target // those of the run
}

// Get implements flow.Source. It returns the image that was built last.
func (s SameKey) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	var newest artifact.Artifact
	for _, ref := range s.candidates(t) {
		image, err := s.Client.Get(ctx, ref)
		if err != nil || !t.MayCopy(image.Meta()) {
			continue // One that cannot be read is no copy.
		}
		if newest == nil || image.Meta().BuildTime().After(newest.Meta().BuildTime()) {
			newest = artifact.Read(image)
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if newest == nil {
		return nil, cache.ErrNotFound
	}
	return newest, nil
}

func (s SameKey) candidates(t target.Target) []cache.Ref {
	var refs []cache.Ref
	add := func(ref cache.Ref) {
		inRegistry := strings.HasPrefix(ref.Repo, s.Registry+"/")
		if inRegistry && ref != t.Ref && isSameWork(ref, t) && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, other := range s.Targets {
		if other.Key == t.Key {
			add(other.Ref)
		}
	}
	for _, entry := range s.Index.Find(t.Key) {
		if entry.Place == index.Registry {
			add(cache.ParseRef(entry.Ref))
		}
	}
	return refs
}

// isSameWork reports whether a reference of the target's key may be of the same part, or like the target of none.
// A digest does not say.
func isSameWork(ref cache.Ref, t target.Target) bool {
	tag := cache.ParseTag(ref.Tag)
	if tag.Kind == cache.PartTag {
		return t.Part != "" && tag.ID == t.Work().Short()
	}
	return t.Part == "" || ref.IsDigest()
}
