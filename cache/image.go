package cache

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image is a manifest with its blobs, or an index with its manifests. Treat it as immutable.
type Image struct {
	Raw         []byte
	MediaType   types.MediaType
	Annotations map[string]string
	Config      Blob
	Layers      []Blob
	Children    []*Image
	Platform    *v1.Platform // of a child

	ArtifactType string
	Subject      *v1.Descriptor    // the manifest that this one is about
	Listing      map[string]string // of a child: the annotations of its entry in the index
}

// Document is the JSON of a manifest or an index.
type Document struct {
	SchemaVersion int               `json:"schemaVersion"`
	MediaType     types.MediaType   `json:"mediaType,omitempty"`
	ArtifactType  string            `json:"artifactType,omitempty"`
	Config        *v1.Descriptor    `json:"config,omitempty"`
	Layers        []v1.Descriptor   `json:"layers,omitzero"`
	Manifests     []v1.Descriptor   `json:"manifests,omitzero"`
	Subject       *v1.Descriptor    `json:"subject,omitempty"`
	Annotations   map[string]string `json:"annotations,omitempty"`
}

// ParseDocument reads a manifest or an index.
func ParseDocument(raw []byte) (Document, error) {
	var doc Document
	if err := json.Unmarshal(raw, &doc); err != nil {
		return Document{}, fmt.Errorf("reading a manifest: %w", err)
	}
	for _, d := range doc.References() {
		if d.Digest.Algorithm != "sha256" || d.Size < 0 {
			return Document{}, fmt.Errorf("a manifest refers to %q of %d bytes, which cannot be", d.Digest, d.Size)
		}
	}
	if doc.MediaType == "" && doc.Config == nil {
		doc.MediaType = types.OCIImageIndex
	} else if doc.MediaType == "" {
		doc.MediaType = types.OCIManifestSchema1
	}
	return doc, nil
}

// References returns all that the document points to.
func (d Document) References() []v1.Descriptor {
	if d.Config == nil {
		return slices.Concat(d.Manifests, d.Layers)
	}
	return slices.Concat([]v1.Descriptor{*d.Config}, d.Layers, d.Manifests)
}

// Source reads what a manifest refers to, from wherever it is kept.
type Source struct {
	Manifest func(v1.Descriptor) ([]byte, error)
	Blob     func(v1.Descriptor) Blob
}

// Parse reads a manifest, or an index and the manifests in it.
func (s Source) Parse(raw []byte) (*Image, error) { return s.parse(raw, false) }

// Load is Parse for a manifest that is yet to be read.
func (s Source) Load(top v1.Descriptor) (*Image, error) { return s.load(top, false) }

func (s Source) load(descriptor v1.Descriptor, inIndex bool) (*Image, error) {
	raw, err := s.Manifest(descriptor)
	if err != nil {
		return nil, err
	}
	return s.parse(raw, inIndex)
}

func (s Source) parse(raw []byte, inIndex bool) (*Image, error) {
	doc, err := ParseDocument(raw)
	if err != nil {
		return nil, err
	}
	if doc.Config == nil && (inIndex || len(doc.Manifests) == 0) {
		return nil, fmt.Errorf("%s is neither an image nor an index of images", Hash(raw))
	}
	image := &Image{Raw: raw, MediaType: doc.MediaType, Annotations: doc.Annotations, ArtifactType: doc.ArtifactType, Subject: doc.Subject}
	if doc.Config != nil {
		image.Config = s.Blob(*doc.Config)
		for _, layer := range doc.Layers {
			image.Layers = append(image.Layers, s.Blob(layer))
		}
		return image, nil
	}
	for _, descriptor := range doc.Manifests {
		child, err := s.load(descriptor, true)
		if err != nil {
			return nil, err
		}
		child.Platform, child.Listing = descriptor.Platform, descriptor.Annotations
		image.Children = append(image.Children, child)
	}
	return image, nil
}

// Sealed returns the image with Raw written afresh from its other fields.
func (i Image) Sealed() *Image {
	doc := Document{SchemaVersion: 2, MediaType: i.MediaType, Annotations: i.Annotations, ArtifactType: i.ArtifactType, Subject: i.Subject}
	if i.Children == nil {
		doc.Config, doc.Layers = &i.Config.Descriptor, []v1.Descriptor{}
	}
	for _, layer := range i.Layers {
		doc.Layers = append(doc.Layers, layer.Descriptor)
	}
	for _, child := range i.Children {
		doc.Manifests = append(doc.Manifests, child.Descriptor())
	}
	i.Raw, _ = json.Marshal(doc) // It holds only strings and numbers.
	return &i
}

// Combine returns the only image, or an index of several.
func Combine(images []*Image) *Image {
	if len(images) == 1 {
		return images[0]
	}
	if images[0].MediaType == types.DockerManifestSchema2 {
		return Image{MediaType: types.DockerManifestList, Children: images}.Sealed()
	}
	return Image{MediaType: types.OCIImageIndex, Children: images}.Sealed()
}

// Digest names the manifest.
func (i *Image) Digest() v1.Hash { return Hash(i.Raw) }

// Descriptor describes the manifest.
func (i *Image) Descriptor() v1.Descriptor {
	return v1.Descriptor{MediaType: i.MediaType, Size: int64(len(i.Raw)), Digest: i.Digest(), Platform: i.Platform, Annotations: i.Listing}
}

// Manifests returns the children of an index, or else the image itself.
func (i *Image) Manifests() []*Image {
	if i.Children != nil {
		return i.Children
	}
	return []*Image{i}
}

// Blobs returns every layer and config once.
func (i *Image) Blobs() []Blob {
	var blobs []Blob
	for _, manifest := range i.Manifests() {
		for _, blob := range slices.Concat(manifest.Layers, []Blob{manifest.Config}) {
			if !slices.ContainsFunc(blobs, func(b Blob) bool { return b.Digest == blob.Digest }) {
				blobs = append(blobs, blob)
			}
		}
	}
	return blobs
}

// Size adds up the blobs.
func (i *Image) Size() (total int64) {
	for _, blob := range i.Blobs() {
		total += blob.Size
	}
	return total
}

// For returns the manifest for a platform. A lone manifest serves for any.
func (i *Image) For(platform string) (*Image, error) {
	want, err := v1.ParsePlatform(platform)
	if err != nil {
		return nil, err
	}
	var have []string
	for _, manifest := range i.Manifests() {
		if i.Children == nil || manifest.Platform != nil && manifest.Platform.Satisfies(*want) {
			return manifest, nil
		} else if manifest.Platform != nil {
			have = append(have, manifest.Platform.String())
		}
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
