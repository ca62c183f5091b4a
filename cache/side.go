package cache

import (
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// emptyTarSize is the size of a tar archive with no entries.
const emptyTarSize = 1024

// SideObject returns the manifest of something that is kept beside images and never run, such as a lease or a file
// list. It has the shape of an image, the only one that every registry takes: some refuse a manifest with no layer,
// and Quay refuses a config that lacks a platform or a rootfs.
func SideObject(annotations map[string]string, layers ...Blob) *Image {
	if len(layers) == 0 {
		layers = []Blob{BytesBlob(types.OCIUncompressedLayer, make([]byte, emptyTarSize))}
	}
	config := sideConfig{OS: "unknown", Architecture: "unknown", RootFS: v1.RootFS{Type: "layers"}}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	raw, _ := json.Marshal(config) // It holds only strings.
	return Image{
		MediaType:   types.OCIManifestSchema1,
		Annotations: annotations,
		Config:      BytesBlob(types.OCIConfigJSON, raw),
		Layers:      layers,
	}.Sealed()
}

type sideConfig struct {
	Architecture string    `json:"architecture"`
	OS           string    `json:"os"`
	RootFS       v1.RootFS `json:"rootfs"`
}
