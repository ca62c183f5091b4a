package mount

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
)

// notMounted is the name of a file in the stub's layer. A container sees that layer only if nothing is mounted over
// it: after a reboot, or in an image that `docker commit` has made of a lazy container. Before any container starts,
// the engine reads its users and groups. Their paths lead through this file, so the start fails with these words.
const notMounted = "imgkey: the files of this lazy image are not mounted, run `imgkey pull` again"

// marker is a file that tells the stub's layer from every other.
type marker struct {
	name    string
	content string
}

// stubImage returns an image with the config of another, and one layer that has the marker.
func stubImage(ctx context.Context, like *cache.Image, m marker) (*cache.Image, error) {
	layer, err := stubLayer(m)
	if err != nil {
		return nil, err
	}
	original, err := like.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}

	// As raw JSON, so that settings unknown to us survive.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(original, &fields); err != nil {
		return nil, err
	}
	delete(fields, "history")
	fields["rootfs"], err = json.Marshal(v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}})
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}

	stub := cache.Image{
		MediaType: types.OCIManifestSchema1,
		Config:    cache.BytesBlob(types.OCIConfigJSON, config),
		Layers:    []cache.Blob{layer},
	}
	return stub.Sealed(), nil
}

func stubLayer(m marker) (cache.Blob, error) {
	headers := []*tar.Header{
		{Name: notMounted, Mode: 0o644},
		{Name: "etc/", Typeflag: tar.TypeDir, Mode: 0o755},
		{Name: "etc/passwd", Typeflag: tar.TypeSymlink, Linkname: "/" + notMounted + "/passwd"},
		{Name: "etc/group", Typeflag: tar.TypeSymlink, Linkname: "/" + notMounted + "/group"},
		{Name: m.name, Mode: 0o600, Size: int64(len(m.content))},
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, header := range headers {
		if err := archive.WriteHeader(header); err != nil {
			return cache.Blob{}, err
		}
	}
	if _, err := archive.Write([]byte(m.content)); err != nil {
		return cache.Blob{}, err
	}
	if err := archive.Close(); err != nil {
		return cache.Blob{}, err
	}
	return cache.BytesBlob(types.OCIUncompressedLayer, layer.Bytes()), nil
}
