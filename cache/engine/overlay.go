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

// readInPlace reads an image from the folder of an overlay2 engine, which only root can do. `docker save` first
// copies the whole image on disk, base and all, and that takes longer than publishing it.
//
// The folder's layout is private to the engine, so the config and every layer are checked against their digests.
func (e *Engine) readInPlace(ctx context.Context, details Details) (*cache.Image, error) {
	if os.Geteuid() != 0 {
		// The owner of a rootless engine can open its folder, but not every file in it.
		return nil, os.ErrPermission
	}
	info, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	root := info.Info.DockerRootDir

	config, err := readStoredConfig(root, digest.Digest(details.ID))
	if err != nil {
		return nil, err
	}
	image := &cache.Image{Config: cache.BytesBlob(types.OCIConfigJSON, config)}
	for i, chainID := range chainIDs(details.DiffIDs) {
		layer, err := findStoredLayer(root, chainID, details.DiffIDs[i])
		if err != nil {
			return nil, err
		}
		image.Layers = append(image.Layers, cache.Blob{Open: layer.open})
	}
	return image, nil
}

// readStoredConfig returns the config of an image, whose ID is the config's digest.
func readStoredConfig(root string, id digest.Digest) ([]byte, error) {
	if err := id.Validate(); err != nil {
		return nil, err
	}
	config, err := os.ReadFile(filepath.Join(root, "image/overlay2/imagedb/content/sha256", id.Encoded()))
	if err != nil {
		return nil, err
	}
	if digest.FromBytes(config) != id {
		return nil, cache.ErrCorrupt
	}
	return config, nil
}

// chainIDs returns the chain ID of each layer, which identifies it together with all the layers below it.
func chainIDs(diffIDs []v1.Hash) []v1.Hash {
	chain := make([]v1.Hash, len(diffIDs))
	for i, diffID := range diffIDs {
		if i == 0 {
			chain[i] = diffID
		} else {
			chain[i] = cache.Hash([]byte(chain[i-1].String() + " " + diffID.String()))
		}
	}
	return chain
}

// storedLayer is a layer as the engine keeps it.
type storedLayer struct {
	diffID   digest.Digest
	filesDir string // the unpacked files
	tarSplit string // the rest of the tar stream: headers and padding
}

func findStoredLayer(root string, chainID, diffID v1.Hash) (storedLayer, error) {
	recordDir := filepath.Join(root, "image/overlay2/layerdb/sha256", chainID.Hex)
	cacheID, err := os.ReadFile(filepath.Join(recordDir, "cache-id"))
	if err != nil {
		return storedLayer{}, err
	}
	layer := storedLayer{
		diffID:   digest.Digest(diffID.String()),
		filesDir: filepath.Join(root, "overlay2", string(cacheID), "diff"),
		tarSplit: filepath.Join(recordDir, "tar-split.json.gz"),
	}
	for _, path := range []string{layer.tarSplit, layer.filesDir} {
		if _, err := os.Stat(path); err != nil {
			return storedLayer{}, err
		}
	}
	return layer, nil
}

// open returns the layer's tar stream, which ends in an error unless it has the diff ID.
func (l storedLayer) open(context.Context) (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() {
		if err := l.writeVerified(w); err != nil {
			w.CloseWithError(fmt.Errorf("reading layer %s from the engine's folder: %w", l.diffID, err))
			return
		}
		w.Close()
	}()
	return r, nil
}

func (l storedLayer) writeVerified(w io.Writer) error {
	verifier := l.diffID.Verifier()
	if err := l.writeTar(io.MultiWriter(verifier, w)); err != nil {
		return err
	}
	if !verifier.Verified() {
		return cache.ErrCorrupt
	}
	return nil
}

// writeTar reassembles the tar stream. tar-split's own assembler would also compute a checksum of each file,
// which the layer's digest makes needless.
func (l storedLayer) writeTar(w io.Writer) error {
	file, err := os.Open(l.tarSplit)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return err
	}

	entries := storage.NewJSONUnpacker(text)
	out := bufio.NewWriterSize(w, copyBufferSize)
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return out.Flush()
		}
		if err != nil {
			return err
		}
		if err := l.writeEntry(out, entry); err != nil {
			return err
		}
	}
}

// writeEntry writes what an entry of tar-split stands for: raw bytes of the stream, or a file's content.
func (l storedLayer) writeEntry(w io.Writer, entry *storage.Entry) error {
	if entry.Type == storage.SegmentType {
		_, err := w.Write(entry.Payload)
		return err
	}
	if entry.Size <= 0 {
		return nil
	}

	file, err := os.Open(filepath.Join(l.filesDir, entry.GetName()))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(w, file, entry.Size)
	return err
}
