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

// DockerManifest is the file that lists the images in an archive of `docker save` or for `docker load`.
const DockerManifest = "manifest.json"

// containerdImageName is the annotation from which containerd takes an imported image's name.
const containerdImageName = "io.containerd.image.name"

// LayoutPath returns where a blob is in an OCI image layout.
func LayoutPath(digest v1.Hash) string {
	return "blobs/" + digest.Algorithm + "/" + digest.Hex
}

// WriteArchive writes an OCI archive that `docker load` reads too.
func WriteArchive(ctx context.Context, w io.Writer, ref Ref, image *Image) error {
	index, err := layoutIndexOf(ref, image)
	if err != nil {
		return err
	}
	dockerManifest, err := dockerManifestOf(ref, image.Manifests()[0])
	if err != nil {
		return err
	}

	files := []archiveFile{
		{name: LayoutMarker, content: BytesBlob("", []byte(LayoutVersion))},
		{name: LayoutIndex, content: BytesBlob("", index)},
		{name: DockerManifest, content: BytesBlob("", dockerManifest)},
		blobFile(BytesBlob(image.MediaType, image.Raw)),
	}
	for _, child := range image.Children {
		files = append(files, blobFile(BytesBlob(child.MediaType, child.Raw)))
	}
	for _, blob := range image.Blobs() {
		files = append(files, blobFile(blob))
	}
	return writeTar(ctx, w, files)
}

// layoutIndexOf returns the index.json of a layout that holds one image.
func layoutIndexOf(ref Ref, image *Image) ([]byte, error) {
	descriptor := image.Descriptor()
	descriptor.Annotations = map[string]string{
		LayoutRefName:       ref.String(),
		containerdImageName: ref.String(),
	}
	return json.Marshal(Document{
		SchemaVersion: 2,
		MediaType:     types.OCIImageIndex,
		Manifests:     []v1.Descriptor{descriptor},
	})
}

// dockerManifestOf returns the manifest.json of an archive that holds one image.
func dockerManifestOf(ref Ref, manifest *Image) ([]byte, error) {
	layers := make([]string, len(manifest.Layers))
	for i, layer := range manifest.Layers {
		layers[i] = LayoutPath(layer.Digest)
	}
	return json.Marshal(tarball.Manifest{{
		Config:   LayoutPath(manifest.Config.Digest),
		RepoTags: []string{ref.String()},
		Layers:   layers,
	}})
}

type archiveFile struct {
	name    string
	content Blob
}

func blobFile(blob Blob) archiveFile {
	return archiveFile{name: LayoutPath(blob.Digest), content: blob}
}

func writeTar(ctx context.Context, w io.Writer, files []archiveFile) error {
	archive := tar.NewWriter(w)
	for _, file := range files {
		if err := file.writeTo(ctx, archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (f archiveFile) writeTo(ctx context.Context, archive *tar.Writer) error {
	content, err := f.content.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()

	header := &tar.Header{Name: f.name, Mode: 0o644, Size: f.content.Size}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}
