package resolve

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// packForRegistry packs each platform, and uploads each layer while the next is being packed.
// It also returns the file list of each platform that was packed as a delta.
func (x *run) packForRegistry(ctx context.Context, image *project.Image, m *made) (*cache.Image, []*pack.List, error) {
	if m.pushedByScript || m.packed != nil && x.fit(image, m.packed) {
		return m.packed, nil, nil
	}
	if m.packed != nil {
		if err := x.unpack(ctx, image, m, nil); err != nil {
			return nil, nil, err
		}
	}
	dir, err := x.scratchFor(m)
	if err != nil {
		return nil, nil, err
	}
	uploads, uploading := x.startUploads(ctx, image)
	options := pack.Options{Dir: dir, Compression: x.compression(image), Legacy: x.legacy(), Known: map[v1.Hash]cache.Blob{}, Ready: uploads.add}
	platforms := max(1, len(m.unpacked))
	manifests, lists := make([]*cache.Image, platforms), make([]*pack.List, platforms)
	for n := 0; n < platforms && err == nil; n++ {
		manifests[n], lists[n], err = x.packPlatform(uploading, image, m, n, options)
	}
	if err := cmp.Or(uploads.wait(), err); err != nil {
		return nil, nil, err
	}
	return cache.Combine(manifests), lists, nil
}

// legacy reports whether images get a tag of the tree-hash step, whose readers may have any engine.
func (x *run) legacy() bool { return x.project.KeyMode == GitTreeKeys || x.TreeTag }

func (x *run) compression(image *project.Image) cache.Compression {
	if x.legacy() {
		return cache.Gzip
	}
	return image.Compression
}

// fit reports whether an image that is packed already can be published as it is.
func (x *run) fit(image *project.Image, packed *cache.Image) bool {
	first := packed.Manifests()[0]
	hasZstd := slices.ContainsFunc(packed.Blobs(), func(blob cache.Blob) bool { return blob.Compression() == cache.Zstd })
	inRegistry := first.Config.Repo != ""
	return (!x.legacy() || first.MediaType == types.DockerManifestSchema2) && (!hasZstd || x.compression(image) == cache.Zstd) && (inRegistry || !image.Delta)
}

func (x *run) packPlatform(ctx context.Context, image *project.Image, m *made, n int, options pack.Options) (*cache.Image, *pack.List, error) {
	built, err := x.outline(ctx, m, n)
	if err != nil {
		return nil, nil, err
	}
	baseLayers := x.offerBase(ctx, image, n, built, options)
	previous, err := x.previous(ctx, image, built.platform)
	if err != nil && image.Delta && ctx.Err() == nil {
		x.log.Warnf("%s: packing afresh, because the previous image cannot be read: %v", image.ID(), err)
	} else if previous != nil {
		for i, diffID := range previous.DiffIDs {
			options.Offer(diffID, previous.Image.Layers[i])
		}
	}
	if m.unpacked == nil {
		take := options.Layer
		if image.Delta { // It is cut from the files, once all of them are known.
			take = nil
		}
		x.log.Infof("%s: reading it out of the engine", image.ID())
		if err := x.unpack(ctx, image, m, take); err != nil {
			return nil, nil, err
		}
	}
	for diffID, layer := range m.compressed {
		options.Offer(diffID, layer)
	}
	if image.Delta {
		packed, err := x.packDelta(ctx, image, m.unpacked[n], baseLayers, previous, options)
		return packed.Image, packed.List, err
	}
	manifest, err := pack.AsBuilt(ctx, m.unpacked[n], options)
	return manifest, nil, err
}

// offerBase offers the blobs of the layers that an image has from its base, and returns how many layers those are.
func (x *run) offerBase(ctx context.Context, image *project.Image, n int, built outline, options pack.Options) (baseLayers int) {
	for _, from := range x.basesOf(ctx, image, n, built) {
		shared := from.sharedWith(built.diffIDs)
		for i, blob := range from.blobs[:min(shared, len(from.blobs))] {
			options.Offer(built.diffIDs[i], x.marked(blob))
		}
		baseLayers = max(baseLayers, shared)
	}
	return baseLayers
}

// basesOf returns what an image may be built on. The engine is asked too where the Dockerfile's base is not the one:
// a script names none, and the engine builds on its own copy of a tag that has since moved.
func (x *run) basesOf(ctx context.Context, image *project.Image, n int, built outline) (bases []base) {
	if image.Script == nil {
		named := x.inspectBase(ctx, image.Builds[n], image.Builds[n].Analysis.Root)
		if bases = append(bases, named); named.sharedWith(built.diffIDs) == len(named.diffIDs) {
			return bases
		}
	}
	if docker, err := x.site.Engine(ctx); err == nil {
		for _, ref := range docker.PulledAncestors(ctx, image.Ref.String()) {
			bases = append(bases, x.findBase(ctx, ref, built.platform.String()))
		}
	}
	return bases
}

// marked notes on a layer that the registry holds it for another repository too, so deleting it frees nothing.
func (x *run) marked(layer cache.Blob) cache.Blob {
	if repo, sameRegistry := strings.CutPrefix(layer.Repo, x.project.RegistryHost()+"/"); sameRegistry && layer.Annotations[cache.MountedFrom] == "" {
		annotations := map[string]string{cache.MountedFrom: repo}
		maps.Copy(annotations, layer.Annotations)
		layer.Annotations = annotations
	}
	return layer
}
