package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func (p packer) packDelta(
	ctx context.Context, built v1.Image, baseLayers int, previous *pack.Previous, options pack.Options,
) (pack.Packed, error) {
	if previous == nil || p.mode == flow.Replace {
		return pack.Delta(ctx, built, baseLayers, nil, options)
	}
	if why := p.readPrevious(ctx, previous); why != "" {
		p.Log.Infof("%s: publishing full layers, because %s", p.target, why)
		return pack.Delta(ctx, built, baseLayers, nil, options)
	}
	delta, err := pack.Delta(ctx, built, baseLayers, previous, options)
	if err != nil {
		return pack.Packed{}, err
	}
	if delta.Afresh != "" {
		p.Log.Infof("%s: publishing full layers, because %s", p.target, delta.Afresh)
	} else {
		added := &cache.Image{Layers: delta.Image.Layers[len(previous.DiffIDs):]}
		p.Log.Infof("%s: %s on top of the previous image", p.target, ui.Size(added.Size()))
	}
	return delta, nil
}

// readPrevious fills in the previous image's file list, or says why no delta can go on it.
func (p packer) readPrevious(ctx context.Context, previous *pack.Previous) (whyNot string) {
	last := previous.Image.Meta()
	repo := p.repo(previous.Image.Config.Repo)
	if repo.Name != p.target.Ref.Repo {
		last.Source = p.meta.Source // A fork has another name for the repository whose registry it reads.
	}
	if why := whyNotInherit(last, p.meta); why != "" {
		return why
	}
	stored, err := repo.FileList(ctx, previous.Image.Digest())
	if err == nil {
		previous.List, err = pack.ReadList(ctx, stored)
	}
	if err != nil {
		return "the previous image's file list cannot be read: " + err.Error()
	}
	return ""
}

// whyNotInherit says why the next image must not go on top of the last one's layers, or nothing. A delta keeps in
// them all that it deletes.
func whyNotInherit(last, next cache.Meta) string {
	dropped := func(name string) bool { return !slices.Contains(next.Generated, name) }
	switch {
	case !target.OwnerOf(next).MayBe(target.OwnerOf(last)):
		return "the previous image is another project's"
	case !last.MayBeInherited():
		return "the previous image read files or variables that no commit has"
	case slices.ContainsFunc(last.Generated, dropped):
		return "the previous image read a file or a variable from CI that this one does not"
	default:
		return ""
	}
}

// offerPrevious offers the layers of the main line's last image, and returns that, or nil.
func (p packer) offerPrevious(ctx context.Context, platform v1.Platform, options pack.Options) *pack.Previous {
	previous, err := p.previous(ctx, platform)
	if err != nil {
		if p.target.Packing.Delta && ctx.Err() == nil && !errors.Is(err, cache.ErrNotFound) {
			p.Log.Warnf("%s: publishing full layers, because the previous image cannot be read: %v", p.target, err)
		}
		return nil
	}
	for i, diffID := range previous.DiffIDs {
		options.Offer(diffID, previous.Image.Layers[i])
	}
	return previous
}

// previous returns the image that `last` names for the same platform, or cache.ErrNotFound.
func (p packer) previous(ctx context.Context, platform v1.Platform) (*pack.Previous, error) {
	return target.First(p.Registries, func(registry string) (*pack.Previous, error) {
		return p.wholeImage(ctx, p.target.In(registry).Last(), platform)
	})
}

// wholeImage returns one of imgkey's images, once it has seen that the registry has all its layers.
func (p packer) wholeImage(ctx context.Context, ref cache.Ref, platform v1.Platform) (*pack.Previous, error) {
	last, err := p.Registry.GetFor(ctx, ref, platform)
	if err != nil {
		return nil, err
	}
	if last.Meta().Key == "" {
		return nil, cache.ErrNotFound
	}
	config, err := last.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	if config.OS != platform.OS || config.Architecture != platform.Architecture {
		return nil, cache.ErrNotFound
	}
	for _, layer := range last.Layers {
		has, err := p.Registry.HasBlob(ctx, layer.Repo, layer.Digest)
		if err != nil {
			return nil, err
		}
		if !has {
			return nil, fmt.Errorf("the registry lacks its layer %s", layer.Digest)
		}
	}
	return &pack.Previous{Image: last, DiffIDs: config.RootFS.DiffIDs}, nil
}
