// Package reuse lets a build start from what earlier ones have published: their steps, their earlier stages and their
// cache mounts. BuildKit does the caching. This package chooses and names the caches, and carries the mounts.
package reuse

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Finder finds the earlier builds of a target. It is safe for concurrent use.
type Finder struct {
	Registry   *registry.Client
	Registries target.Registries // the project's own first; none if none may be asked
	// Branch names the checkout's branch, or nothing on the main line.
	Branch func(context.Context) string
	// Local returns the record of this machine's latest image of the same name, which is empty if it has none.
	Local func(target.Target) cache.Meta
	Log   *ui.Log
}

// earlier is what one earlier build has left.
type earlier struct {
	meta  cache.Meta
	repo  published.Repo       // its name is empty for a build that only this machine knows of
	image *cache.Image         // nil for such a build, and for one that did not finish
	cache published.BuildCache // may be empty
}

// Start is what a build starts from.
type Start struct {
	// Refreshed is that of the steps which it may reuse.
	Refreshed time.Time
	// OldestStep is the earliest time at which one of those is known to have run, or zero.
	OldestStep time.Time
	// RolledBack is when a rollback put back one of the images that it starts from, or zero.
	RolledBack time.Time

	steps  []earlier // whose steps it may reuse
	mounts []earlier // the latest first
}

// Afresh returns a start that reuses no step, and keeps the cache mounts.
func (s Start) Afresh(now time.Time) Start { return Start{Refreshed: now, mounts: s.mounts} }

// Find returns the start for one platform of a target: from the main line's last image, and on a branch also from the
// branch's own. It leaves out steps that ran before oldest. What cannot be read costs only time.
func (f Finder) Find(
	ctx context.Context, t target.Target, own cache.Meta, platform v1.Platform, oldest time.Time,
) Start {
	found, anyUndone := f.withoutUndone(ctx, t, f.findPublished(ctx, t, own, platform))
	if !slices.ContainsFunc(found, func(e earlier) bool { return e.image != nil }) {
		local, undone := f.withoutUndone(ctx, t, []earlier{{meta: f.Local(t)}})
		found = append(found, local...)
		anyUndone = anyUndone || undone
	}
	start := choose(found, oldest)
	if start.steps == nil && (anyUndone || !oldest.IsZero()) {
		return start.Afresh(time.Now()) // The builder's own cache may hold such steps too.
	}
	for _, e := range start.steps {
		if e.image == nil {
			continue
		}
		if history, err := e.repo.History(ctx, e.image.Digest()); err == nil && history.Restored.After(start.RolledBack) {
			start.RolledBack = history.Restored
		}
	}
	return start
}

// choose takes the steps of the latest refresh among those that are young enough.
func choose(found []earlier, oldest time.Time) Start {
	var start Start
	for _, e := range found {
		if e.cache.Manifests != nil {
			start.mounts = append(start.mounts, e)
		}
		if e.meta.Key == "" || e.meta.StepsTime().Before(oldest) || e.meta.Refreshed.Before(start.Refreshed) {
			continue
		}
		if e.meta.Refreshed.After(start.Refreshed) {
			start = Start{Refreshed: e.meta.Refreshed, mounts: start.mounts}
		}
		start.steps = append(start.steps, e)
		if start.OldestStep.IsZero() || e.meta.StepsTime().Before(start.OldestStep) {
			start.OldestStep = e.meta.StepsTime()
		}
	}
	slices.SortStableFunc(start.mounts, func(a, b earlier) int {
		return b.cache.Meta.Published.Compare(a.cache.Meta.Published)
	})
	return start
}

// withoutUndone also reports whether it has left any out.
func (f Finder) withoutUndone(ctx context.Context, t target.Target, found []earlier) ([]earlier, bool) {
	before := len(found)
	found = slices.DeleteFunc(found, func(e earlier) bool {
		e.meta.Variant = t.Variant
		return slices.ContainsFunc(f.Registries, func(name string) bool {
			undone, err := f.repo(t.In(name)).IsUndone(ctx, e.meta)
			return undone || err != nil
		})
	})
	return found, len(found) < before
}

func (f Finder) repo(t target.Target) published.Repo {
	return published.Repo{Client: f.Registry, Name: t.Ref.Repo, Log: f.Log}
}

func (f Finder) findPublished(ctx context.Context, t target.Target, own cache.Meta, platform v1.Platform) []earlier {
	branches := slices.Compact([]string{"", f.Branch(ctx)})
	var found []earlier
	for _, branch := range branches {
		e, err := target.First(f.Registries, func(name string) (earlier, error) {
			return f.latestOn(ctx, t.In(name), branch, platform)
		})
		// A fork has another name for the repository whose registry it reads.
		isOurs := target.OwnerOf(own).MayBe(target.OwnerOf(e.meta)) || e.repo.Name != t.Ref.Repo
		if f.keep(ctx, t, err) && isOurs && e.meta.MayBeInherited() {
			found = append(found, e)
		}
		if t.BuildCache.Mode != target.CacheAll {
			continue
		}
		line := published.Line{Variant: t.Variant, Platform: cache.PlatformName(platform), Branch: branch}
		unfinished, err := target.First(f.Registries, func(name string) (earlier, error) {
			saved, err := f.repo(t.In(name)).Unfinished(ctx, line)
			return earlier{meta: saved.Meta, repo: f.repo(t.In(name)), cache: saved}, err
		})
		isOurs = target.OwnerOf(own).MayBe(target.OwnerOf(unfinished.meta)) || unfinished.repo.Name != t.Ref.Repo
		if f.keep(ctx, t, err) && isOurs {
			found = append(found, unfinished)
		}
	}
	return found
}

// keep says why a cache cannot be read, unless that is because there is none.
func (f Finder) keep(ctx context.Context, t target.Target, err error) bool {
	if err != nil && !errors.Is(err, cache.ErrNotFound) && ctx.Err() == nil {
		f.Log.Warnf("%s: going on without a build cache that cannot be read: %v", t, err)
	}
	return err == nil
}

func (f Finder) latestOn(ctx context.Context, t target.Target, branch string, platform v1.Platform) (earlier, error) {
	image, err := f.Registry.GetFor(ctx, t.LatestOn(branch), platform)
	if err != nil {
		return earlier{}, err
	}
	e := earlier{meta: image.Meta(), repo: f.repo(t), image: image}
	if e.meta.Key == "" {
		return earlier{}, cache.ErrNotFound
	}
	if t.BuildCache.Mode == target.CacheAll || t.BuildCache.SharesSteps() && t.Packing.Delta {
		e.cache, err = e.repo.BuildCacheOf(ctx, image.Digest())
		f.keep(ctx, t, err)
	}
	return e, nil
}

// Images returns the manifests whose steps the build may reuse.
func (s Start) Images() []*cache.Image {
	var images []*cache.Image
	for _, e := range s.steps {
		if all := entriesNamed([]earlier{e}, annotationSteps, "all"); all != nil {
			images = append(images, all[0])
		} else if e.image != nil {
			images = append(images, e.image)
		}
	}
	return images
}

// HasUnfinished reports whether a build that gave no image has left cache mounts.
func (s Start) HasUnfinished() bool {
	return slices.ContainsFunc(s.mounts, func(e earlier) bool { return e.image == nil })
}

// RefOf returns the reference by which a builder finds a manifest that was read from a registry.
func RefOf(manifest *cache.Image) string {
	return cache.Ref{Repo: manifest.Config.Repo}.At(manifest.Digest()).String()
}
