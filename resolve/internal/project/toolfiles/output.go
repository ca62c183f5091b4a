package toolfiles

import (
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// imageOutputs are the types of output that give an image, or would if they were kept.
var imageOutputs = []string{"image", "registry", "docker", "oci", "cacheonly"}

// deliveryOptions say only where an output goes, which is imgkey's to choose.
var deliveryOptions = []string{
	"type", "name", "dest", "tar", "context", "push", "push-by-digest", "name-canonical", "dangling-name-prefix",
	"store", "unpack", "registry.insecure", "oci-artifact",
}

func isImageOutput(output string) bool {
	return slices.Contains(imageOutputs, splitFields(output)["type"])
}

// makesFiles reports whether all of a target's outputs are something else than an image.
func (t *target) makesFiles() bool {
	return len(t.Output) > 0 && !slices.ContainsFunc(t.Output, isImageOutput)
}

// applyOutputs honours the options of a target's outputs, or refuses the first that it cannot.
func (t *target) applyOutputs(name string, image *config.Image) error {
	for _, output := range t.Output {
		if !isImageOutput(output) {
			continue
		}
		options := splitFields(output)
		for _, option := range slices.Sorted(maps.Keys(options)) {
			if !applyOutputOption(option, options[option], image) {
				return fault.Invalid("the target %s has %s=%s in its `output`, which imgkey cannot honour: "+
					"leave it out, or build that target with bake", name, option, options[option])
			}
		}
	}
	return nil
}

func applyOutputOption(option, value string, image *config.Image) (honoured bool) {
	if levelAndName, ok := strings.CutPrefix(option, "annotation"); ok {
		_, name, _ := strings.Cut(levelAndName, ".")
		image.Annotations[name] = text(value)
		return true
	}
	switch option {
	case "compression":
		image.Compression = text(value)
		return value == "gzip" || value == "zstd"
	case "oci-mediatypes":
		return value == "true"
	case "rewrite-timestamp", "force-compression":
		return value == "false"
	default:
		return slices.Contains(deliveryOptions, option)
	}
}
