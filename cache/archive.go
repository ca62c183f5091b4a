package cache

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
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
	dockerManifest, err := dockerManifestOf(ref, image.Manifests()[0], 0)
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

// WritePartialArchive writes an archive for `docker load` that omits the lowest layers of a manifest.
// Docker's classic store accepts it if it has those layers already.
func WritePartialArchive(ctx context.Context, w io.Writer, ref Ref, manifest *Image, omit int) error {
	dockerManifest, err := dockerManifestOf(ref, manifest, omit)
	if err != nil {
		return err
	}
	files := []archiveFile{{name: DockerManifest, content: BytesBlob("", dockerManifest)}}
	upper := Image{Config: manifest.Config, Layers: manifest.Layers[omit:]}
	for _, blob := range upper.Blobs() {
		files = append(files, blobFile(blob))
	}
	return writeTar(ctx, w, files)
}

// OmittedLayerPath returns the path under which a partial archive lists a layer that it omits. The lowest is 0.
func OmittedLayerPath(n int) string {
	return fmt.Sprintf("omitted-layer-%d.tar", n)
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

// dockerManifestOf returns the manifest.json of an archive that holds one image, less its lowest omit layers.
func dockerManifestOf(ref Ref, manifest *Image, omit int) ([]byte, error) {
	layers := make([]string, len(manifest.Layers))
	for i, layer := range manifest.Layers {
		if i < omit {
			layers[i] = OmittedLayerPath(i)
		} else {
			layers[i] = LayoutPath(layer.Digest)
		}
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
