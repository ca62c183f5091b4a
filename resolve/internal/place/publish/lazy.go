package publish

import (
	"context"
	"errors"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// isIn reports whether every layer of an image is in a format.
func isIn(format chunked.Format, image *cache.Image) bool {
	isInAnother := func(layer cache.Blob) bool { return !format.Has(layer.Annotations) }
	for _, manifest := range image.Manifests() {
		if slices.ContainsFunc(manifest.Layers, isInAnother) {
			return false
		}
	}
	return true
}

// makeLazy repacks an image that was published before it was to be lazy, and returns what the tag then names.
// The image serves as it is if that fails.
func (p Publisher) makeLazy(ctx context.Context, t target.Target, found flow.Found) flow.Found {
	r := &repack{Publisher: p, target: t}
	err := r.run(ctx)
	if r.image != nil {
		found.Digest = r.image.Digest().String()
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case registry.IsDenied(err) || errors.Is(err, lease.ErrBusy): // Most who hit may not push.
		p.Log.Debugf("%s: it is not packed for a lazy start: %v", t, err)
	default:
		p.Log.Warnf("%s: it is not packed for a lazy start: %v", t, err)
	}
	return found
}

// repack compresses an image's layers again. Its files, config and record stay, and its digest changes.
type repack struct {
	Publisher
	target target.Target
	image  *cache.Image // what the tag was last seen to name
}

func (r *repack) run(ctx context.Context) error {
	if done, err := r.isDone(ctx); done || err != nil {
		return err
	}
	if err := r.Registry.CheckPush(ctx, r.target.Ref.Repo); err != nil {
		return err
	}
	leave, err := r.Gate.Enter(ctx, r.target, flow.Turn{Purpose: flow.Improve, Done: r.isDone})
	if err != nil {
		return err
	}
	defer leave()
	if done, err := r.isDone(ctx); done || err != nil {
		return err
	}

	r.Log.Infof("%s: packing the published image for a lazy start", r.target)
	dir, err := r.Dir.NewScratch()
	if err != nil {
		return err
	}
	defer dir.Remove()
	lazy, err := r.pack(ctx, dir.Path)
	if err != nil {
		return err
	}
	_, err = r.move(ctx, r.target.Ref, published.Move{From: r.image, To: lazy, Why: published.Repack, Source: r.image})
	if err == nil {
		r.image = lazy
	}
	return err
}

// isDone reports whether there is nothing to repack, or no use in trying.
func (r *repack) isDone(ctx context.Context) (bool, error) {
	image, err := r.Registry.Get(ctx, r.target.Ref)
	if err != nil {
		return false, err
	}
	r.image = image
	if isIn(r.target.Packing.Lazy, image) || image.Meta().Key != r.target.Key {
		return true, nil
	}
	return r.repo(r.target.Ref.Repo).RefusedRepack(ctx, image.Digest())
}

func (r *repack) pack(ctx context.Context, dir string) (*cache.Image, error) {
	var manifests []*cache.Image
	err := r.whileUploading(ctx, r.target, func(ctx context.Context, upload func(cache.Blob)) error {
		options := packOptions(r.target.Packing, dir, upload)
		for _, old := range r.image.Manifests() {
			image := artifact.Manifest{Image: old}
			prefetch := r.prefetcher(ctx, r.target, image, options)
			manifest, err := artifact.PackAsBuilt(ctx, image, prefetch.options())
			if err != nil {
				return err
			}
			manifest = prefetch.apply(manifest)
			manifest.Annotations = old.Annotations
			manifests = append(manifests, manifest.Sealed())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	lazy := cache.Combine(manifests)
	lazy.Annotations = r.image.Annotations
	return lazy.Sealed(), nil
}
