// Package config reads imgkey.yaml into typed values that remember their lines. It renders no template and
// reads no other file.
package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
)

// FileName is the config's name in the project's root.
const FileName = "imgkey.yaml"

// Text is a scalar as it was spelled, so that 3.10 stays 3.10.
type Text struct {
	Value string
	Line  int
}

// Literal returns a text that renders as the value, whatever is in it.
func Literal(value string) Text { return Text{Value: strings.ReplaceAll(value, "{{", `{{"{{"}}`)} }

// Errorf returns an error that points at the text's line.
func (t Text) Errorf(format string, args ...any) error {
	if t.Line == 0 {
		return fault.Invalid(format, args...)
	}
	return fault.Invalid("%s:%d: %w", FileName, t.Line, fmt.Errorf(format, args...))
}

// Named is one entry of a mapping whose order counts.
type Named[T any] struct {
	Name  Text
	Value T
}

// Config is all of imgkey.yaml.
type Config struct {
	Registry     Text              `yaml:"registry"`
	ReadFrom     []Text            `yaml:"read-from"`
	Sources      map[string]Source `yaml:"sources"`
	Matrices     map[string]Matrix `yaml:"matrices"`
	Bake         []Text            `yaml:"bake"`
	Compose      []Text            `yaml:"compose"`
	DevContainer []Text            `yaml:"devcontainer"`
	UnkeyedArgs  []Text            `yaml:"unkeyed-args"`
	Defaults     Image             `yaml:"defaults"`
	Images       Images            `yaml:"images"`
	Prune        Prune             `yaml:"prune"`
}

// Images are in the order of the file.
type Images []Named[Image]

// Source is a git repository.
type Source struct {
	Git         Text    `yaml:"git"`
	Ref         Text    `yaml:"ref"`
	RefFrom     RefFrom `yaml:"ref-from"`
	VersionFile Text    `yaml:"version-file"`
}

// RefFrom names the pin files that may give a source's ref: in another source, or else in the checkout.
type RefFrom struct {
	Source Text   `yaml:"source"`
	Files  []Text `yaml:"files"`
}

// Image is one image, or with a matrix one for each cell.
type Image struct {
	Context          Text            `yaml:"context"`
	Dockerfile       Text            `yaml:"dockerfile"`
	DockerfileInline Text            `yaml:"dockerfile-inline"`
	Target           Text            `yaml:"target"`
	Args             map[string]Text `yaml:"args"`
	UnkeyedArgs      []Text          `yaml:"unkeyed-args"`
	Include          []Include       `yaml:"include"`
	Exclude          []Text          `yaml:"exclude"`
	Contexts         map[string]Text `yaml:"contexts"`
	Platforms        []Text          `yaml:"platforms"`
	Script           Text            `yaml:"script"`
	Inputs           []Text          `yaml:"inputs"`
	Env              []Text          `yaml:"env"`
	Matrix           []Matrix        `yaml:"matrix"`
	Variant          Text            `yaml:"variant"`
	Tags             []Text          `yaml:"tags"`
	LocalTags        []Text          `yaml:"local-tags"`
	Labels           map[string]Text `yaml:"labels"`
	Annotations      map[string]Text `yaml:"annotations"`
	Layers           Text            `yaml:"layers"`
	Compression      Text            `yaml:"compression"`
	Lazy             Text            `yaml:"lazy"`
	Run              Run             `yaml:"run"`
	Test             []Text          `yaml:"test"`
	SBOM             Text            `yaml:"sbom"`
	Provenance       Text            `yaml:"provenance"`
	Secrets          []Text          `yaml:"secrets"`
	SSH              []Text          `yaml:"ssh"`
	Network          Text            `yaml:"network"`
	ShmSize          Text            `yaml:"shm-size"`
	CacheFrom        []Text          `yaml:"cache-from"`
	CacheTo          []Text          `yaml:"cache-to"`
	Allow            []Text          `yaml:"allow"`
	AddHost          []Text          `yaml:"add-host"`
	Ulimit           []Text          `yaml:"ulimit"`
	NoCache          []Text          `yaml:"no-cache"`
}

// AllStages stands for every stage, under no-cache.
const AllStages = "true"

// Over returns the image with what it does not set taken from another. Mappings are joined.
func (i Image) Over(below Image) Image {
	layOver(reflect.ValueOf(&i).Elem(), reflect.ValueOf(below))
	return i
}

