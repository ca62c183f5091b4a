package cache

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image is a manifest with its blobs, or an index with its manifests. Treat it as immutable.
type Image struct {
	Raw          []byte // the JSON of the manifest or the index
	MediaType    types.MediaType
	Annotations  map[string]string
	ArtifactType string
	Subject      *v1.Descriptor // the manifest that this one refers to

	// Only a manifest has these.
	Config Blob
	Layers []Blob

	// Only an index has these.
	Children []*Image

	// These come from a manifest's entry in its index.
	Platform *v1.Platform
	Listing  map[string]string // the entry's annotations
}

// Sealed returns a copy of the image whose Raw is encoded from its other fields.
func (i Image) Sealed() *Image {
	doc := Document{
		SchemaVersion: 2,
		MediaType:     i.MediaType,
		ArtifactType:  i.ArtifactType,
		Subject:       i.Subject,
		Annotations:   i.Annotations,
	}
	if i.Children == nil {
		doc.Config = &i.Config.Descriptor
		doc.Layers = []v1.Descriptor{} // A manifest must have the field, even if it is empty.
	}
	for _, layer := range i.Layers {
		doc.Layers = append(doc.Layers, layer.Descriptor)
	}
	for _, child := range i.Children {
		doc.Manifests = append(doc.Manifests, child.Descriptor())
	}
	i.Raw, _ = json.Marshal(doc) // Strings and numbers always marshal.
	return &i
}

// Combine returns the only image, or an index of several.
func Combine(images []*Image) *Image {
	if len(images) == 1 {
		return images[0]
	}
	index := Image{MediaType: types.OCIImageIndex, Children: images}
	if images[0].MediaType == types.DockerManifestSchema2 {
		index.MediaType = types.DockerManifestList
	}
	return index.Sealed()
}

// Digest returns the digest of the manifest or the index.
func (i *Image) Digest() v1.Hash {
	return Hash(i.Raw)
}

// Descriptor returns the image's entry for an index.
func (i *Image) Descriptor() v1.Descriptor {
	return v1.Descriptor{
		MediaType:   i.MediaType,
		Size:        int64(len(i.Raw)),
		Digest:      i.Digest(),
		Platform:    i.Platform,
		Annotations: i.Listing,
	}
}

// Manifests returns the children of an index, or else the image itself.
func (i *Image) Manifests() []*Image {
	if i.Children != nil {
		return i.Children
	}
	return []*Image{i}
}

// Blobs returns every layer and config, without duplicates.
func (i *Image) Blobs() []Blob {
	var blobs []Blob
	seen := map[v1.Hash]bool{}
	add := func(blob Blob) {
		if !seen[blob.Digest] {
			seen[blob.Digest] = true
			blobs = append(blobs, blob)
		}
	}
	for _, manifest := range i.Manifests() {
		for _, layer := range manifest.Layers {
			add(layer)
		}
		add(manifest.Config)
	}
	return blobs
}

// Size returns the total size of the blobs.
func (i *Image) Size() int64 {
	var total int64
	for _, blob := range i.Blobs() {
		total += blob.Size
	}
	return total
}

// For returns an index's manifest for a platform. An image that is no index is returned for any platform.
func (i *Image) For(platform string) (*Image, error) {
	want, err := v1.ParsePlatform(platform)
	if err != nil {
		return nil, err
	}
	if i.Children == nil {
		return i, nil
	}

	var have []string
	for _, child := range i.Children {
		if child.Platform == nil {
			continue
		}
		if child.Platform.Satisfies(*want) {
			return child, nil
		}
		have = append(have, child.Platform.String())
	}
	return nil, fmt.Errorf("the image is for %s, not %s: choose with --platform", strings.Join(have, " and "), platform)
}

// ConfigFile reads a manifest's config, which must list as many layers as the manifest does.
func (i *Image) ConfigFile(ctx context.Context) (*v1.ConfigFile, error) {
	raw, err := i.Config.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	var config v1.ConfigFile
	if err := json.Unmarshal(raw, &config); err != nil {
		return nil, fmt.Errorf("reading the config %s: %w", i.Config.Digest, err)
	}
	if len(config.RootFS.DiffIDs) != len(i.Layers) {
		return nil, fmt.Errorf("the config %s does not list the layers of its manifest", i.Config.Digest)
	}
	return &config, nil
}
