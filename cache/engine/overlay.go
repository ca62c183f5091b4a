package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	"github.com/vbatts/tar-split/tar/storage"

	"github.com/imgkey/imgkey/cache"
)

const copySize = 256 << 10

// inPlace reads an image where an overlay2 engine keeps it, which only root can.
// The API would write all of it to disk before it gave a byte, base and all, and that takes longer than to publish.
// The layout is the engine's private one, so the config and every layer are checked against their digests.
func (e *Engine) inPlace(ctx context.Context, details Details) (*cache.Image, error) {
	if os.Geteuid() != 0 {
		return nil, os.ErrPermission // The owner of a rootless engine can open its folder, but not every file.
	}
	info, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	root, id := info.Info.DockerRootDir, digest.Digest(details.ID)
	if err := id.Validate(); err != nil {
		return nil, err
	}
	config, err := os.ReadFile(filepath.Join(root, "image/overlay2/imagedb/content/sha256", id.Encoded()))
	if err != nil || digest.FromBytes(config) != id {
		return nil, errors.Join(err, cache.ErrCorrupt)
	}
	image := &cache.Image{Config: cache.BytesBlob(types.OCIConfigJSON, config)}
	var chain v1.Hash // names a layer by itself and all below it
	for i, diffID := range details.DiffIDs {
		if chain = cache.Hash([]byte(chain.String() + " " + diffID.String())); i == 0 {
			chain = diffID
		}
		layer, err := findStored(root, chain, diffID)
		if err != nil {
			return nil, err
		}
		image.Layers = append(image.Layers, cache.Blob{Open: layer.open})
	}
	return image, nil
}

// storedLayer is a layer as the engine keeps it: its files, and all else of the tar stream that they came from.
type storedLayer struct {
	diffID         digest.Digest
	headers, files string
}

func findStored(root string, chain, diffID v1.Hash) (storedLayer, error) {
	record := filepath.Join(root, "image/overlay2/layerdb/sha256", chain.Hex)
	folder, err := os.ReadFile(filepath.Join(record, "cache-id"))
	layer := storedLayer{digest.Digest(diffID.String()), filepath.Join(record, "tar-split.json.gz"), filepath.Join(root, "overlay2", string(folder), "diff")}
	_, noHeaders := os.Stat(layer.headers)
	_, noFiles := os.Stat(layer.files)
	return layer, errors.Join(err, noHeaders, noFiles)
}

func (l storedLayer) open(context.Context) (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() {
		verifier := l.diffID.Verifier()
		err := l.writeTar(io.MultiWriter(verifier, w))
		if err == nil && !verifier.Verified() {
			err = cache.ErrCorrupt
		}
		if err != nil {
			err = fmt.Errorf("reading layer %s from the engine's folder: %w", l.diffID, err)
		}
		w.CloseWithError(err)
	}()
	return r, nil
}

// writeTar does without tar-split's own assembler, whose checksum of each file the layer's digest makes needless.
func (l storedLayer) writeTar(w io.Writer) error {
	file, err := os.Open(l.headers)
	if err != nil {
		return err
	}
	defer file.Close()
	headers, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, copySize)
	for entries := storage.NewJSONUnpacker(headers); ; {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil:
		case entry.Type == storage.SegmentType:
			_, err = out.Write(entry.Payload)
		case entry.Size > 0:
			err = copyFile(out, filepath.Join(l.files, entry.GetName()), entry.Size)
		}
		if err != nil {
			return err
		}
	}
}

func copyFile(w io.Writer, path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(w, file, size)
	return err
}
