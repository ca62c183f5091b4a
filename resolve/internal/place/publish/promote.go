package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Promote copies a published image into the target's repository under the same digest, with all that is attached to it.
// The tag comes last. An image that was built later stays there, unless mode is flow.Replace.
func (p Publisher) Promote(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	from, _ := artifact.Address(a)
	image, err := a.Open(ctx)
	if err := cmp.Or(err, t.Admit(a.Meta().Key), p.Registry.CheckPush(ctx, t.Ref.Repo)); err != nil {
		return flow.Found{}, err
	}
	old, err := p.Registry.Get(ctx, t.Ref)
	if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return flow.Found{}, err
	}
	if old != nil && mode != flow.Replace && old.Meta().BuildTime().After(image.Meta().BuildTime()) {
		return flow.Found{}, fmt.Errorf("%s has a later build of this key: pass --force to replace that", t.Ref)
	}
	if err := put(ctx, p.Registry, t.Ref.At(image.Digest()), image); err != nil {
		return flow.Found{}, err
	}
	tags, err := p.Registry.Tags(ctx, from.Repo)
	for _, manifest := range slices.Concat([]*cache.Image{image}, image.Children) {
		if err == nil {
			err = p.copyAttached(ctx, from.At(manifest.Digest()), tags, t.Ref.Repo)
		}
	}
	found := flow.Found{Ref: t.Ref, Digest: image.Digest().String(), New: true}
	switch {
	case err != nil:
	case old == nil:
		err = p.Registry.Tag(ctx, t.Ref, image)
	case old.Digest() != image.Digest():
		found.Replaced, err = old.Digest().String(), p.displace(ctx, t.Ref, old.Raw, image)
	}
	if err != nil {
		return flow.Found{}, err
	}
	t.Packing.Lazy = false // That would change its digest.
	return p.Settle(ctx, t, found)
}

// copyAttached copies a manifest's file list, its signatures and what refers to it. tags are those of its repository.
func (p Publisher) copyAttached(ctx context.Context, of cache.Ref, tags []string, repo string) error {
	hex := strings.TrimPrefix(of.Tag, "sha256:")
	for _, tag := range tags {
		parsed := cache.ParseTag(tag)
		if !strings.HasPrefix(hex, parsed.ID) || parsed.Kind != cache.FilesTag && (parsed.Kind != cache.AttachedTag || parsed.Variant == "") {
			continue
		}
		attached, err := p.Registry.Get(ctx, of.With(tag))
		if err != nil {
			return err
		}
		to := cache.Ref{Repo: repo, Tag: tag}
		if there, err := p.Registry.Get(ctx, to); err == nil && parsed.Kind == cache.AttachedTag {
			attached = withLayersOf(attached, there)
		} else if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return err
		}
		if err := put(ctx, p.Registry, to, attached); err != nil {
			return err
		}
	}
	referrers, err := published.List(ctx, p.Registry, of)
	for _, attached := range referrers {
		if err == nil {
			err = published.Attach(ctx, p.Registry, repo, attached)
		}
		if err == nil {
			err = p.copyAttached(ctx, of.At(attached.Digest()), tags, repo)
		}
	}
	return err
}

// withLayersOf keeps the signatures that another has, since cosign puts them all in one manifest.
func withLayersOf(image, other *cache.Image) *cache.Image {
	joined := *image
	for _, layer := range other.Layers {
		if !slices.ContainsFunc(joined.Layers, func(own cache.Blob) bool { return reflect.DeepEqual(own.Descriptor, layer.Descriptor) }) {
			joined.Layers = append(slices.Clip(joined.Layers), layer)
		}
	}
	if len(joined.Layers) == len(image.Layers) {
		return image
	}
	return joined.Sealed()
}
