package engine

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
)

// unknownSize is the size of a layer that is decompressed as it is read.
const unknownSize = 0

// Load sends the engine one manifest as an archive, and tags it. Every engine accepts that, but it unpacks
// nothing until it has the whole archive. Scratch files go in dir.
func (e *Engine) Load(ctx context.Context, ref cache.Ref, image *cache.Image, dir string) error {
	image, err := e.compatible(ctx, image)
	if err != nil {
		return err
	}
	if err := fillInSizes(ctx, image.Layers, dir); err != nil {
		return err
	}
	return e.loadArchive(ctx, func(w io.Writer) error {
		return cache.WriteArchive(ctx, w, ref, image)
	})
}

// fillInSizes spools the layers of unknown size to dir, because a tar header needs the size before the content.
func fillInSizes(ctx context.Context, layers []cache.Blob, dir string) error {
	for i, layer := range layers {
		if layer.Size != unknownSize {
			continue
		}
		sized, err := withSize(ctx, layer, dir)
		if err != nil {
			return err
		}
		layers[i] = sized
	}
	return nil
}

// loadArchive streams what write writes to `docker load`.
func (e *Engine) loadArchive(ctx context.Context, write func(io.Writer) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()

	loadErr := e.sendArchive(ctx, r)
	r.Close()
	// If the writer failed, the engine's error is only that the archive was cut short.
	if err := <-written; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return loadErr
}

func (e *Engine) sendArchive(ctx context.Context, archive io.Reader) error {
	reply, err := e.api.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer reply.Close()
	return readReply(reply, func(layerStatus) {})
}

// layerStatus is a message of the engine about one layer.
type layerStatus struct {
	ID             string // the start of its digest
	Status         string
	ProgressDetail struct{ Current, Total int64 }
}

// readReply reads the progress messages of a load or a pull, which report a failure after a 200 OK.
func readReply(reply io.Reader, tell func(layerStatus)) error {
	messages := json.NewDecoder(reply)
	for {
		var message struct {
			layerStatus
			ErrorDetail struct{ Message string }
		}
		err := messages.Decode(&message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if message.ErrorDetail.Message != "" {
			return errors.New("the engine says: " + message.ErrorDetail.Message)
		}
		tell(message.layerStatus)
	}
}

// compatible returns a manifest that this engine can unpack. For an engine without zstd it is a copy,
// in which the zstd layers are plain tar.
func (e *Engine) compatible(ctx context.Context, image *cache.Image) (*cache.Image, error) {
	isZstd := func(layer cache.Blob) bool { return layer.Compression() == cache.Zstd }
	if e.modern || !slices.ContainsFunc(image.Layers, isZstd) {
		return image, nil
	}
	config, err := image.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}

	converted := *image
	converted.Layers = slices.Clone(image.Layers)
	for i, layer := range image.Layers {
		if isZstd(layer) {
			converted.Layers[i] = plainLayer(layer, config.RootFS.DiffIDs[i])
		}
	}
	return converted.Sealed(), nil
}

// plainLayer returns a layer that is decompressed as it is read. The digest of a plain layer is its diff ID.
func plainLayer(layer cache.Blob, diffID v1.Hash) cache.Blob {
	return cache.Blob{
		Descriptor: v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: diffID, Size: unknownSize},
		Open:       layer.Uncompressed,
	}
}
