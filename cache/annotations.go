package cache

import (
	"encoding/json"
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
	annotationFromCommit  = "imgkey.from-commit"
	annotationAliases     = "imgkey.aliases"
	annotationProject     = "imgkey.project"
	annotationHome        = "imgkey.home"
	annotationInheritable = "imgkey.inheritable"
	annotationGenerated   = "imgkey.generated"
	annotationBuilt       = "imgkey.built"
	annotationParents     = "imgkey.parents"
	annotationSteps       = "imgkey.steps"
	annotationLabels      = "imgkey.labels"
	annotationRefreshed   = "imgkey.refreshed"
	annotationOldestStep  = "imgkey.oldest-step"
	annotationTiming      = "imgkey.timing"
	annotationBy          = "imgkey.by"
	annotationBranch      = "imgkey.branch"
	annotationBaseArgs    = "imgkey.base-args"
	annotationSource      = "org.opencontainers.image.source"
	annotationRevision    = "org.opencontainers.image.revision"
	annotationCreated     = "org.opencontainers.image.created"

	// MountedFrom is set on a layer that is shared with a base, to the base's repository.
	MountedFrom = "imgkey.mounted-from"
)

// fallbackNames is where imgkey's value of a standard annotation goes, when the image has a value of its own there.
var fallbackNames = map[string]string{
	annotationSource:   "imgkey.source",
	annotationRevision: "imgkey.revision",
	annotationCreated:  "imgkey.published",
}

// Meta reads the image's annotations.
func (i *Image) Meta() Meta { return ReadMeta(i.Annotations) }

// ReadMeta reads annotations. The key is empty for an image that is not imgkey's.
// An annotation that does not parse counts as absent, which errs towards keeping the image.
func ReadMeta(annotations map[string]string) Meta {
	meta := ReadMetaWithoutInputs(annotations)
	_ = json.Unmarshal([]byte(annotations[annotationInputs]), &meta.Inputs)
	_ = json.Unmarshal([]byte(annotations[annotationTiming]), &meta.Timing)
	meta.Steps = slices.Collect(strings.FieldsSeq(annotations[annotationSteps]))
	return meta
}

// ReadMetaWithoutInputs is ReadMeta less its large parts, for a caller that holds thousands.
func ReadMetaWithoutInputs(annotations map[string]string) Meta {
	standard := func(name string) string {
		if value, moved := annotations[fallbackNames[name]]; moved {
			return value
		}
		return annotations[name]
	}
	meta := Meta{
		Key:         hashing.Key(annotations[annotationKey]),
		Variant:     annotations[annotationVariant],
		Source:      standard(annotationSource),
		Revision:    standard(annotationRevision),
		Project:     annotations[annotationProject],
		Home:        annotations[annotationHome],
		FromCommit:  annotations[annotationFromCommit] == "true",
		Inheritable: annotations[annotationInheritable] == "true",
		Labels:      annotations[annotationLabels],
		By:          annotations[annotationBy],
		Branch:      annotations[annotationBranch],
	}
	meta.Published, _ = time.Parse(time.RFC3339, standard(annotationCreated))
	meta.Built, _ = time.Parse(time.RFC3339, annotations[annotationBuilt])
	meta.Refreshed, _ = time.Parse(time.RFC3339, annotations[annotationRefreshed])
	meta.OldestStep, _ = time.Parse(time.RFC3339, annotations[annotationOldestStep])
	_ = json.Unmarshal([]byte(annotations[annotationAliases]), &meta.Aliases)
	_ = json.Unmarshal([]byte(annotations[annotationGenerated]), &meta.Generated)
	_ = json.Unmarshal([]byte(annotations[annotationParents]), &meta.Parents)
	_ = json.Unmarshal([]byte(annotations[annotationBaseArgs]), &meta.BaseArgs)
	return meta
}

// Annotations returns what ReadMeta reads.
func (m Meta) Annotations() map[string]string {
	text := func(data []byte, _ error) string { return string(data) } // Strings and times always marshal.
	annotations := map[string]string{
		annotationKey:        string(m.Key),
		annotationVariant:    m.Variant,
		annotationSource:     m.Source,
		annotationRevision:   m.Revision,
		annotationProject:    m.Project,
		annotationHome:       m.Home,
		annotationCreated:    timeText(m.Published),
		annotationFromCommit: strconv.FormatBool(m.FromCommit),
		annotationInputs:     text(json.Marshal(m.Inputs)),
		annotationSteps:      strings.Join(m.Steps, " "),
		annotationLabels:     m.Labels,
		annotationBy:         m.By,
		annotationBranch:     m.Branch,
		annotationAliases:    text(json.Marshal(m.Aliases)),
		annotationGenerated:  text(json.Marshal(m.Generated)),
		annotationParents:    text(json.Marshal(m.Parents)),
		annotationBaseArgs:   text(json.Marshal(m.BaseArgs)),
	}
	if m.Inheritable {
		annotations[annotationInheritable] = "true"
	}
	times := map[string]time.Time{
		annotationBuilt:      m.Built,
		annotationRefreshed:  m.Refreshed,
		annotationOldestStep: m.OldestStep,
	}
	for name, when := range times {
		if !when.IsZero() {
			annotations[name] = timeText(when)
		}
	}
	if m.Timing.Seconds > 0 {
		annotations[annotationTiming] = text(json.Marshal(m.Timing))
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" || value == "null" })
	return annotations
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// Annotated returns the image with meta on its manifest or index, in place of any earlier record. The annotations that
// others gave it stay.
func (i *Image) Annotated(meta Meta) *Image {
	ours := meta.Annotations()
	image := *i
	image.Annotations = withoutMeta(i.Annotations)
	for name, fallback := range fallbackNames {
		if _, taken := image.Annotations[name]; taken {
			ours[fallback] = ours[name]
			delete(ours, name)
		}
	}
	maps.Copy(image.Annotations, ours)

	image.Children = nil
	for _, child := range i.Children {
		image.Children = append(image.Children, child.annotatedAsChild(meta))
	}
	return image.Sealed()
}

// annotatedAsChild gives a manifest the record of its index. One that was built on its own keeps its build, and its
// digest too unless it changes hands.
func (i *Image) annotatedAsChild(index Meta) *Image {
	own := i.Meta()
	if own.Key == index.Key {
		if own.Variant == index.Variant && own.Source == index.Source && own.Project == index.Project {
			return i
		}
		index = index.WithBuildOf(own)
	}
	index.Inputs = nil
	index.Steps = nil
	return i.Annotated(index)
}

// withoutMeta returns the annotations that are no part of imgkey's record.
func withoutMeta(annotations map[string]string) map[string]string {
	hasRecord := annotations[annotationKey] != ""
	others := map[string]string{}
	for name, value := range annotations {
		fallback, isStandard := fallbackNames[name]
		_, moved := annotations[fallback]
		isOurs := strings.HasPrefix(name, "imgkey.") || isStandard && hasRecord && !moved
		if !isOurs {
			others[name] = value
		}
	}
	return others
}
