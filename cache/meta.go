package cache

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/imgkey/imgkey/hashing"
)

// The annotations are a stored format: see docs/formats.md.
const (
	annotationKey        = "imgkey.key"
	annotationInputs     = "imgkey.inputs"
	annotationVariant    = "imgkey.variant"
	annotationDetermined = "imgkey.from-commit"
	annotationAliases    = "imgkey.aliases"
	annotationSource     = "org.opencontainers.image.source"
	annotationRevision   = "org.opencontainers.image.revision"
	annotationCreated    = "org.opencontainers.image.created"

	// MountedFrom is set on a layer that is shared with a base, to the base's repository.
	MountedFrom = "imgkey.mounted-from"
	// FilesOf is set on a file list, to the digest of the manifest that it describes.
	FilesOf = "imgkey.files-of"
)

// Meta is what an image records that later commands cannot work out.
type Meta struct {
	Key        hashing.Key     `json:"key"`
	Variant    string          `json:"variant,omitempty"`
	Inputs     hashing.Summary `json:"inputs,omitempty"`
	Source     string          `json:"source,omitempty"` // the repository that it was published from
	Revision   string          `json:"revision,omitempty"`
	Published  time.Time       `json:"published"`
	FromCommit bool            `json:"fromCommit"`        // Revision alone determines Key
	Aliases    []string        `json:"aliases,omitempty"` // regular expressions for its extra tags
}

// ReadMeta reads annotations. The key is empty for an image that is not imgkey's.
// An annotation that does not parse counts as absent, which errs towards keeping the image.
func ReadMeta(annotations map[string]string) Meta {
	meta := ReadMetaWithoutInputs(annotations)
	_ = json.Unmarshal([]byte(annotations[annotationInputs]), &meta.Inputs)
	return meta
}

// ReadMetaWithoutInputs is ReadMeta less its one large part, for a caller that holds thousands.
func ReadMetaWithoutInputs(annotations map[string]string) Meta {
	meta := Meta{
		Key: hashing.Key(annotations[annotationKey]), Variant: annotations[annotationVariant],
		Source: annotations[annotationSource], Revision: annotations[annotationRevision],
		FromCommit: annotations[annotationDetermined] == "true",
	}
	meta.Published, _ = time.Parse(time.RFC3339, annotations[annotationCreated])
	_ = json.Unmarshal([]byte(annotations[annotationAliases]), &meta.Aliases)
	return meta
}

// Meta reads the image's annotations.
func (i *Image) Meta() Meta { return ReadMeta(i.Annotations) }

// Annotations returns what ReadMeta reads.
func (m Meta) Annotations() map[string]string {
	text := func(data []byte, _ error) string { return string(data) } // Strings always marshal.
	annotations := map[string]string{
		annotationKey: string(m.Key), annotationVariant: m.Variant,
		annotationSource: m.Source, annotationRevision: m.Revision,
		annotationCreated:    m.Published.UTC().Format(time.RFC3339Nano),
		annotationDetermined: strconv.FormatBool(m.FromCommit),
		annotationInputs:     text(json.Marshal(m.Inputs)),
		annotationAliases:    text(json.Marshal(m.Aliases)),
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" || value == "null" })
	return annotations
}

// Annotated returns the image with meta on its manifest, and on each manifest of an index.
func (i *Image) Annotated(meta Meta) *Image {
	image := *i
	image.Annotations = meta.Annotations()
	image.Children, meta.Inputs = nil, nil
	for _, child := range i.Children {
		image.Children = append(image.Children, child.Annotated(meta))
	}
	return image.Sealed()
}

// CheckKey refuses an image that sits under the tag of a key that is not its own.
func CheckKey(ref Ref, recorded hashing.Key) error {
	tag := ParseTag(ref.Tag)
	switch {
	case tag.Kind != KeyTag || tag.ID == recorded.Short():
		return nil
	case recorded == "":
		recorded = "none"
	}
	return fmt.Errorf("%s records the key %s, not the one in its tag: something other than imgkey put it there; "+
		"replace it with `imgkey resolve --force`", ref, recorded)
}
