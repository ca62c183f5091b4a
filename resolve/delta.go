package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

func (x *run) packDelta(ctx context.Context, image *project.Image, built v1.Image, baseLayers int, previous *pack.Previous, options pack.Options) (pack.Packed, error) {
	if previous != nil {
		if previous.List = x.fileList(ctx, image, previous.Image); previous.List == nil || x.forced[image] {
			previous = nil
		}
	}
	packed, err := pack.Delta(ctx, built, baseLayers, previous, options)
	switch {
	case err != nil || previous == nil:
	case packed.Afresh != "":
		x.log.Infof("%s: packing afresh, because %s", image.ID(), packed.Afresh)
	default:
		added := &cache.Image{Layers: packed.Image.Layers[len(previous.DiffIDs):]}
		x.log.Infof("%s: %s on top of the previous image", image.ID(), ui.Size(size(added)))
	}
	return packed, err
}

// previous returns the image that `last` names for the same platform, or nil if imgkey has published none.
func (x *run) previous(ctx context.Context, image *project.Image, platform v1.Platform) (*pack.Previous, error) {
	last, err := x.site.Registry.GetFor(ctx, image.Tag(cache.LastTag, ""), platform)
	if errors.Is(err, cache.ErrNotFound) || err == nil && last.Meta().Key == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	config, err := last.ConfigFile(ctx)
	if err != nil || config.OS != platform.OS || config.Architecture != platform.Architecture {
		return nil, err
	}
	for _, layer := range last.Layers {
		if has, err := x.site.Registry.HasBlob(ctx, image.Ref.Repo, layer.Digest); !has {
			return nil, cmp.Or(err, fmt.Errorf("the registry lacks its layer %s", layer.Digest))
		}
	}
	return &pack.Previous{Image: last, DiffIDs: config.RootFS.DiffIDs}, nil
}

// advanceLast moves `last` to a hit that is newer. Where pull requests publish, the main line only ever hits,
// and every delta would otherwise go on the same old image, or on none.
func (x *run) advanceLast(ctx context.Context, image *project.Image, digest string) error {
	if !image.Delta || !x.project.Origin(ctx).Mainline {
		return nil
	}
	ref := image.Tag(cache.LastTag, "")
	last, err := x.published(ctx, ref)
	if err != nil && !errors.Is(err, cache.ErrNotFound) {
		return err
	}
	hit, err := x.site.Registry.Get(ctx, image.Ref.With(digest))
	if err != nil || hit.Meta().Key != image.Key || !hit.Meta().Published.After(last.Published) {
		return err
	}
	return x.site.Registry.Tag(ctx, ref, hit)
}

func filesRef(image *project.Image, manifest *cache.Image) cache.Ref {
	return image.Ref.With(cache.Tag{Kind: cache.FilesTag, ID: manifest.Digest().Hex}.String())
}

func (x *run) fileList(ctx context.Context, image *project.Image, of *cache.Image) (list *pack.List) {
	stored, err := x.site.Registry.Get(ctx, filesRef(image, of))
	if err == nil {
		list, err = pack.ReadList(ctx, stored)
	}
	if err != nil {
		x.log.Infof("%s: packing afresh, because the previous image's file list cannot be read: %v", image.ID(), err)
	}
	return list
}
