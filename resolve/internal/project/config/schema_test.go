package config

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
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
	testbed.Check(t, json.Unmarshal(testbed.Must(os.ReadFile(schemaPath)), &schema))
	for goType, object := range map[reflect.Type]schemaObject{
		reflect.TypeFor[Config]():  schema,
		reflect.TypeFor[Run]():     schema.Defs["run"],
		reflect.TypeFor[Prune]():   schema.Properties["prune"],
		reflect.TypeFor[Image]():   schema.Defs["image"],
		reflect.TypeFor[Source]():  schema.Defs["source"],
		reflect.TypeFor[RefFrom](): schema.Defs["source"].Properties["ref-from"],
	} {
		var keys []string
		for field := range goType.Fields() {
			keys = append(keys, field.Tag.Get("yaml"))
		}
		if slices.Sort(keys); !slices.Equal(keys, slices.Sorted(maps.Keys(object.Properties))) {
			t.Errorf("%s has %q, and the schema %q", goType, keys, slices.Sorted(maps.Keys(object.Properties)))
		}
	}
}

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	valid := map[string]bool{"images: {a: {dockerfle: x}}": false, "images: {a: {args: [x]}}": false, "image: {}": false}
	for _, recipe := range testbed.Must(filepath.Glob(testbed.Root() + "/build/recipes/*/imgkey.yaml")) {
		valid[testbed.Read(t, recipe)] = true
	}
	for _, page := range testbed.Pages() {
		for _, block := range regexp.MustCompile("(?ms)^```yaml\n(# imgkey.yaml.*?)^```$").FindAllStringSubmatch(testbed.Read(t, page), -1) {
			valid[block[1]] = true
		}
	}
	schema := testbed.Must(jsonschema.NewCompiler().Compile(schemaPath))
	for text, want := range valid {
		var document any // The validator takes JSON's own values.
		testbed.Check(t, yaml.Unmarshal([]byte(text), &document))
		bySchema := schema.Validate(testbed.Must(jsonschema.UnmarshalJSON(strings.NewReader(string(testbed.Must(json.Marshal(document)))))))
		if _, byParser := Parse([]byte(text)); (bySchema == nil) != want || (byParser == nil) != want {
			t.Errorf("schema: %v\nparser: %v\nof:\n%s", bySchema, byParser, text)
		}
	}
}
