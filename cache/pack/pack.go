// Package pack turns an image as built into the blobs that are published: it compresses its layers,
// or cuts its files into new ones on top of an earlier image's. It talks to no registry and no engine.
package pack

import (
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
)

// Options says how to pack.
type Options struct {
	Dir         string // for the compressed blobs
	Compression cache.Compression
	// Legacy asks for Docker's own media types, which even very old clients read. It needs gzip.
	Legacy bool
	// Lazy asks for a format in which each file can be fetched by itself. It needs zstd.
	Lazy chunked.Format
	// Known holds blobs that exist already, by diff ID. Those with a suitable compression are reused.
	// If the map is not nil, each layer that is compressed is added to it.
	Known map[v1.Hash]cache.Blob
	// Ready is called with each layer as soon as it is final, so that it can be uploaded while the next is packed.
	// It may be called twice for a layer.
	Ready func(cache.Blob)
}

// AsBuilt packs an image with the layers and the config that it has.
func AsBuilt(ctx context.Context, image v1.Image, options Options) (*cache.Image, error) {
	built, err := readBuilt(image)
	if err != nil {
		return nil, err
	}
	layers, err := options.packLayers(ctx, built, len(built.layers))
	if err != nil {
		return nil, err
	}
	return options.manifest(built.rawConfig, built.config.Platform(), layers), nil
}

// AddKnown adds to known the layers of an image that has them compressed already.
func AddKnown(known map[v1.Hash]cache.Blob, image v1.Image) error {
	built, err := readBuilt(image)
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	for i, layer := range manifest.Layers {
		diffID := built.config.RootFS.DiffIDs[i]
		known[diffID] = cache.Blob{
			Descriptor: v1.Descriptor{MediaType: layer.MediaType, Digest: layer.Digest, Size: layer.Size},
			Open: func(context.Context) (io.ReadCloser, error) {
				return built.layers[i].Compressed()
			},
		}
	}
	return nil
}

// Offer adds a blob to Known, unless a suitable one is there already.
func (o Options) Offer(diffID v1.Hash, blob cache.Blob) {
	if !o.canReuse(o.Known[diffID]) {
		o.Known[diffID] = blob
	}
}

// Layer packs one layer ahead of AsBuilt, for a caller that can read each layer only once and in any order.
// It does not read a layer that is known.
func (o Options) Layer(ctx context.Context, diffID v1.Hash, content io.Reader) (cache.Blob, error) {
	open := func() (io.ReadCloser, error) { return io.NopCloser(content), nil }
	return o.packLayer(ctx, diffID, open)
}

// packLayers returns blobs for the lowest n layers of an image.
func (o Options) packLayers(ctx context.Context, built builtImage, n int) ([]cache.Blob, error) {
	blobs := make([]cache.Blob, n)
	for i, layer := range built.layers[:n] {
		blob, err := o.packLayer(ctx, built.config.RootFS.DiffIDs[i], layer.Uncompressed)
		if err != nil {
			return nil, err
		}
		blobs[i] = blob
	}
	return blobs, nil
}

// An opener opens a layer as a tar stream.
type opener func() (io.ReadCloser, error)

// packLayer reuses a known blob, or else opens the layer and compresses it.
func (o Options) packLayer(ctx context.Context, diffID v1.Hash, open opener) (cache.Blob, error) {
	known, isKnown := o.Known[diffID]
	if o.canReuse(known) {
		return o.finalize(known), nil
	}

	blob, err := o.compress(ctx, open)
	if err != nil && isKnown && ctx.Err() == nil {
		// An engine cannot give back every layer that it has pulled, such as one with a sparse file.
		blob, err = o.compress(ctx, func() (io.ReadCloser, error) { return known.Uncompressed(ctx) })
	}
	if err != nil {
		return cache.Blob{}, err
	}
	if o.Known != nil {
		o.Known[diffID] = blob
	}
	return o.finalize(blob), nil
}

// canReuse reports whether a blob may be a layer of the packed image.
func (o Options) canReuse(blob cache.Blob) bool {
	if o.Lazy != "" {
		return o.Lazy.Has(blob.Annotations)
	}
	switch blob.Compression() {
	case cache.Gzip:
		return true // Every engine that reads zstd reads gzip too.
	case cache.Zstd:
		return o.Compression != cache.Gzip
	default:
		return false
	}
}

// finalize gives a layer the media type that goes with the manifest's, and passes it to Ready.
func (o Options) finalize(blob cache.Blob) cache.Blob {
	if blob.Compression() == cache.Gzip {
		if o.Legacy {
			blob.MediaType = types.DockerLayer
		} else {
			blob.MediaType = types.OCILayer
		}
	}
	if o.Ready != nil {
		o.Ready(blob)
	}
	return blob
}

func (o Options) manifest(rawConfig []byte, platform *v1.Platform, layers []cache.Blob) *cache.Image {
	manifest := cache.Image{
		MediaType: types.OCIManifestSchema1,
		Config:    cache.BytesBlob(types.OCIConfigJSON, rawConfig),
		Layers:    layers,
		Platform:  platform,
	}
	if o.Legacy {
		manifest.MediaType = types.DockerManifestSchema2
		manifest.Config.MediaType = types.DockerConfigJSON
	}
	return manifest.Sealed()
}
