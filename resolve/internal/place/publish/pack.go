package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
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
	lists      []*pack.List           // for each platform, if it was packed as a delta
	statements [][]artifact.Statement // for each platform
}

// pack packs each platform, and uploads each layer while the next is being packed.
func (p packer) pack(ctx context.Context, a artifact.Artifact) (packed, error) {
	if image, err := p.asItIs(ctx, a); image != nil || err != nil {
		return packed{image: image, lists: p.listsOf(ctx, image)}, err
	}
	parts, err := artifact.PartsOf(ctx, a)
	if err != nil {
		return packed{}, err
	}
	uploads, uploading := p.startUploads(ctx, p.target)
	options := p.options(uploads)
	manifests, lists := make([]*cache.Image, len(parts)), make([]*pack.List, len(parts))
	for n := 0; n < len(parts) && err == nil; n++ {
		manifests[n], lists[n], err = p.packPart(uploading, n, parts[n], options)
	}
	if err := cmp.Or(uploads.wait(), err); err != nil {
		return packed{}, err
	}
	return packed{image: cache.Combine(manifests), lists: lists}, nil
}

func (p packer) options(uploads *uploads) pack.Options {
	packing := p.target.Packing
	return pack.Options{
		Dir: p.dir, Compression: packing.Compression, Legacy: packing.Legacy, Lazy: packing.Lazy, Known: map[v1.Hash]cache.Blob{}, Ready: uploads.add,
	}
}

// asItIs returns an artifact's image if that needs no packing, or else nil.
func (p packer) asItIs(ctx context.Context, a artifact.Artifact) (*cache.Image, error) {
	if _, unpacked := a.(artifact.Unpacked); unpacked {
		return nil, nil
	}
	image, err := a.Open(ctx)
	if err != nil || fits(image, p.target.Packing) {
		return image, err
	}
	// What a script has pushed under the tag is the image, in whatever form.
	if digest, err := p.Registry.Head(ctx, p.target.Ref); err == nil && digest == image.Digest() {
		return image, nil
	} else if !errors.Is(err, cache.ErrNotFound) {
		return nil, err
	}
	return nil, nil
}

// fits reports whether an image that is packed already can be published as it is.
func fits(image *cache.Image, packing target.Packing) bool {
	first := image.Manifests()[0]
	hasZstd := slices.ContainsFunc(image.Blobs(), func(blob cache.Blob) bool { return blob.Compression() == cache.Zstd })
	switch {
	case packing.Legacy && first.MediaType != types.DockerManifestSchema2:
		return false
	case hasZstd && packing.Compression != cache.Zstd || packing.Lazy && !isLazy(image):
		return false
	}
	return !packing.Delta || first.Config.Repo != "" // What a registry has is mounted, which beats any delta.
}

func (p packer) packPart(ctx context.Context, n int, part artifact.Part, options pack.Options) (*cache.Image, *pack.List, error) {
	outline, err := part.Outline(ctx)
	if err != nil {
		return nil, nil, err
	}
	baseLayers, delta := p.offerBase(ctx, n, part, outline, options), p.target.Packing.Delta
	previous, err := p.previous(ctx, outline.Platform)
	if err != nil && delta && ctx.Err() == nil {
		p.Log.Warnf("%s: packing afresh, because the previous image cannot be read: %v", p.target.ID(), err)
	} else if previous != nil {
		for i, diffID := range previous.DiffIDs {
			options.Offer(diffID, previous.Image.Layers[i])
		}
	}
	if _, inEngine := part.(artifact.InEngine); inEngine {
		p.Log.Infof("%s: reading it out of the engine", p.target.ID())
	}
	layers, err := part.Read(ctx, options, !delta)
	if err != nil {
		return nil, nil, err
	}
	if delta {
		packed, err := p.packDelta(ctx, layers, baseLayers, previous, options)
		return packed.Image, packed.List, err
	}
	manifest, err := pack.AsBuilt(ctx, layers, options)
	return manifest, nil, err
}

// offerBase offers the blobs of the layers that a part has from its base, and returns how many layers those are.
func (p packer) offerBase(ctx context.Context, n int, part artifact.Part, outline artifact.Outline, options pack.Options) (baseLayers int) {
	var named string
	if builds := p.target.Recipe.Builds; n < len(builds) {
		if named = p.target.BaseOf(builds[n]); named == "" {
			return 0
		}
	}
	inEngine, _ := part.(artifact.InEngine)
	for _, from := range p.Bases.Under(ctx, named, inEngine.Image, outline.Platform, outline.DiffIDs) {
		shared := from.SharedWith(outline.DiffIDs)
		for i, blob := range from.Blobs[:min(shared, len(from.Blobs))] {
			options.Offer(outline.DiffIDs[i], marked(blob, p.target.Ref))
		}
		baseLayers = max(baseLayers, shared)
	}
	return baseLayers
}

// marked notes on a layer that ref's registry holds it for another repository too, so deleting it frees nothing.
func marked(layer cache.Blob, ref cache.Ref) cache.Blob {
	host, _, _ := strings.Cut(ref.Repo, "/")
	if repo, sameRegistry := strings.CutPrefix(layer.Repo, host+"/"); sameRegistry && layer.Annotations[cache.MountedFrom] == "" {
		annotations := map[string]string{cache.MountedFrom: repo}
		maps.Copy(annotations, layer.Annotations)
		layer.Annotations = annotations
	}
	return layer
}
