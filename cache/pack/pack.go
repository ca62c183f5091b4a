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
	// Legacy asks for Docker's own media types, the only ones that every client of the last ten years reads.
	// They go with gzip.
	Legacy bool
	// Lazy asks for zstd:chunked, in which each file can be fetched by itself. It goes with zstd.
	Lazy bool
	// Known holds blobs that exist already, by the digest of their tar stream. They are used as they are.
	// If it is not nil, it gains each layer that is compressed.
	Known map[v1.Hash]cache.Blob
	// Ready is told of each layer as soon as it is settled, so that it can be on its way while the next is packed.
	// It may be told twice.
	Ready func(cache.Blob)
}

// built is an image as a builder left it.
type built struct {
	raw    []byte
	config *v1.ConfigFile
	layers []v1.Layer
}

func open(image v1.Image) (b built, err error) {
	if b.raw, err = image.RawConfigFile(); err != nil {
		return b, err
	}
	if b.config, err = image.ConfigFile(); err != nil {
		return b, err
	}
	b.layers, err = image.Layers()
	return b, err
}

// AddKnown adds to known the layers of an image that has them compressed already.
func AddKnown(known map[v1.Hash]cache.Blob, image v1.Image) error {
	b, err := open(image)
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	for i, layer := range manifest.Layers {
		known[b.config.RootFS.DiffIDs[i]] = cache.Blob{
			Descriptor: v1.Descriptor{MediaType: layer.MediaType, Digest: layer.Digest, Size: layer.Size},
			Open:       func(context.Context) (io.ReadCloser, error) { return b.layers[i].Compressed() },
		}
	}
	return nil
}

// AsBuilt packs an image with the layers and the config that it has.
func AsBuilt(ctx context.Context, image v1.Image, options Options) (*cache.Image, error) {
	b, err := open(image)
	if err != nil {
		return nil, err
	}
	layers, err := options.compressLayers(ctx, b, len(b.layers))
	if err != nil {
		return nil, err
	}
	return options.manifest(b.raw, b.config, layers), nil
}

// compressLayers returns blobs for the first n layers.
func (o Options) compressLayers(ctx context.Context, b built, n int) ([]cache.Blob, error) {
	blobs := make([]cache.Blob, n)
	for i, layer := range b.layers[:n] {
		var err error
		if blobs[i], err = o.layer(ctx, b.config.RootFS.DiffIDs[i], layer.Uncompressed); err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// Layer packs one layer ahead of AsBuilt, for a caller whose layers pass by only once and in any order.
// It does not read one that is known.
func (o Options) Layer(ctx context.Context, diffID v1.Hash, content io.Reader) (cache.Blob, error) {
	return o.layer(ctx, diffID, func() (io.ReadCloser, error) { return io.NopCloser(content), nil })
}

func (o Options) layer(ctx context.Context, diffID v1.Hash, open func() (io.ReadCloser, error)) (cache.Blob, error) {
	if blob := o.Known[diffID]; o.accepts(blob) {
		return o.settle(blob), nil
	}
	content, err := open()
	if err != nil {
		return cache.Blob{}, err
	}
	defer content.Close()
	blob, err := o.compress(ctx, content)
	if err != nil {
		return cache.Blob{}, err
	}
	if o.Known != nil {
		o.Known[diffID] = blob
	}
	return o.settle(blob), nil
}

// Offer adds a blob to Known, unless that has one already which will do.
func (o Options) Offer(diffID v1.Hash, blob cache.Blob) {
	if !o.accepts(o.Known[diffID]) {
		o.Known[diffID] = blob
	}
}

// accepts lets gzip into a zstd image, which every engine that reads the one reads too, but not the reverse.
func (o Options) accepts(blob cache.Blob) bool {
	if o.Lazy {
		return chunked.Is(blob.Annotations)
	}
	return blob.Compression() == cache.Gzip || blob.Compression() == cache.Zstd && o.Compression != cache.Gzip
}

// settle gives a layer the media type of this kind of manifest, and announces it.
func (o Options) settle(blob cache.Blob) cache.Blob {
	if blob.Compression() == cache.Gzip && o.Legacy {
		blob.MediaType = types.DockerLayer
	} else if blob.Compression() == cache.Gzip {
		blob.MediaType = types.OCILayer
	}
	if o.Ready != nil {
		o.Ready(blob)
	}
	return blob
}

func (o Options) manifest(raw []byte, config *v1.ConfigFile, layers []cache.Blob) *cache.Image {
	manifestType, configType := types.OCIManifestSchema1, types.OCIConfigJSON
	if o.Legacy {
		manifestType, configType = types.DockerManifestSchema2, types.DockerConfigJSON
	}
	return cache.Image{MediaType: manifestType, Config: cache.BytesBlob(configType, raw), Layers: layers, Platform: config.Platform()}.Sealed()
}
