package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

func (p packer) packDelta(ctx context.Context, built v1.Image, baseLayers int, previous *pack.Previous, options pack.Options) (pack.Packed, error) {
	afresh := func(why string) { p.Log.Infof("%s: packing afresh, because %s", p.target.ID(), why) }
	if previous == nil || p.mode == flow.Replace {
		return pack.Delta(ctx, built, baseLayers, nil, options)
	}
	last := previous.Image.Meta()
	if previous.Image.Config.Repo != p.target.Ref.Repo {
		last.Source = p.meta.Source // A fork has another name for the repository whose registry it reads.
	}
	why := whyNotInherit(last, p.meta)
	if why == "" {
		var err error
		if previous.List, err = p.fileList(ctx, previous.Image); err != nil {
			why = "the previous image's file list cannot be read: " + err.Error()
		}
	}
	if why != "" {
		afresh(why)
		return pack.Delta(ctx, built, baseLayers, nil, options)
	}
	packed, err := pack.Delta(ctx, built, baseLayers, previous, options)
	if err == nil && packed.Afresh != "" {
		afresh(packed.Afresh)
	} else if err == nil {
		added := &cache.Image{Layers: packed.Image.Layers[len(previous.DiffIDs):]}
		p.Log.Infof("%s: %s on top of the previous image", p.target.ID(), ui.Size(added.Size()))
	}
	return packed, err
}

// previous returns the image that `last` names for the same platform, or nil if imgkey has published none.
func (p packer) previous(ctx context.Context, platform v1.Platform) (*pack.Previous, error) {
	ref := p.target.Tag(cache.LastTag, "")
	last, err := p.Registry.GetFor(ctx, ref, platform)
	for i := 0; i < len(p.Tiers) && errors.Is(err, cache.ErrNotFound); i++ {
		ref = p.target.In(p.Tiers[i]).Tag(cache.LastTag, "")
		last, err = p.Registry.GetFor(ctx, ref, platform)
	}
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
		if has, err := p.Registry.HasBlob(ctx, ref.Repo, layer.Digest); !has {
			return nil, cmp.Or(err, fmt.Errorf("the registry lacks its layer %s", layer.Digest))
		}
	}
	return &pack.Previous{Image: last, DiffIDs: config.RootFS.DiffIDs}, nil
}

func filesRef(repo string, manifest *cache.Image) cache.Ref {
	return cache.Ref{Repo: repo, Tag: cache.Tag{Kind: cache.FilesTag, ID: manifest.Digest().Hex}.String()}
}

func (p packer) fileList(ctx context.Context, of *cache.Image) (*pack.List, error) {
	stored, err := p.Registry.Get(ctx, filesRef(of.Config.Repo, of))
	if err != nil {
		return nil, err
	}
	return pack.ReadList(ctx, stored)
}

// listsOf returns the file lists that a registry has for an image, which is about to get another digest.
func (p packer) listsOf(ctx context.Context, image *cache.Image) (lists []*pack.List) {
	if image == nil || !p.target.Packing.Delta {
		return nil
	}
	for _, manifest := range image.Manifests() {
		var list *pack.List
		if manifest.Config.Repo != "" {
			list, _ = p.fileList(ctx, manifest) // Without it, the next image is packed afresh.
		}
		lists = append(lists, list)
	}
	return lists
}

// putLists stores the file list of each platform. They only save work later, so a refusal is no failure.
func (p Publisher) putLists(ctx context.Context, t target.Target, image *cache.Image, lists []*pack.List) {
	for i, list := range lists {
		if list == nil {
			continue
		}
		of := image.Manifests()[i]
		stored, err := list.Image()
		if err == nil {
			// It names its image, so that two images never share one.
			stored.Annotations = map[string]string{cache.FilesOf: of.Digest().String()}
			err = put(ctx, p.Registry, filesRef(t.Ref.Repo, of), stored.Sealed())
		}
		if err != nil && ctx.Err() == nil {
			p.Log.Warnf("%s: its file list is not set: %v", t.ID(), err)
		}
	}
}

func put(ctx context.Context, store cache.Store, ref cache.Ref, image *cache.Image) error {
	if err := store.Put(ctx, ref.Repo, image); err != nil {
		return err
	}
	return store.Tag(ctx, ref, image)
}
