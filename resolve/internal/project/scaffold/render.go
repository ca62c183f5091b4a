package scaffold

import (
	"bytes"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/resolve/internal/project"
)

// image is one entry of the config that is written.
type image struct {
	name       string
	Script     string            `yaml:"script,omitempty"`
	Context    string            `yaml:"context,omitempty"`
	Dockerfile string            `yaml:"dockerfile,omitempty"`
	Target     string            `yaml:"target,omitempty"`
	Platforms  []string          `yaml:"platforms,omitempty,flow"`
	Args       map[string]string `yaml:"args,omitempty"`
	Contexts   map[string]string `yaml:"contexts,omitempty"`
	Include    []include         `yaml:"include,omitempty,flow"`
	Exclude    []string          `yaml:"exclude,omitempty,flow"`
	Secrets    []string          `yaml:"secrets,omitempty"`
	SSH        []string          `yaml:"ssh,omitempty"`
	Network    string            `yaml:"network,omitempty"`
	ShmSize    string            `yaml:"shm-size,omitempty"`
}

type include struct {
	From string `yaml:"from"`
	To   string `yaml:"to"`
}

// MarshalYAML writes the short form where there is one.
func (i include) MarshalYAML() (any, error) {
	if i.From == i.To {
		return i.From, nil
	}
	type long include
	return long(i), nil
}

const registryHint = "# registry: HOST/PATH    # or set IMGKEY_REGISTRY; with none, images stay on this machine\n"

func render(registry string, images []*image) []byte {
	var file struct {
		Registry string    `yaml:"registry,omitempty"`
		Images   yaml.Node `yaml:"images"`
	}
	file.Registry, file.Images.Kind = registry, yaml.MappingNode
	for _, image := range images {
		if image.Context == project.DefaultContext {
			image.Context = ""
		}
		var name, value yaml.Node
		name.SetString(image.name)
		_ = value.Encode(image) // Strings always encode.
		file.Images.Content = append(file.Images.Content, &name, &value)
	}
	var text bytes.Buffer
	if registry == "" {
		text.WriteString(registryHint)
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(&file)
	return text.Bytes()
}
