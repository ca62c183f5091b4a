package pack

import (
	"encoding/json"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// inlineCacheField is where BuildKit puts an inline cache in an image's config.
const inlineCacheField = "moby.buildkit.cache.v0"

// builtImage is an image as a builder left it.
type builtImage struct {
	rawConfig []byte
	config    *v1.ConfigFile
	layers    []v1.Layer
}

func readBuilt(image v1.Image) (builtImage, error) {
	rawConfig, err := image.RawConfigFile()
	if err != nil {
		return builtImage{}, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return builtImage{}, err
	}
	layers, err := image.Layers()
	if err != nil {
		return builtImage{}, err
	}
	return builtImage{rawConfig: rawConfig, config: config, layers: layers}, nil
}

// configFor returns the image's config for other layers, of which the lowest baseLayers are unchanged.
// It edits the raw JSON, so that fields unknown to us survive.
func (b builtImage) configFor(diffIDs []v1.Hash, baseLayers int) ([]byte, error) {
	history, err := json.Marshal(rewriteHistory(b.config.History, diffIDs, baseLayers))
	if err != nil {
		return nil, err
	}
	if diffIDs == nil {
		diffIDs = []v1.Hash{} // The field must be a list, and not null.
	}
	rootFS, err := json.Marshal(v1.RootFS{Type: "layers", DiffIDs: diffIDs})
	if err != nil {
		return nil, err
	}

	var fields map[string]json.RawMessage
	if err := json.Unmarshal(b.rawConfig, &fields); err != nil {
		return nil, err
	}
	fields["history"] = history
	fields["rootfs"] = rootFS
	delete(fields, inlineCacheField) // It refers to the layers as built.
	return json.Marshal(fields)
}

// PackedStep starts the history's entry for a layer that was packed here, and not made by a step of the build.
const PackedStep = "imgkey layer "

// rewriteHistory returns a history that fits diffIDs: the base's steps, then a step for each further layer,
// then the build's own steps, marked as having no layer.
func rewriteHistory(built []v1.History, diffIDs []v1.Hash, baseLayers int) []v1.History {
	var history, buildSteps []v1.History
	described := 0 // how many layers history has a step for
	for _, step := range built {
		if described == baseLayers {
			step.EmptyLayer = true
			buildSteps = append(buildSteps, step)
			continue
		}
		history = append(history, step)
		if !step.EmptyLayer {
			described++
		}
	}
	for _, diffID := range diffIDs[described:] {
		history = append(history, v1.History{
			Created:   v1.Time{Time: epoch},
			CreatedBy: PackedStep + diffID.String(),
		})
	}
	return append(history, buildSteps...)
}
