package config

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/testbed"
)

var schemaPath = testbed.Root() + "/docs/imgkey.schema.json"

type schemaObject struct {
	Properties map[string]schemaObject
	Defs       map[string]schemaObject `json:"$defs"`
}

func TestTheSchemaHasExactlyTheKeysOfTheConfig(t *testing.T) {
	var schema schemaObject
	testbed.Check(t, json.Unmarshal([]byte(testbed.Read(t, schemaPath)), &schema))
	objects := map[reflect.Type]schemaObject{
		reflect.TypeFor[Config]():  schema,
		reflect.TypeFor[Run]():     schema.Defs["run"],
		reflect.TypeFor[Prune]():   schema.Properties["prune"],
		reflect.TypeFor[Image]():   schema.Defs["image"],
		reflect.TypeFor[Source]():  schema.Defs["source"],
		reflect.TypeFor[RefFrom](): schema.Defs["source"].Properties["ref-from"],
	}
	for goType, object := range objects {
		var inCode []string
		for field := range goType.Fields() {
			inCode = append(inCode, field.Tag.Get("yaml"))
		}
		slices.Sort(inCode)
		inSchema := slices.Sorted(maps.Keys(object.Properties))
		if !slices.Equal(inCode, inSchema) {
			t.Errorf("%s has %q, and the schema %q", goType, inCode, inSchema)
		}
	}
}

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	isValid := map[string]bool{
		"images: {a: {dockerfle: x}}": false,
		"images: {a: {args: [x]}}":    false,
		"image: {}":                   false,
	}
	for _, text := range shippedConfigs(t) {
		isValid[text] = true
	}

	schema := testbed.Must(jsonschema.NewCompiler().Compile(schemaPath))
	for text, want := range isValid {
		schemaErr := schema.Validate(asJSON(t, text))
		_, parserErr := Parse([]byte(text))
		if (schemaErr == nil) != want || (parserErr == nil) != want {
			t.Errorf("schema: %v\nparser: %v\nof:\n%s", schemaErr, parserErr, text)
		}
	}
}

// shippedConfigs returns the configs of the recipes, and those that the manual shows.
func shippedConfigs(t *testing.T) []string {
	t.Helper()
	var configs []string
	for _, path := range testbed.Must(filepath.Glob(testbed.Root() + "/build/recipes/*/imgkey.yaml")) {
		configs = append(configs, testbed.Read(t, path))
	}
	configBlock := regexp.MustCompile("(?ms)^```yaml\n(# imgkey.yaml.*?)^```$")
	for _, page := range testbed.Pages() {
		for _, match := range configBlock.FindAllStringSubmatch(testbed.Read(t, page), -1) {
			configs = append(configs, match[1])
		}
	}
	return configs
}

// asJSON turns YAML into the values of JSON, which are all that the validator takes.
func asJSON(t *testing.T, text string) any {
	t.Helper()
	var document any
	testbed.Check(t, yaml.Unmarshal([]byte(text), &document))
	encoded := testbed.Must(json.Marshal(document))
	return testbed.Must(jsonschema.UnmarshalJSON(bytes.NewReader(encoded)))
}
