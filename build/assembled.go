package build

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/imgkey/imgkey/dockerctx"
)

// assembled is an image of one layer, which is a tar file on disk.
type assembled struct {
	config []byte
	layer  string
	diffID v1.Hash
}

func (a assembled) RawConfigFile() ([]byte, error)                           { return a.config, nil }
func (a assembled) MediaType() (types.MediaType, error)                      { return types.OCIManifestSchema1, nil }
func (a assembled) LayerByDiffID(v1.Hash) (partial.UncompressedLayer, error) { return a, nil }
func (a assembled) DiffID() (v1.Hash, error)                                 { return a.diffID, nil }
func (a assembled) Uncompressed() (io.ReadCloser, error)                     { return os.Open(a.layer) }

// image writes the layer. Nothing in it or in the config depends on when or where, so one key gives one image.
func (a assembly) image(ctx context.Context, tree dockerctx.Tree, r Request) (v1.Image, error) {
	platform, err := v1.ParsePlatform(r.Platform)
	if err != nil {
		return nil, err
	}
	image := assembled{layer: r.path("layer.tar")}
	image.diffID, err = a.writeLayer(ctx, tree, image.layer)
	if err != nil {
		return nil, err
	}

	created := v1.Time{Time: dockerctx.StagedTime}
	var history []v1.History
	for _, arg := range r.Analysis.Bundle.Args {
		history = append(history, v1.History{Created: created, CreatedBy: "ARG " + arg, EmptyLayer: true})
	}
	image.config, err = json.Marshal(v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		Variant:      platform.Variant,
		Created:      created,
		Config:       v1.Config{Env: r.Analysis.Bundle.Env, Labels: r.Analysis.Bundle.Labels, WorkingDir: "/"},
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{image.diffID}},
		History:      append(history, v1.History{Created: created, CreatedBy: "imgkey layer " + image.diffID.String()}),
	})
	if err != nil {
		return nil, err
	}
	return partial.UncompressedToImage(image)
}

// writeLayer returns the digest of what it has written.
func (a assembly) writeLayer(ctx context.Context, tree dockerctx.Tree, path string) (v1.Hash, error) {
	file, err := os.Create(path)
	if err != nil {
		return v1.Hash{}, err
	}
	defer file.Close()
	sum := digest.SHA256.Digester()
	buffered := bufio.NewWriter(file)
	if err := a.writeTar(ctx, tree, io.MultiWriter(buffered, sum.Hash())); err != nil {
		return v1.Hash{}, err
	}
	if err := buffered.Flush(); err != nil {
		return v1.Hash{}, err
	}
	return v1.Hash{Algorithm: "sha256", Hex: sum.Digest().Encoded()}, file.Close()
}

func (a assembly) writeTar(ctx context.Context, tree dockerctx.Tree, w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		file := a[name]
		header := &tar.Header{
			Name:    name,
			Mode:    int64(file.mode()),
			ModTime: dockerctx.StagedTime,
			Size:    file.Stamp.Size,
		}
		switch file.Kind {
		case dockerctx.Pipe:
			header.Typeflag = tar.TypeFifo
		case dockerctx.Folder:
			header.Typeflag = tar.TypeDir
			header.Name += "/"
		case dockerctx.Link:
			header.Typeflag = tar.TypeSymlink
			header.Linkname = file.Target
			header.Mode = 0o777
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if file.HasContent() {
			if err := copyFrom(tree, file.from, archive); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

func copyFrom(tree dockerctx.Tree, name string, w io.Writer) error {
	content, err := tree.Open(name)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}
