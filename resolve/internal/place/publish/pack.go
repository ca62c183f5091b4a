package publish

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
)

// packer packs one image for the registry.
type packer struct {
	Publisher
	target target.Target
	meta   cache.Meta
	mode   flow.Mode
	dir    string
}

// packed is an image that lacks only its record.
type packed struct {
	image      *cache.Image
	source     *cache.Image         // the packed image that it was made from, if any
	lists      []*pack.List         // for each platform, if it was packed as a delta
	statements []artifact.Statement // of its build
	cache      *artifact.Cache      // may be nil
}

// pack packs each platform, and uploads each layer while the next is being packed.
func (p packer) pack(ctx context.Context, a artifact.Artifact) (packed, error) {
	var result packed
	if _, unpacked := a.(artifact.Unpacked); !unpacked {
		source, err := a.Open(ctx)
		if err != nil {
			return packed{}, err
		}
		asItIs, err := p.takesAsItIs(ctx, source)
		if asItIs || err != nil {
			return packed{image: source, source: source}, err
		}
		result.source = source
	}

	images, err := artifact.Images(ctx, a)
	if err != nil {
		return packed{}, err
	}
	var manifests []*cache.Image
	err = p.whileUploading(ctx, p.target, func(ctx context.Context, upload func(cache.Blob)) error {
		options := packOptions(p.target.Packing, p.dir, upload)
		for n, image := range images {
			prefetch := p.prefetcher(ctx, p.target, image, options)
			manifest, list, err := p.packPlatform(ctx, n, image, prefetch.options())
			if err != nil {
				return err
			}
			manifest = prefetch.apply(manifest)
			if result.source != nil && len(images) > 1 {
				manifest.Annotations = result.source.Children[n].Annotations // A part keeps its build.
				manifest = manifest.Sealed()
			}
			if onDisk, ok := image.(artifact.OnDisk); ok {
				result.statements = onDisk.Statements
			}
			manifests = append(manifests, manifest)
			result.lists = append(result.lists, list)
		}
		return nil
	})
	if err != nil {
		return packed{}, err
	}
	result.image = cache.Combine(manifests)
	return result, nil
}

func packOptions(packing target.Packing, dir string, upload func(cache.Blob)) pack.Options {
	return pack.Options{
		Dir:         dir,
		Compression: packing.Compression,
		Legacy:      packing.Legacy,
		Lazy:        packing.Lazy,
		Known:       map[v1.Hash]cache.Blob{},
		Ready:       upload,
	}
}

// takesAsItIs reports whether an image that is packed already needs no packing again.
func (p packer) takesAsItIs(ctx context.Context, image *cache.Image) (bool, error) {
	if fits(image, p.target.Packing) {
		return true, nil
	}
	// What a script has pushed under the tag is the image, in whatever form.
	digest, err := p.Registry.Head(ctx, p.target.Ref)
	if errors.Is(err, cache.ErrNotFound) {
		return false, nil
	}
	return digest == image.Digest(), err
}

func fits(image *cache.Image, packing target.Packing) bool {
	hasZstd := slices.ContainsFunc(image.Blobs(), func(blob cache.Blob) bool { return blob.Compression() == cache.Zstd })
	inRegistry := image.Manifests()[0].Config.Repo != ""
	switch {
	case hasZstd && packing.Compression != cache.Zstd:
		return false
	case packing.Legacy && !hasDockerTypes(image):
		return false
	case packing.Lazy != "" && !isIn(packing.Lazy, image):
		return false
	default:
		return inRegistry || !packing.Delta // What a registry has is mounted, which beats any delta.
	}
}

// packPlatform also returns the file list of a delta.
func (p packer) packPlatform(
	ctx context.Context, n int, image artifact.PlatformImage, options pack.Options,
) (*cache.Image, *pack.List, error) {
	outline, err := image.Outline(ctx)
	if err != nil {
		return nil, nil, err
	}
	baseLayers := p.offerBase(ctx, n, image, outline, options)
	previous := p.offerPrevious(ctx, outline.Platform, options)
	earlier := p.offerBranch(ctx, outline.Platform, options)
	if previous != nil {
		earlier = append(earlier, previous.Image)
	}
	if _, inEngine := image.(artifact.InEngine); inEngine {
		p.Log.Infof("%s: reading it out of the engine", p.target)
	}
	if !p.target.Packing.Delta {
		manifest, err := artifact.PackAsBuilt(ctx, image, options)
		if err != nil {
			return nil, nil, err
		}
		return reuse.Completed(ctx, manifest, earlier), nil, nil
	}
	layers, err := image.Read(ctx, options, false)
	if err != nil {
		return nil, nil, err
	}
	delta, err := p.packDelta(ctx, layers, baseLayers, previous, options)
	return delta.Image, delta.List, err
}

// offerBase offers the blobs of the layers that an image has from its base, and returns how many layers those are.
func (p packer) offerBase(
	ctx context.Context, n int, image artifact.PlatformImage, outline artifact.Outline, options pack.Options,
) (baseLayers int) {
	var named []string
	if builds := p.target.Recipe.Builds; n < len(builds) {
		named = p.target.RootOf(builds[n])
		if named == nil {
			return 0
		}

	}
	inEngine, _ := image.(artifact.InEngine)
	for _, from := range p.Bases.Under(ctx, named, inEngine.Image, outline.Platform, outline.DiffIDs) {
		shared := from.SharedWith(outline.DiffIDs)
		for i, blob := range from.Blobs[:min(shared, len(from.Blobs))] {
			options.Offer(outline.DiffIDs[i], markedAsMounted(blob, p.target.Ref))
		}
		baseLayers = max(baseLayers, shared)
	}
	return baseLayers
}

// markedAsMounted notes on a layer that ref's registry holds it for another repository too, so that deleting it frees
// nothing.
func markedAsMounted(layer cache.Blob, ref cache.Ref) cache.Blob {
	host, _, _ := strings.Cut(ref.Repo, "/")
	repo, sameRegistry := strings.CutPrefix(layer.Repo, host+"/")
	if sameRegistry && layer.Annotations[cache.MountedFrom] == "" {
		annotations := map[string]string{cache.MountedFrom: repo}
		maps.Copy(annotations, layer.Annotations)
		layer.Annotations = annotations
	}
	return layer
}
