package config

import (
	"maps"
	"reflect"

	"go.yaml.in/yaml/v3"
)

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
	BuildCache       Text            `yaml:"build-cache"`
	CacheMountSize   Text            `yaml:"cache-mount-size"`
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

func (i *Include) decodeYAML(d decoder, node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return i.From.decodeYAML(d, node)
	}
	return d.decodeStruct(node, reflect.ValueOf(i).Elem())
}

// Named is one entry of a mapping whose order counts.
type Named[T any] struct {
	Name  Text
	Value T
}

// Images are in the order of the file.
type Images []Named[Image]

func (i *Images) decodeYAML(d decoder, node *yaml.Node) error {
	return d.eachPair(node, func(key, value *yaml.Node) error {
		image := Named[Image]{Name: d.textOf(key)}
		if err := d.decode(value, &image.Value); err != nil {
			return err
		}
		*i = append(*i, image)
		return nil
	})
}

// Over returns the image with each setting that it lacks taken from below. Mappings are merged key by key.
func (i Image) Over(below Image) Image {
	layOver(reflect.ValueOf(&i).Elem(), reflect.ValueOf(below))
	return i
}

// layOver fills in the unset parts of above from below, which has the same type.
func layOver(above, below reflect.Value) {
	switch {
	case above.IsZero():
		above.Set(below)
	case above.Type() == reflect.TypeFor[map[string]Text]():
		merged := map[string]Text{}
		maps.Copy(merged, below.Interface().(map[string]Text))
		maps.Copy(merged, above.Interface().(map[string]Text))
		above.Set(reflect.ValueOf(merged))
	case above.Type() == reflect.TypeFor[Text]():
		// It is one value, and keeps its own line.
	case above.Kind() == reflect.Struct:
		for i := range above.NumField() {
			layOver(above.Field(i), below.Field(i))
		}
	}
}
