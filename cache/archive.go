package cache

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Names of the OCI image layout.
const (
	LayoutMarker  = "oci-layout"
	LayoutVersion = `{"imageLayoutVersion":"1.0.0"}`
	LayoutIndex   = "index.json"
	LayoutRefName = "org.opencontainers.image.ref.name"
)

// LayoutPath returns where a blob is in an OCI image layout.
func LayoutPath(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

// WriteArchive writes an OCI archive that `docker load` reads too.
func WriteArchive(ctx context.Context, w io.Writer, ref Ref, image *Image) error {
	top := image.Descriptor()
	top.Annotations = map[string]string{LayoutRefName: ref.String(), "io.containerd.image.name": ref.String()}
	index, err := json.Marshal(Document{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{top}})
	if err != nil {
		return err
	}
	first := image.Manifests()[0]
	forDocker := tarball.Descriptor{Config: LayoutPath(first.Config.Digest), RepoTags: []string{ref.String()}, Layers: []string{}}
	for _, layer := range first.Layers {
		forDocker.Layers = append(forDocker.Layers, LayoutPath(layer.Digest))
	}
	dockerManifest, err := json.Marshal(tarball.Manifest{forDocker})
	if err != nil {
		return err
	}

	archive := tar.NewWriter(w)
	add := func(name string, blob Blob) {
		if err == nil {
			err = addToArchive(ctx, archive, name, blob)
		}
	}
	add(LayoutMarker, BytesBlob("", []byte(LayoutVersion)))
	add(LayoutIndex, BytesBlob("", index))
	add("manifest.json", BytesBlob("", dockerManifest))
	for _, manifest := range append([]*Image{image}, image.Children...) {
		add(LayoutPath(manifest.Digest()), BytesBlob(manifest.MediaType, manifest.Raw))
	}
	for _, blob := range image.Blobs() {
		add(LayoutPath(blob.Digest), blob)
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

func addToArchive(ctx context.Context, archive *tar.Writer, name string, blob Blob) error {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: blob.Size}); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}
