// Package place has the places that keep images: a registry, the engine and the local store. It alone writes the
// index. It knows nothing of the config or of git.
package place

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Registry reads a registry.
type Registry struct {
	Client *registry.Client
	Name   string // HOST/PATH
}

// Stat implements flow.Lookup.
func (r Registry) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	t = t.In(r.Name)
	if t.Part != "" {
		manifest, ref, err := r.part(ctx, t)
		if err != nil {
			return flow.Found{}, err
		}
		return flow.Found{Ref: ref, Digest: manifest.Digest().String()}, nil
	}
	if checked, isKeyTag := cache.CheckedRef(t.Ref); isKeyTag {
		return r.statChecked(ctx, t, checked)
	}
	digest, err := r.Client.Head(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, err
	}
	return flow.Found{Ref: t.Ref, Digest: digest.String()}, nil
}

// Get implements flow.Source.
func (r Registry) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	t = t.In(r.Name)
	if t.Part != "" {
		manifest, _, err := r.part(ctx, t)
		if err != nil {
			return nil, err
		}
		return artifact.Read(manifest), nil
	}
	image, err := r.Client.Get(ctx, t.Ref)
	if err != nil {
		return nil, err
	}
	vouched, err := r.isVouchedFor(ctx, t, image)
	if err != nil {
		return nil, err
	}
	if vouched {
		return artifact.Unrecorded(image, cache.Meta{Key: t.Key, Variant: t.Variant}), nil
	}
	if err := checkRecord(t, image.Meta()); err != nil {
		return nil, err
	}
	return artifact.Read(image), nil
}

// part returns the latest build of a part, and the reference by which it is found: the index's once it is joined.
func (r Registry) part(ctx context.Context, t target.Target) (*cache.Image, cache.Ref, error) {
	index, err := r.ofKey(ctx, t, t.Whole)
	if err != nil {
		return nil, cache.Ref{}, err
	}
	own, err := r.ofKey(ctx, t, t.Ref)
	if err != nil {
		return nil, cache.Ref{}, err
	}
	manifest, err := published.Part(own, index, t.Part)
	if manifest == own {
		return manifest, t.Ref, err
	}
	return manifest, t.Whole, err
}

// ofKey returns the image under a reference if it is of the target's key, or else nil.
func (r Registry) ofKey(ctx context.Context, t target.Target, ref cache.Ref) (*cache.Image, error) {
	image, err := r.Client.Get(ctx, ref)
	if errors.Is(err, cache.ErrNotFound) || err == nil && image.Meta().Key != t.Key {
		return nil, nil
	}
	return image, err
}
