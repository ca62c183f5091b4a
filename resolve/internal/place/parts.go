package place

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Wholes finds a part once its image has an index, which is what counts from then on.
type Wholes struct{ Registry }

// Get implements flow.Source.
func (w Wholes) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	if t.Part == "" {
		return nil, cache.ErrNotFound
	}
	index, err := w.Client.Get(ctx, t.Whole)
	if err != nil {
		return nil, err
	}
	if err := cache.CheckKey(t.Whole, index.Meta().Key); err != nil {
		return nil, err
	}
	manifest, err := Parts(w).newest(ctx, t, index)
	if err != nil {
		return nil, err
	}
	return artifact.Read(manifest), nil
}

// Stat implements flow.Place. It gives the config's digest, which stays the same when other parts are joined again.
func (w Wholes) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	part, err := w.Get(ctx, t)
	if err != nil {
		return flow.Found{}, err
	}
	manifest, err := part.Open(ctx)
	return flow.Found{Ref: t.Whole, Digest: manifest.Config.Digest.String()}, err
}

// Parts joins the platforms of an image that have been published one by one.
type Parts struct{ Registry }

// newest returns a part's manifest: that under its own tag, or the index's if that was built later.
func (p Parts) newest(ctx context.Context, part target.Target, index *cache.Image) (*cache.Image, error) {
	own, err := p.Client.Get(ctx, part.Ref)
	if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return nil, err
	}
	switch published := err == nil && own.Meta().Key == part.Key; {
	case published && (index == nil || own.Meta().BuildTime().After(index.Meta().BuildTime())):
		own.Platform, err = v1.ParsePlatform(part.Part)
		return own, err
	case index != nil:
		return index.For(part.Part)
	}
	return nil, cache.ErrNotFound
}

// found returns the manifest of each platform, or nil where there is none.
func (p Parts) found(ctx context.Context, t target.Target) (manifests []*cache.Image, err error) {
	index, err := p.Client.Get(ctx, t.Ref)
	if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return nil, err
	} else if err != nil || index.Meta().Key != t.Key {
		index = nil
	}
	for _, platform := range t.Platforms() {
		manifest, err := p.newest(ctx, t.Only(platform), index)
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

// oldest returns the record of the part that was built first, so that the whole is as old as any of it.
func oldest(manifests []*cache.Image) cache.Meta {
	meta := slices.MinFunc(manifests, func(a, b *cache.Image) int { return a.Meta().BuildTime().Compare(b.Meta().BuildTime()) }).Meta()
	meta.Parents = nil // Each part has its own.
	return meta
}

// Get implements flow.Source.
func (p Parts) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	if len(t.Recipe.Builds) < 2 {
		return nil, cache.ErrNotFound
	}
	manifests, err := p.found(ctx, t)
	if err != nil || slices.Contains(manifests, nil) {
		return nil, cmp.Or(err, cache.ErrNotFound)
	}
	meta := oldest(manifests)
	if meta.Inputs == nil { // A child of an index has none.
		meta.Inputs = t.Inputs.SummaryShowing(func(_, _ string) bool { return false })
	}
	return artifact.Pushed(cache.Combine(manifests), meta), nil
}

// Join publishes the index of a target's parts, unless one is missing. With flow.Replace it goes on until the index has
// the newest of each, since another machine may be doing the same.
func (p Parts) Join(ctx context.Context, home flow.Place, t target.Target, mode flow.Mode) (flow.Found, error) {
	var written flow.Found
	for {
		joined, err := p.Get(ctx, t)
		if err != nil {
			return written, err
		}
		if published, err := home.Get(ctx, t); err == nil && (mode == flow.KeepFirst || sameConfigs(ctx, published, joined)) {
			found, err := home.Stat(ctx, t)
			if written.Digest == found.Digest {
				found = written
			}
			return found, err
		} else if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return written, err
		}
		if written, err = home.Put(ctx, t, joined, mode); err != nil {
			return written, err
		}
	}
}

func sameConfigs(ctx context.Context, a, b artifact.Artifact) bool {
	first, _ := a.Open(ctx) // Both are packed.
	second, _ := b.Open(ctx)
	return slices.EqualFunc(first.Manifests(), second.Manifests(), func(x, y *cache.Image) bool { return x.Config.Digest == y.Config.Digest })
}

// Completing is a maker that builds only the platforms that are not published as parts.
type Completing struct {
	flow.Maker
	Parts Parts
	Dir   cachedir.Dir
	// Oldest is the earliest build of a part that will do.
	Oldest time.Time
}

// Make implements flow.Maker.
func (c Completing) Make(ctx context.Context, order flow.Order) (artifact.Artifact, error) {
	builds := order.Recipe.Builds
	if order.Fresh || len(builds) < 2 {
		return c.Maker.Make(ctx, order)
	}
	manifests, err := c.Parts.found(ctx, order.Target)
	if err != nil {
		return nil, err
	}
	earliest := c.Oldest
	for _, parent := range order.On { // A part from before that is on a parent which has been replaced.
		earliest = slices.MaxFunc([]time.Time{earliest, parent.Meta().BuildTime()}, time.Time.Compare)
	}
	var kept []*cache.Image
	order.Recipe.Builds = nil
	for i, manifest := range manifests {
		if manifest == nil || manifest.Meta().BuildTime().Before(earliest) {
			manifests[i], order.Recipe.Builds = nil, append(order.Recipe.Builds, builds[i])
		} else {
			kept = append(kept, manifest)
		}
	}
	made, err := c.Maker.Make(ctx, order)
	if err != nil || kept == nil {
		return made, err
	}
	fresh, err := artifact.PartsOf(ctx, made)
	if err != nil {
		made.Close()
		return nil, err
	}
	parts := make([]artifact.Part, len(manifests))
	for i, manifest := range manifests {
		if parts[i] = (artifact.Manifest{Image: manifest}); manifest == nil {
			parts[i], fresh = fresh[0], fresh[1:]
		}
	}
	meta := made.Meta()
	meta.Built = oldest(kept).BuildTime()
	return artifact.NewBuilt(meta, parts, c.Dir, order.Packing.Compression, artifact.Cleanup{made.Close}), nil
}
