package build

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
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
	file, err := os.Create(filepath.Join(r.Dir, "layer.tar"))
	if err != nil {
		return nil, err
	}
	sum, buffered := digest.SHA256.Digester(), bufio.NewWriter(file)
	if err := errors.Join(a.writeTar(ctx, tree, io.MultiWriter(buffered, sum.Hash())), buffered.Flush(), file.Close()); err != nil {
		return nil, err
	}
	image := assembled{layer: file.Name(), diffID: v1.Hash{Algorithm: "sha256", Hex: sum.Digest().Encoded()}}
	created := v1.Time{Time: dockerctx.StagedTime}
	var history []v1.History
	for _, arg := range r.Analysis.Bundle.Args {
		history = append(history, v1.History{Created: created, CreatedBy: "ARG " + arg, EmptyLayer: true})
	}
	image.config, err = json.Marshal(v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant, Created: created,
		Config:  v1.Config{Env: r.Analysis.Bundle.Env, Labels: r.Analysis.Bundle.Labels, WorkingDir: "/"},
		RootFS:  v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{image.diffID}},
		History: append(history, v1.History{Created: created, CreatedBy: "imgkey layer " + image.diffID.String()}),
	})
	if err != nil {
		return nil, err
	}
	return partial.UncompressedToImage(image)
}

func (a assembly) writeTar(ctx context.Context, tree dockerctx.Tree, w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		file := a[name]
		header := &tar.Header{Name: name, Mode: int64(file.Kind.Mode()), ModTime: dockerctx.StagedTime, Size: file.Stamp.Size}
		switch file.Kind {
		case dockerctx.Folder:
			header.Typeflag, header.Name = tar.TypeDir, name+"/"
		case dockerctx.Link:
			header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, file.Target, 0o777
		}
		if err := errors.Join(context.Cause(ctx), archive.WriteHeader(header)); err != nil {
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
