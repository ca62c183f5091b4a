package scaffold

import (
	"bytes"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/scaffold/evidence"
)

// image is one entry of the config that is written.
type image struct {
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

	name     string
	comments []string
	// unfinished means that it has no key as it stands, and so is written as a comment.
	unfinished bool
}

// imageOf returns the entry that builds as some flags do.
func imageOf(flags evidence.Flags) *image {
	return &image{
		Context:    flags.Context,
		Dockerfile: flags.Dockerfile,
		Target:     flags.Target,
		Platforms:  flags.Platforms,
		Args:       flags.Args,
		Contexts:   flags.Contexts,
		Secrets:    flags.Secrets,
		SSH:        flags.SSH,
		Network:    flags.Network,
		ShmSize:    flags.ShmSize,
	}
}

// literal keeps a value from being taken for a template.
func literal(value string) string {
	return config.Literal(value).Value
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

// draft is the config that is written.
type draft struct {
	Registry     string   `yaml:"registry,omitempty"`
	Bake         []string `yaml:"bake,omitempty,flow"`
	Compose      []string `yaml:"compose,omitempty,flow"`
	DevContainer []string `yaml:"devcontainer,omitempty,flow"`

	images  []*image
	skipped []skipped
}

// skipped is an image of another tool's file that has no key.
type skipped struct {
	name, why string
}

const registryHint = "# registry: HOST/PATH    # or set IMGKEY_REGISTRY; with none, images stay on this machine\n"

func (d *draft) render() []byte {
	var text strings.Builder
	if d.Registry == "" {
		text.WriteString(registryHint)
	}
	text.WriteString(strings.TrimPrefix(toYAML(*d), "{}\n"))
	if len(d.skipped) > 0 {
		text.WriteString("skip:\n")
	}
	for _, image := range d.skipped {
		text.WriteString("  " + comment(image.why) + "  - " + strconv.Quote(image.name) + "\n")
	}
	if len(d.images) > 0 {
		text.WriteString("images:\n")
	}
	for _, image := range d.images {
		text.WriteString(indent("  ", image.render()))
	}
	return []byte(text.String())
}

func (i image) render() string {
	if i.Context == project.DefaultContext && i.Dockerfile != "" {
		i.Context = ""
	}
	entry := toYAML(map[string]image{i.name: i})
	if i.unfinished {
		entry = indent("# ", entry)
	}
	var comments strings.Builder
	for _, sentence := range i.comments {
		comments.WriteString(comment(sentence))
	}
	return comments.String() + entry
}

// comment puts a text on one line.
func comment(text string) string {
	return "# " + strings.Join(strings.Fields(text), " ") + "\n"
}

func toYAML[T draft | map[string]image](value T) string {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(value) // Strings always encode.
	return text.String()
}

func indent(prefix, text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString(prefix + line)
	}
	return indented.String()
}
