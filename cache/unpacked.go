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

// Unpacked returns a manifest in the form that builders produce: a config and tar streams.
func (i *Image) Unpacked(ctx context.Context) (v1.Image, error) {
	config, err := i.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	raw, err := i.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	open := func(n int) (io.ReadCloser, error) { return i.Layers[n].Uncompressed(ctx) }
	return partial.UncompressedToImage(unpacked{raw, config.RootFS.DiffIDs, open})
}

type unpacked struct {
	config  []byte
	diffIDs []v1.Hash
	open    func(layer int) (io.ReadCloser, error)
}

func (u unpacked) RawConfigFile() ([]byte, error)      { return u.config, nil }
func (u unpacked) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func (u unpacked) LayerByDiffID(diffID v1.Hash) (partial.UncompressedLayer, error) {
	if n := slices.Index(u.diffIDs, diffID); n >= 0 {
		return unpackedLayer{u, n}, nil
	}
	return nil, fmt.Errorf("layer %s: %w", diffID, ErrNotFound)
}

type unpackedLayer struct {
	image unpacked
	n     int
}

func (l unpackedLayer) DiffID() (v1.Hash, error)             { return l.image.diffIDs[l.n], nil }
func (l unpackedLayer) Uncompressed() (io.ReadCloser, error) { return l.image.open(l.n) }
func (l unpackedLayer) MediaType() (types.MediaType, error)  { return types.OCILayer, nil }
