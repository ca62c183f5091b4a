package cache

import (
	"context"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Unpacked returns a manifest in the form that builders produce: a config and uncompressed layers.
func (i *Image) Unpacked(ctx context.Context) (v1.Image, error) {
	config, err := i.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	rawConfig, err := i.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}

	image := unpackedImage{rawConfig: rawConfig}
	for n, layer := range i.Layers {
		image.layers = append(image.layers, unpackedLayer{
			diffID: config.RootFS.DiffIDs[n],
			open:   func() (io.ReadCloser, error) { return layer.Uncompressed(ctx) },
		})
	}
	return partial.UncompressedToImage(image)
}

// unpackedImage implements partial.UncompressedImageCore.
type unpackedImage struct {
	rawConfig []byte
	layers    []unpackedLayer
}

func (u unpackedImage) RawConfigFile() ([]byte, error)      { return u.rawConfig, nil }
func (u unpackedImage) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func (u unpackedImage) LayerByDiffID(diffID v1.Hash) (partial.UncompressedLayer, error) {
	n := slices.IndexFunc(u.layers, func(layer unpackedLayer) bool { return layer.diffID == diffID })
	if n < 0 {
		return nil, fmt.Errorf("layer %s: %w", diffID, ErrNotFound)
	}
	return u.layers[n], nil
}

// unpackedLayer implements partial.UncompressedLayer.
type unpackedLayer struct {
	diffID v1.Hash
	open   func() (io.ReadCloser, error)
}

func (l unpackedLayer) DiffID() (v1.Hash, error)             { return l.diffID, nil }
func (l unpackedLayer) Uncompressed() (io.ReadCloser, error) { return l.open() }
func (l unpackedLayer) MediaType() (types.MediaType, error)  { return types.OCILayer, nil }
