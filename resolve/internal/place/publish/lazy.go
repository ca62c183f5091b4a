package publish

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

func isLazy(image *cache.Image) bool {
	return !slices.ContainsFunc(image.Manifests(), func(manifest *cache.Image) bool {
		return slices.ContainsFunc(manifest.Layers, func(layer cache.Blob) bool { return !chunked.Is(layer.Annotations) })
	})
}

// makeLazy compresses the layers of an image again, if it was published before it was to be lazy. Its files, config and
// record stay, and its digest changes. It returns what the tag then names.
func (p Publisher) makeLazy(ctx context.Context, t target.Target, found flow.Found) (flow.Found, error) {
	var image *cache.Image
	done := func(ctx context.Context) (_ bool, err error) {
		if image, err = p.Registry.Get(ctx, t.Ref); err != nil {
			return false, err
		}
		found.Digest = image.Digest().String()
		return isLazy(image) || image.Meta().Key != t.Key, nil
	}
	if done, err := done(ctx); done || err != nil {
		return found, err
	}
	if err := p.Registry.CheckPush(ctx, t.Ref.Repo); err != nil {
		return found, err
	}
	// Not the key's own lease, which this process may be holding.
	held := lease.New(lease.Options{
		Registry: p.Registry, Repo: t.Ref.Repo, Key: hashing.Key(hashing.Text("lazy " + string(t.Key))), Log: p.Log, Timeout: cmp.Or(p.LeaseTimeout, lease.DefaultTimeout),
	})
	defer held.Release(ctx)
	if done, err := held.Await(ctx, lease.Turn{Take: true, Published: done}); done || err != nil {
		return found, err
	}
	p.Log.Infof("%s: packing the published image for a lazy start", t.ID())
	lazy, err := p.repack(ctx, t, image)
	if err == nil {
		err = p.replace(ctx, t, image, lazy)
	}
	if err == nil {
		_, err = done(ctx)
	}
	return found, err
}

func (p Publisher) repack(ctx context.Context, t target.Target, image *cache.Image) (*cache.Image, error) {
	dir, err := p.Dir.NewScratch()
	if err != nil {
		return nil, err
	}
	defer dir.Remove()
	uploads, uploading := p.startUploads(ctx, t)
	options := packer{Publisher: p, target: t, dir: dir.Path}.options(uploads)
	var manifests []*cache.Image
	for _, old := range image.Manifests() {
		var layers v1.Image
		var manifest *cache.Image
		if layers, err = (artifact.Manifest{Image: old}).Read(uploading, options, true); err == nil {
			manifest, err = pack.AsBuilt(uploading, layers, options)
		}
		if err != nil {
			break
		}
		manifest.Annotations = old.Annotations
		manifests = append(manifests, manifest.Sealed())
	}
	if err := cmp.Or(uploads.wait(), err); err != nil {
		return nil, err
	}
	lazy := cache.Combine(manifests)
	lazy.Annotations = image.Annotations
	lazy = lazy.Sealed()
	return lazy, p.Registry.Put(ctx, t.Ref.Repo, lazy)
}

// replace moves the target's tag and `last` to another form of the same image, unless they have moved on meanwhile.
func (p Publisher) replace(ctx context.Context, t target.Target, old, lazy *cache.Image) error {
	p.putLists(ctx, t, lazy, packer{Publisher: p, target: t}.listsOf(ctx, old))
	statements, err := p.statementsOf(ctx, t, artifact.Read(old))
	if err := cmp.Or(err, p.attest(ctx, t.Ref.Repo, lazy, statements)); err != nil {
		return err
	}
	if was, err := published.Read(ctx, p.Registry, t.Ref.At(old.Digest())); err == nil && was.Of.Hex != "" {
		_ = published.Edit(ctx, p.Registry, t.Ref.At(lazy.Digest()), func(n *published.Note) { was.Of = n.Of; *n = was }) // Only a rollback would miss it.
	}
	published.KeepInSight(ctx, p.Registry, t.Ref, old.Raw, p.Log)
	for _, ref := range []cache.Ref{t.Tag(cache.LastTag, ""), t.Ref} {
		now, err := p.Registry.Head(ctx, ref)
		if err == nil && now == old.Digest() {
			err = p.Registry.Tag(ctx, ref, lazy)
		}
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return err
		}
	}
	return nil
}