func layOver(above, below reflect.Value) {
	switch {
	case above.IsZero():
		above.Set(below)
	case above.Type() == reflect.TypeFor[map[string]Text]():
		joined := map[string]Text{}
		maps.Copy(joined, below.Interface().(map[string]Text))
		maps.Copy(joined, above.Interface().(map[string]Text))
		above.Set(reflect.ValueOf(joined))
	case above.Kind() == reflect.Struct && above.Type() != reflect.TypeFor[Text]():
		for n := range above.NumField() {
			layOver(above.Field(n), below.Field(n))
		}
	}
}

// Run is how `imgkey run` starts an image.
type Run struct {
	Env     map[string]Text `yaml:"env"`
	Volumes []Text          `yaml:"volumes"`
	Caches  map[string]Text `yaml:"caches"`
	WorkDir Text            `yaml:"workdir"`
	Flags   []Text          `yaml:"flags"`
}

// Include is a path to lay over the context. A plain string is a From.
type Include struct {
	From Text `yaml:"from"`
	To   Text `yaml:"to"`
}

// Prune holds the rules that flags of the same names override.
type Prune struct {
	KeepRefs     []Text `yaml:"keep-refs"`
	KeepCommits  Text   `yaml:"keep-commits"`
	KeepTags     []Text `yaml:"keep-tags"`
	KeepLast     Text   `yaml:"keep-last"`
	OlderThan    Text   `yaml:"older-than"`
	MaxSize      Text   `yaml:"max-size"`
	KeepReplaced Text   `yaml:"keep-replaced"`
}

// Parse reads the text of imgkey.yaml.
func Parse(text []byte) (*Config, error) {
	var config Config
	return &config, decodeFile(FileName, text, reflect.ValueOf(&config).Elem())
}

func (i *Images) decodeYAML(d decoder, node *yaml.Node) error {
	return d.eachPair(node, func(key, value *yaml.Node) error {
		image := Named[Image]{Name: Text{key.Value, key.Line}}
		err := d.decode(value, reflect.ValueOf(&image.Value).Elem())
		*i = append(*i, image)
		return err
	})
}

func (i *Include) decodeYAML(d decoder, node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return i.From.decodeYAML(d, node)
	}
	return d.decodeStruct(node, reflect.ValueOf(i).Elem())
}

func (t *Text) decodeYAML(d decoder, node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return d.errorf(node, "a single value belongs here; one that starts with {{ or [ needs quotes")
	}
	*t = Text{node.Value, node.Line}
	return nil
}

// Switch reads true or false, or false for no text.
func (t Text) Switch(name string) (bool, error) {
	if value := strings.ToLower(t.Value); value != "" && value != "true" && value != "false" {
		return false, t.Errorf("%s is %q: it takes true or false", name, t.Value)
	}
	return strings.EqualFold(t.Value, "true"), nil
}

// Count reads a positive whole number, or 0 for no text.
func (t Text) Count(name string) (int, error) {
	n, err := strconv.Atoi(t.Value)
	if t.Value != "" && (err != nil || n < 1) {
		return 0, t.Errorf("%s is %q: it takes a whole number from 1 up", name, t.Value)
	}
	return n, nil
}

// Size reads a number of bytes such as 100GB or 1.5GiB, or 0 for no text.
func (t Text) Size(name string) (int64, error) {
	parse := units.FromHumanSize
	if strings.Contains(strings.ToLower(t.Value), "i") {
		parse = units.RAMInBytes
	}
	size, err := parse(t.Value)
	if t.Value != "" && (err != nil || size < 1) {
		return 0, t.Errorf("%s is %q: it takes a size such as 500MB or 100GB", name, t.Value)
	}
	return max(size, 0), nil
}

// Age reads a duration such as 36h, 14d or 8w, or 0 for no text.
func (t Text) Age(name string) (time.Duration, error) {
	text, factor := t.Value, time.Duration(1)
	if parts := regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)([dw])$`).FindStringSubmatch(text); parts != nil {
		text, factor = parts[1]+"h", map[string]time.Duration{"d": 24, "w": 7 * 24}[parts[2]]
	}
	age, err := time.ParseDuration(text)
	if t.Value != "" && (err != nil || age <= 0) {
		return 0, t.Errorf("%s is %q: it takes an age such as 36h, 14d or 8w", name, t.Value)
	}
	return age * factor, nil
}
