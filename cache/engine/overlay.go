package engine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	"github.com/vbatts/tar-split/tar/asm"
	"github.com/vbatts/tar-split/tar/storage"

	"github.com/imgkey/imgkey/cache"
)

// inPlace reads an image where an overlay2 engine keeps it, which only a user with the engine's own rights can.
// The API would write all of it to disk before it gave a byte, base and all, and that takes longer than to publish.
// The layout is the engine's private one, so the config and every layer are checked against their digests.
func (e *Engine) inPlace(ctx context.Context, image string) (v1.Image, error) {
	info, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	root, id := info.Info.DockerRootDir, digest.Digest(e.ID(ctx, image))
	if err := id.Validate(); err != nil {
		return nil, err
	}
	raw, err := os.ReadFile(filepath.Join(root, "image/overlay2/imagedb/content/sha256", id.Encoded()))
	if err != nil || digest.FromBytes(raw) != id {
		return nil, errors.Join(err, cache.ErrCorrupt)
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	if err != nil {
		return nil, err
	}
	var layers []storedLayer
	var chain digest.Digest // names a layer by itself and all below it
	for i, diffID := range config.RootFS.DiffIDs {
		if chain = digest.FromString(chain.String() + " " + diffID.String()); i == 0 {
			chain = digest.Digest(diffID.String())
		}
		record := filepath.Join(root, "image/overlay2/layerdb/sha256", chain.Encoded())
		folder, err := os.ReadFile(filepath.Join(record, "cache-id"))
		layer := storedLayer{digest.Digest(diffID.String()), filepath.Join(record, "tar-split.json.gz"), filepath.Join(root, "overlay2", string(folder), "diff")}
		for _, path := range []string{layer.headers, layer.files} {
			if err == nil {
				_, err = os.Stat(path)
			}
		}
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	return cache.Unpacked(raw, config.RootFS.DiffIDs, func(n int) (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(layers[n].writeTar(w)) }()
		return r, nil
	})
}

// storedLayer is a layer as the engine keeps it: its files, and all else of the tar stream that they came from.
type storedLayer struct {
	diffID         digest.Digest
	headers, files string
}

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
	verifier := l.diffID.Verifier()
	out := bufio.NewWriterSize(io.MultiWriter(verifier, w), 256<<10)
	if err := errors.Join(asm.WriteOutputTarStream(storage.NewPathFileGetter(l.files), storage.NewJSONUnpacker(headers), out), out.Flush()); err != nil {
		return fmt.Errorf("reading layer %s from the engine's folder: %w", l.diffID, err)
	}
	if !verifier.Verified() {
		return fmt.Errorf("the engine's layer %s: %w", l.diffID, cache.ErrCorrupt)
	}
	return nil
}
