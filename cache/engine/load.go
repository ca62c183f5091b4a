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

// Load sends the engine one manifest as an archive, and tags it. Any engine takes that, but it unpacks nothing
// until it has all. Scratch files go in dir.
func (e *Engine) Load(ctx context.Context, ref cache.Ref, image *cache.Image, dir string) error {
	image, err := e.readable(ctx, image)
	if err != nil {
		return err
	}
	for i, layer := range image.Layers {
		if layer.Size == unknownSize {
			if image.Layers[i], err = sized(ctx, layer, dir); err != nil {
				return err
			}
		}
	}
	archive, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := cache.WriteArchive(ctx, w, ref, image)
		w.CloseWithError(err)
		written <- err
	}()
	reply, err := e.api.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err == nil {
		err = readReply(reply)
	}
	archive.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// readReply finds the error that the engine reports in the body of a successful answer.
func readReply(reply io.ReadCloser) error {
	defer reply.Close()
	for messages := json.NewDecoder(reply); ; {
		var message struct{ ErrorDetail struct{ Message string } }
		if err := messages.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if message.ErrorDetail.Message != "" {
			return errors.New("the engine says: " + message.ErrorDetail.Message)
		}
	}
}

// unknownSize is the size of a layer that is decompressed as it is read.
const unknownSize = 0

// readable returns a copy of the image in which the layers that this engine cannot decompress are plain tar.
func (e *Engine) readable(ctx context.Context, image *cache.Image) (*cache.Image, error) {
	isZstd := func(layer cache.Blob) bool { return layer.Compression() == cache.Zstd }
	if e.zstd || !slices.ContainsFunc(image.Layers, isZstd) {
		return image, nil
	}
	config, err := image.ConfigFile(ctx)
	if err != nil {
		return nil, err
	}
	plain := *image
	plain.Layers = slices.Clone(image.Layers)
	for i, layer := range image.Layers {
		if isZstd(layer) {
			plain.Layers[i] = cache.Blob{
				Descriptor: v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: config.RootFS.DiffIDs[i], Size: unknownSize},
				Open:       layer.Uncompressed,
			}
		}
	}
	return plain.Sealed(), nil
}

// sized writes a blob out to learn its size, which an archive states first.
func sized(ctx context.Context, blob cache.Blob, dir string) (cache.Blob, error) {
	content, err := blob.Open(ctx)
	if err != nil {
		return blob, err
	}
	defer content.Close()
	spooled, err := spool(content, dir)
	blob.Size, blob.Open = spooled.Size, spooled.Open
	return blob, err
}
