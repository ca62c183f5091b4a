package cache

import (
	"encoding/json"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Document is the JSON of a manifest or an index. Only a manifest has a Config.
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

// ParseDocument parses a manifest or an index.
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
	if doc.MediaType == "" {
		// The field is optional in OCI's formats.
		if doc.Config == nil {
			doc.MediaType = types.OCIImageIndex
		} else {
			doc.MediaType = types.OCIManifestSchema1
		}
	}
	return doc, nil
}

// References returns the descriptors of the document's config, layers and manifests.
func (d Document) References() []v1.Descriptor {
	if d.Config == nil {
		return slices.Concat(d.Manifests, d.Layers)
	}
	return slices.Concat([]v1.Descriptor{*d.Config}, d.Layers, d.Manifests)
}
