package resolve

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// packForRegistry packs each platform, and uploads each layer while the next is being packed.
// It also returns the file list of each platform that was packed as a delta.
func (x *run) packForRegistry(ctx context.Context, image *project.Image, m *made) (*cache.Image, []*pack.List, error) {
	legacy := x.project.KeyMode == GitTreeKeys || x.TreeTag
	if m.pushed || m.packed != nil && x.fit(image, m.packed, legacy) {
		return m.packed, nil, nil
	}
	if m.engineImage != "" {
		x.log.Infof("%s: reading it out of the engine", image.ID())
	}
	unpacked, dir, err := x.unpack(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	progress := x.log.Progress("publishing " + image.ID())
	defer progress.End()
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(registry.Uploads)
	options := pack.Options{Dir: dir, Compression: image.Compression, Legacy: legacy, Known: m.compressed, Ready: func(layer cache.Blob) {
		progress.Expect(layer.Size)
		uploads.Go(func() error {
			defer progress.Advance(layer.Size)
			return x.site.Registry.PutBlob(uploading, image.Ref.Repo, layer)
		})
	}}
	if legacy {
		options.Compression = cache.Gzip
	}
	manifests, lists := make([]*cache.Image, len(unpacked)), make([]*pack.List, len(unpacked))
	for i := 0; i < len(unpacked) && err == nil; i++ {
		manifests[i], lists[i], err = x.packPlatform(uploading, image, i, unpacked[i], options)
	}
	if err := cmp.Or(uploads.Wait(), err); err != nil {
		return nil, nil, err
	}
	return cache.Combine(manifests), lists, nil
}

// fit reports whether an image that is packed already can be published as it is.
func (x *run) fit(image *project.Image, packed *cache.Image, legacy bool) bool {
	first := packed.Manifests()[0]
	hasZstd := slices.ContainsFunc(packed.Blobs(), func(blob cache.Blob) bool { return blob.Compression() == cache.Zstd })
	inRegistry := first.Config.Repo != ""
	return (!legacy || first.MediaType == types.DockerManifestSchema2) && (!hasZstd || image.Compression == cache.Zstd) && (inRegistry || !image.Delta)
}

func (x *run) packPlatform(ctx context.Context, image *project.Image, n int, built v1.Image, options pack.Options) (*cache.Image, *pack.List, error) {
	config, err := built.ConfigFile()
	if err != nil {
		return nil, nil, err
	}
	compressed := options.Known
	options.Known = map[v1.Hash]cache.Blob{}
	maps.Copy(options.Known, compressed)
	previous := x.previous(ctx, image, config)
	if previous != nil {
		for i, diffID := range previous.DiffIDs {
			options.Known[diffID] = previous.Image.Layers[i]
		}
	}
	baseLayers := 0
	for _, from := range x.basesOf(ctx, image, n) {
		shared := 0
		for ; shared < min(len(from.diffIDs), len(config.RootFS.DiffIDs)) && from.diffIDs[shared] == config.RootFS.DiffIDs[shared]; shared++ {
			if from.blobs != nil {
				options.Known[from.diffIDs[shared]] = x.marked(from.blobs[shared])
			}
		}
		baseLayers = max(baseLayers, shared)
	}
	if !image.Delta {
		manifest, err := pack.AsBuilt(ctx, built, options)
		return manifest, nil, err
	}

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
	return packed.Image, packed.List, err
}

// basesOf returns what an image may be built on. A script does not say, but the engine can be asked.
func (x *run) basesOf(ctx context.Context, image *project.Image, n int) (bases []base) {
	if image.Script == nil {
		return []base{x.inspectBase(ctx, image.Builds[n], image.Builds[n].Analysis.Root)}
	}
	if docker, err := x.site.Engine(ctx); err == nil {
		for _, ref := range docker.PulledAncestors(ctx, image.Ref.String()) {
			bases = append(bases, x.findBase(ctx, ref, project.DefaultPlatform))
		}
	}
	return bases
}

// marked notes on a layer that the registry holds it for another repository too, so deleting it frees nothing.
func (x *run) marked(layer cache.Blob) cache.Blob {
	host, _, _ := strings.Cut(x.project.Registry, "/")
	if repo, sameRegistry := strings.CutPrefix(layer.Repo, host+"/"); sameRegistry && layer.Annotations[cache.MountedFrom] == "" {
		annotations := map[string]string{cache.MountedFrom: repo}
		maps.Copy(annotations, layer.Annotations)
		layer.Annotations = annotations
	}
	return layer
}

// previous returns the image that `last` names for the same platform, or nil if it cannot be built on.
func (x *run) previous(ctx context.Context, image *project.Image, like *v1.ConfigFile) *pack.Previous {
	platform := v1.Platform{OS: like.OS, Architecture: like.Architecture, Variant: like.Variant}
	last, err := x.site.Registry.GetFor(ctx, image.Tag(cache.LastTag, ""), platform)
	if err != nil || last.Meta().Key == "" {
		return nil
	}
	config, err := last.ConfigFile(ctx)
	if err != nil || config.OS != like.OS || config.Architecture != like.Architecture {
		return nil
	}
	for _, layer := range last.Layers {
		if has, _ := x.site.Registry.HasBlob(ctx, image.Ref.Repo, layer.Digest); !has {
			return nil
		}
	}
	return &pack.Previous{Image: last, DiffIDs: config.RootFS.DiffIDs}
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
