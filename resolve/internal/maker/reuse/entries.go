package reuse

import (
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
)

// The annotations of a manifest in a build cache. They are a stored format: see docs/how-it-works/formats.md.
const (
	annotationStage = "imgkey.cache.stage" // its name, which is empty for the image as it was built
	annotationSteps = "imgkey.cache.steps" // on the one that has the steps of all stages
	annotationMount = "imgkey.cache.mount" // its ID
	// annotationInputs holds a digest of all that the stage reads, or one for each step that has used the mount.
	annotationInputs = "imgkey.cache.inputs"
)

func annotated(manifest *cache.Image, kind, name string, inputs ...string) *cache.Image {
	entry := *manifest
	entry.Annotations = map[string]string{kind: name}
	if len(inputs) > 0 {
		entry.Annotations[annotationInputs] = strings.Join(inputs, " ")
	}
	return entry.Sealed()
}

// AsStage returns a packed stage as an entry of a build cache.
func AsStage(manifest *cache.Image, name, inputs string) *cache.Image {
	return annotated(manifest, annotationStage, name, inputs)
}

// WithoutSteps returns the cache mounts among the entries, for a cache that has no steps to go with them.
func WithoutSteps(entries []*cache.Image) []*cache.Image {
	var mounts []*cache.Image
	for _, entry := range entries {
		if id, isMount := entry.Annotations[annotationMount]; isMount {
			mounts = append(mounts, annotated(entry, annotationMount, id))
		}
	}
	return mounts
}

func entriesNamed(found []earlier, kind, name string) []*cache.Image {
	var entries []*cache.Image
	for _, e := range found {
		for _, entry := range e.cache.Manifests {
			if value, ok := entry.Annotations[kind]; ok && value == name {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func hasInputs(entry *cache.Image, inputs string) bool {
	return inputs != "" && slices.Contains(strings.Fields(entry.Annotations[annotationInputs]), inputs)
}

// UnchangedStage returns the entry of a stage that an earlier build has made from the same inputs, or nil.
func (s Start) UnchangedStage(name, inputs string) *cache.Image {
	for _, entry := range entriesNamed(s.steps, annotationStage, name) {
		if hasInputs(entry, inputs) {
			unchanged := *entry
			unchanged.Annotations = maps.Clone(entry.Annotations)
			return &unchanged
		}
	}
	return nil
}

// hasStep reports whether an earlier build has run a step of a mount on the same inputs, so that it need not run.
func (s Start) hasStep(mount, inputs string) bool {
	return slices.ContainsFunc(entriesNamed(s.steps, annotationMount, mount), func(entry *cache.Image) bool {
		return hasInputs(entry, inputs)
	})
}

// latestMount returns nil if no earlier build has saved it.
func (s Start) latestMount(id string) *cache.Image {
	if entries := entriesNamed(s.mounts, annotationMount, id); entries != nil {
		return entries[0]
	}
	return nil
}
