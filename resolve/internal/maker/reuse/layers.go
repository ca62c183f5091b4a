package reuse

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
)

// layerSize keeps an upload well within any registry's limits, and lets a builder fetch several at once.
const layerSize = 512 << 20

type layers struct {
	blobs   []cache.Blob
	diffIDs []v1.Hash
}

// pack writes a change as layers in dir.
func (c Carrier) pack(ctx context.Context, change *change, dir string) (layers, error) {
	var packed layers
	if change.isEmpty() {
		return packed, nil
	}
	deleted, rest := change.deleted, change.written
	for {
		n, size := 0, int64(0)
		for ; n < len(rest) && size < layerSize; n++ {
			size += rest[n].header.Size
		}
		members := slices.Concat(change.folders, rest[:n])
		err := c.addLayer(ctx, &packed, dir, func(w *tar.Writer) error { return writeMembers(w, members, deleted) })
		deleted, rest = nil, rest[n:]
		if err != nil || len(rest) == 0 {
			return packed, err
		}
	}
}

func writeMembers(w *tar.Writer, members []*member, deleted []string) error {
	for _, m := range members {
		header := m.header
		header.Name = path.Join(filesDir, header.Name)
		header.Format = tar.FormatUnknown
		if err := w.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := io.Copy(w, io.NewSectionReader(m.content, 0, header.Size)); err != nil {
			return err
		}
	}
	for _, name := range deleted {
		whiteout := path.Join(filesDir, path.Dir(name), whiteoutPrefix+path.Base(name))
		if err := w.WriteHeader(&tar.Header{Name: whiteout, Mode: 0o644}); err != nil {
			return err
		}
	}
	return nil
}

func (c Carrier) addLayer(ctx context.Context, to *layers, dir string, write func(*tar.Writer) error) error {
	content, w := io.Pipe()
	defer content.Close()
	diffID := digest.SHA256.Digester()
	go func() {
		archive := tar.NewWriter(io.MultiWriter(diffID.Hash(), w))
		err := write(archive)
		if err == nil {
			err = archive.Close()
		}
		w.CloseWithError(err)
	}()
	blob, err := pack.Options{Dir: dir, Compression: c.Compression}.Layer(ctx, v1.Hash{}, content)
	if err != nil {
		return err
	}
	to.blobs = append(to.blobs, blob)
	to.diffIDs = append(to.diffIDs, v1.Hash{Algorithm: "sha256", Hex: diffID.Digest().Encoded()})
	return nil
}

// image puts the list of a mount's files on top of their layers.
func (c Carrier) image(ctx context.Context, blobs []cache.Blob, files *contents, dir string) (*cache.Image, error) {
	all := layers{blobs: blobs, diffIDs: slices.Clone(files.DiffIDs)}
	text, _ := json.Marshal(files) // It holds only strings and numbers.
	err := c.addLayer(ctx, &all, dir, func(w *tar.Writer) error {
		if err := w.WriteHeader(&tar.Header{Name: contentsFile, Mode: 0o644, Size: int64(len(text))}); err != nil {
			return err
		}
		_, err := w.Write(text)
		return err
	})
	if err != nil {
		return nil, err
	}
	config, _ := json.Marshal(v1.ConfigFile{ // So does this.
		OS:           c.Platform.OS,
		Architecture: c.Platform.Architecture,
		Variant:      c.Platform.Variant,
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: all.diffIDs},
	})
	return cache.Image{
		MediaType: types.OCIManifestSchema1,
		Config:    cache.BytesBlob(types.OCIConfigJSON, config),
		Layers:    all.blobs,
	}.Sealed(), nil
}
