package cache

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgkey/imgkey/hashing"
)

// The annotations are a stored format: see docs/how-it-works/formats.md.
const (
	annotationKey         = "imgkey.key"
	annotationInputs      = "imgkey.inputs"
	annotationVariant     = "imgkey.variant"
	annotationDetermined  = "imgkey.from-commit"
	annotationAliases     = "imgkey.aliases"
	annotationProject     = "imgkey.project"
	annotationInheritable = "imgkey.inheritable"
	annotationGenerated   = "imgkey.generated"
	annotationBuilt       = "imgkey.built"
	annotationParents     = "imgkey.parents"
	annotationSteps       = "imgkey.steps"
	annotationSource      = "org.opencontainers.image.source"
	annotationRevision    = "org.opencontainers.image.revision"
	annotationCreated     = "org.opencontainers.image.created"

	// MountedFrom is set on a layer that is shared with a base, to the base's repository.
	MountedFrom = "imgkey.mounted-from"
	// FilesOf is set on a file list, to the digest of the manifest that it describes.
	FilesOf = "imgkey.files-of"
)

// displaced is where imgkey's value of a standard annotation goes, when the image has a value of its own there.
var displaced = map[string]string{annotationSource: "imgkey.source", annotationRevision: "imgkey.revision", annotationCreated: "imgkey.published"}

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

	// Images of the first release have none of the rest.

	Project     string   `json:"project,omitempty"`     // the project's folder in Source
	Inheritable bool     `json:"inheritable,omitempty"` // it read no file that only someone's own machine had
	Generated   []string `json:"generated,omitempty"`   // digests of the names of the files that CI made for it
	// Built stays the same when the image is copied, and so tells one build of a key from another.
	Built   time.Time                 `json:"built,omitzero"`
	Parents map[hashing.Key]time.Time `json:"parents,omitempty"` // the builds that it was built on
	Steps   []string                  `json:"steps,omitempty"`   // short digests of its Dockerfile's instructions
}

// BuildTime is Built, or the nearest to it that the image records.
func (m Meta) BuildTime() time.Time {
	if m.Built.IsZero() {
		return m.Published
	}
	return m.Built
}

// ReadMeta reads annotations. The key is empty for an image that is not imgkey's.
// An annotation that does not parse counts as absent, which errs towards keeping the image.
func ReadMeta(annotations map[string]string) Meta {
	meta := ReadMetaWithoutInputs(annotations)
	_ = json.Unmarshal([]byte(annotations[annotationInputs]), &meta.Inputs)
	meta.Steps = slices.Collect(strings.FieldsSeq(annotations[annotationSteps]))
	return meta
}

// ReadMetaWithoutInputs is ReadMeta less its one large part, for a caller that holds thousands.
func ReadMetaWithoutInputs(annotations map[string]string) Meta {
	standard := func(name string) string {
		if value, moved := annotations[displaced[name]]; moved {
			return value
		}
		return annotations[name]
	}
	meta := Meta{
		Key: hashing.Key(annotations[annotationKey]), Variant: annotations[annotationVariant],
		Source: standard(annotationSource), Revision: standard(annotationRevision), Project: annotations[annotationProject],
		FromCommit: annotations[annotationDetermined] == "true", Inheritable: annotations[annotationInheritable] == "true",
	}
	meta.Published, _ = time.Parse(time.RFC3339, standard(annotationCreated))
	meta.Built, _ = time.Parse(time.RFC3339, annotations[annotationBuilt])
	_ = json.Unmarshal([]byte(annotations[annotationAliases]), &meta.Aliases)
	_ = json.Unmarshal([]byte(annotations[annotationGenerated]), &meta.Generated)
	_ = json.Unmarshal([]byte(annotations[annotationParents]), &meta.Parents)
	return meta
}

// Meta reads the image's annotations.
func (i *Image) Meta() Meta { return ReadMeta(i.Annotations) }

// Annotations returns what ReadMeta reads.
func (m Meta) Annotations() map[string]string {
	text := func(data []byte, _ error) string { return string(data) } // Strings and times always marshal.
	annotations := map[string]string{
		annotationKey: string(m.Key), annotationVariant: m.Variant,
		annotationSource: m.Source, annotationRevision: m.Revision, annotationProject: m.Project,
		annotationCreated:    m.Published.UTC().Format(time.RFC3339Nano),
		annotationDetermined: strconv.FormatBool(m.FromCommit),
		annotationInputs:     text(json.Marshal(m.Inputs)),
		annotationSteps:      strings.Join(m.Steps, " "),
		annotationAliases:    text(json.Marshal(m.Aliases)),
		annotationGenerated:  text(json.Marshal(m.Generated)),
		annotationParents:    text(json.Marshal(m.Parents)),
	}
	if m.Inheritable {
		annotations[annotationInheritable] = "true"
	}
	if !m.Built.IsZero() {
		annotations[annotationBuilt] = m.Built.UTC().Format(time.RFC3339Nano)
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" || value == "null" })
	return annotations
}

// Annotated returns the image with meta on its manifest, and on each manifest of an index, in place of any earlier
// record. The annotations that others gave it stay.
func (i *Image) Annotated(meta Meta) *Image {
	image, ours := *i, meta.Annotations()
	image.Annotations = othersOf(i.Annotations)
	for name, elsewhere := range displaced {
		if _, taken := image.Annotations[name]; taken {
			ours[elsewhere] = ours[name]
			delete(ours, name)
		}
	}
	maps.Copy(image.Annotations, ours)
	image.Children, meta.Inputs, meta.Steps = nil, nil, nil
	for _, child := range i.Children {
		image.Children = append(image.Children, child.Annotated(meta))
	}
	return image.Sealed()
}

// othersOf returns the annotations that are no part of imgkey's record.
func othersOf(annotations map[string]string) map[string]string {
	others := map[string]string{}
	for name, value := range annotations {
		_, moved := annotations[displaced[name]]
		standardOfOurs := displaced[name] != "" && annotations[annotationKey] != "" && !moved
		if !standardOfOurs && !strings.HasPrefix(name, "imgkey.") {
			others[name] = value
		}
	}
	return others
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
