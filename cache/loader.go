package cache

import (
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// A Loader builds an Image from the manifests and blobs of a registry, a layout or an archive.
type Loader struct {
	// ReadManifest returns the bytes of a manifest or an index.
	ReadManifest func(v1.Descriptor) ([]byte, error)
	// Blob returns a config or a layer, without reading it.
	Blob func(v1.Descriptor) Blob
}

// Load reads and parses a manifest, or an index and the manifests in it.
func (l Loader) Load(descriptor v1.Descriptor) (*Image, error) {
	raw, err := l.ReadManifest(descriptor)
	if err != nil {
		return nil, err
	}
	return l.Parse(raw)
}

// Parse is Load for a manifest or an index that the caller has read already.
func (l Loader) Parse(raw []byte) (*Image, error) {
	doc, err := ParseDocument(raw)
	if err != nil {
		return nil, err
	}
	if doc.Config != nil || len(doc.Manifests) == 0 {
		return l.manifest(raw, doc)
	}

	index := newImage(raw, doc)
	for _, descriptor := range doc.Manifests {
		child, err := l.loadChild(descriptor)
		if err != nil {
			return nil, err
		}
		index.Children = append(index.Children, child)
	}
	return index, nil
}

// loadChild loads an entry of an index. Nested indexes are refused.
func (l Loader) loadChild(descriptor v1.Descriptor) (*Image, error) {
	raw, err := l.ReadManifest(descriptor)
	if err != nil {
		return nil, err
	}
	doc, err := ParseDocument(raw)
	if err != nil {
		return nil, err
	}
	child, err := l.manifest(raw, doc)
	if err != nil {
		return nil, err
	}
	child.Platform = descriptor.Platform
	child.Listing = descriptor.Annotations
	return child, nil
}

// manifest returns the image of a document that must be a manifest.
func (l Loader) manifest(raw []byte, doc Document) (*Image, error) {
	if doc.Config == nil {
		return nil, fmt.Errorf("%s is neither an image nor an index of images", Hash(raw))
	}
	image := newImage(raw, doc)
	image.Config = l.Blob(*doc.Config)
	for _, layer := range doc.Layers {
		image.Layers = append(image.Layers, l.Blob(layer))
	}
	return image, nil
}

// newImage fills in the fields that manifests and indexes have in common.
func newImage(raw []byte, doc Document) *Image {
	return &Image{
		Raw:          raw,
		MediaType:    doc.MediaType,
		Annotations:  doc.Annotations,
		ArtifactType: doc.ArtifactType,
		Subject:      doc.Subject,
	}
}
