package publish

import (
	"context"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

// A prefetcher has stargz-snapshotter fetch ahead the files that jobs were seen to read. It stands between the packing
// of a layer and its upload. A layer that prefetches already is left alone, so that later images share its blob.
type prefetcher struct {
	packing pack.Options
	improve func(cache.Blob) cache.Blob // nil if there is nothing to go by
	done    map[v1.Hash]cache.Blob      // by the digest that the layer had
}

func (p Publisher) prefetcher(
	ctx context.Context, t target.Target, image artifact.PlatformImage, packing pack.Options,
) prefetcher {
	result := prefetcher{packing: packing, done: map[v1.Hash]cache.Blob{}}
	if packing.Lazy != chunked.Stargz {
		return result
	}
	reads := p.latestReads(ctx, t, image)
	if len(reads) == 0 {
		return result
	}
	wanted := reads.Set()
	result.improve = func(layer cache.Blob) cache.Blob {
		improved, err := p.withPrefetch(ctx, layer, wanted, packing)
		if err != nil {
			p.Log.Debugf("%s: nothing of the layer %s will be fetched ahead: %v", t, layer.Digest, err)
			return layer
		}
		return improved
	}
	return result
}

// latestReads returns what the latest lazy job read of the target's earlier images.
func (p Publisher) latestReads(ctx context.Context, t target.Target, image artifact.PlatformImage) profile.Reads {
	series := profile.Series{Repos: p.Registries.Repos(t.Name), Variant: t.Variant}
	if t.HasParts() || t.Part != "" {
		outline, err := image.Outline(ctx)
		if err != nil {
			return nil // The packing meets the same error.
		}
		series.Platform = &outline.Platform
	}
	return series.Latest(ctx, p.Registry)
}

func (p Publisher) withPrefetch(
	ctx context.Context, layer cache.Blob, wanted chunked.Wanted, packing pack.Options,
) (cache.Blob, error) {
	if !chunked.CanPrefetch(layer.Annotations) {
		return layer, nil
	}
	table, err := chunked.Locate(layer.Annotations)
	if err != nil {
		return cache.Blob{}, err
	}
	compressed, err := p.readRange(ctx, layer, table.Range)
	if err != nil {
		return cache.Blob{}, err
	}
	plan, err := table.PlanPrefetch(compressed, wanted)
	if err != nil {
		return cache.Blob{}, err
	}
	if plan == nil {
		return layer, nil
	}
	return packing.Prefetching(ctx, layer, plan)
}

// readRange reads a part of a layer that a registry has, or that has just been packed.
func (p Publisher) readRange(ctx context.Context, layer cache.Blob, r chunked.Range) ([]byte, error) {
	if layer.Repo != "" {
		return p.Registry.Range(ctx, layer, r.Start, r.End)
	}
	content, err := layer.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if _, err := io.CopyN(io.Discard, content, r.Start); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(content, r.End-r.Start))
}

// options returns those to pack with.
func (p prefetcher) options() pack.Options {
	if p.improve == nil {
		return p.packing
	}
	options := p.packing
	options.Ready = func(layer cache.Blob) {
		if _, seen := p.done[layer.Digest]; !seen {
			p.done[layer.Digest] = p.improve(layer)
		}
		p.packing.Ready(p.done[layer.Digest])
	}
	return options
}

// apply returns a packed manifest with the layers that were uploaded for it.
func (p prefetcher) apply(manifest *cache.Image) *cache.Image {
	if len(p.done) == 0 {
		return manifest
	}
	improved := *manifest
	improved.Layers = slices.Clone(manifest.Layers)
	for i, layer := range manifest.Layers {
		if uploaded, ok := p.done[layer.Digest]; ok {
			improved.Layers[i] = uploaded
		}
	}
	return improved.Sealed()
}
