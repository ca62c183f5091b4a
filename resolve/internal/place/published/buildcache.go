package published

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
)

// annotationCacheOf names the image that a build cache is attached to, or is "unfinished". Each manifest of the cache
// has it too, so that no two caches share one. It is a stored format.
const (
	annotationCacheOf = "imgkey.cache-of"
	unfinished        = "unfinished"
)

// BuildCacheName is how listings show a build cache.
const BuildCacheName = "build cache"

// BuildCache is what a build has left for later ones, beside its image: earlier stages and cache mounts, each as an
// image that BuildKit can read.
type BuildCache struct {
	// Meta has its owner and variant, the refresh that its steps belong to, and when it was saved. It has no key.
	Meta      cache.Meta
	Manifests []*cache.Image
}

func buildCacheKind() *Kind {
	return &Kind{
		Name:     BuildCacheName,
		Optional: true,
		list: func(ctx context.Context, r Repo, of v1.Hash) ([]Attachment, error) {
			return r.tagged(ctx, cacheTag(of.Hex))
		},
		carry: func(_ context.Context, old Attachment, _ Repo, to *cache.Image) (Attachment, error) {
			return buildCacheIn(old.Manifest).AttachedTo(to), nil
		},
		put: putTagged,
	}
}

func cacheTag(id string) string { return cache.Tag{Kind: cache.CacheTag, ID: id}.String() }

func buildCacheIn(index *cache.Image) BuildCache {
	return BuildCache{Meta: index.Meta(), Manifests: index.Children}
}

// index returns the form in which a cache is stored. version tells it from earlier caches of the same thing.
func (c BuildCache) index(of, version string) *cache.Image {
	index := cache.Image{MediaType: types.OCIImageIndex, Annotations: c.Meta.Annotations()}
	index.Annotations[annotationCacheOf] = of
	for _, manifest := range c.Manifests {
		child := *manifest
		child.Annotations = map[string]string{}
		maps.Copy(child.Annotations, manifest.Annotations)
		child.Annotations[annotationCacheOf] = of + version
		child.Platform = &v1.Platform{OS: "unknown", Architecture: "unknown"}
		index.Children = append(index.Children, child.Sealed())
	}
	return index.Sealed()
}

// AttachedTo returns the cache as an attachment of a manifest.
func (c BuildCache) AttachedTo(image *cache.Image) Attachment {
	of := image.Digest()
	return Attachment{Kind: buildCacheKind(), Of: of, Tag: cacheTag(of.Hex), Manifest: c.index(of.String(), "")}
}

// BuildCacheOf returns the cache that is attached to a manifest, or cache.ErrNotFound.
func (r Repo) BuildCacheOf(ctx context.Context, image v1.Hash) (BuildCache, error) {
	return r.readBuildCache(ctx, cacheTag(image.Hex))
}

func (r Repo) readBuildCache(ctx context.Context, tag string) (BuildCache, error) {
	index, err := r.Client.Get(ctx, r.ref(tag))
	if err != nil {
		return BuildCache{}, err
	}
	return buildCacheIn(index), nil
}

// A Line is one run of builds that follow each other: those of one variant and platform, on one branch.
type Line struct {
	Variant, Platform string
	Branch            string // empty for the main line
}

func (l Line) tag() string {
	return cacheTag(hashing.Key(hashing.Text(l.Variant + " " + l.Platform + " " + l.Branch)).Hex())
}

// Unfinished returns what the line's latest build that gave no image has saved, or cache.ErrNotFound.
func (r Repo) Unfinished(ctx context.Context, line Line) (BuildCache, error) {
	return r.readBuildCache(ctx, line.tag())
}

// PutUnfinished keeps the cache of a build that has no image, in place of the line's last such.
func (r Repo) PutUnfinished(ctx context.Context, line Line, c BuildCache) error {
	old, err := r.Current(ctx, line.tag())
	if err != nil {
		return err
	}
	index := c.index(unfinished, " "+c.Meta.Published.String())
	if err := r.put(ctx, line.tag(), index); err != nil {
		return err
	}
	if old != nil && old.Digest() != index.Digest() {
		r.deleteIndex(ctx, old)
	}
	return nil
}

// DropUnfinished deletes what PutUnfinished has kept. Prune does so for those who may not delete.
func (r Repo) DropUnfinished(ctx context.Context, line Line) {
	if old, err := r.Client.Get(ctx, r.ref(line.tag())); !errors.Is(err, cache.ErrNotFound) && old != nil {
		r.deleteIndex(ctx, old, line.tag())
	}
}

func (r Repo) deleteIndex(ctx context.Context, index *cache.Image, tags ...string) {
	for _, manifest := range slices.Concat([]*cache.Image{index}, index.Children) {
		if err := r.Delete(ctx, manifest.Digest(), tags...); err != nil {
			r.Log.Debugf("an old build cache stays: %v", err)
			return
		}
		tags = nil
	}
}

// IsUnfinished recognises what PutUnfinished has kept, by its annotations.
func IsUnfinished(annotations map[string]string) bool {
	return annotations[annotationCacheOf] == unfinished
}
