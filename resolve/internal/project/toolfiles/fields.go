package toolfiles

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fields are the NAME=VALUE parts of one value of a flag of `docker build`, which is a line of CSV.
type fields map[string]string

func splitFields(value string) fields {
	parts, _ := csv.NewReader(strings.NewReader(value)).Read() // What is no CSV has no fields.
	all := fields{}
	for _, part := range parts {
		name, value, _ := strings.Cut(part, "=")
		all[name] = value
	}
	return all
}

func (f fields) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, name+"="+f[name])
	}
	return joinFields(parts...)
}

func joinFields(parts ...string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{parts}) // A Builder takes all.
	return strings.TrimSuffix(line.String(), "\n")
}

// flagValues are the values of a flag that may be repeated. bake prints objects, and before its 0.20 such text.
type flagValues []string

// UnmarshalJSON implements json.Unmarshaler.
func (v *flagValues) UnmarshalJSON(raw []byte) error {
	var objects []map[string]json.RawMessage
	if json.Unmarshal(raw, &objects) != nil {
		return json.Unmarshal(raw, (*[]string)(v))
	}
	for _, object := range objects {
		all := fields{}
		for name, raw := range object {
			value := string(raw)
			_ = json.Unmarshal(raw, &value) // What is no string stays as it is spelled.
			all[name] = value
		}
		*v = append(*v, all.String())
	}
	return nil
}

// oneOrMore is a list, of which a file may give the only item by itself.
type oneOrMore []string

// UnmarshalJSON implements json.Unmarshaler.
func (o *oneOrMore) UnmarshalJSON(raw []byte) error {
	if !bytes.HasPrefix(raw, []byte("[")) {
		raw = slices.Concat([]byte("["), raw, []byte("]"))
	}
	return json.Unmarshal(raw, (*[]string)(o))
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (o *oneOrMore) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*o = oneOrMore{node.Value}
		return nil
	}
	return node.Decode((*[]string)(o))
}

// agents are the values of --ssh, each as ID or ID=PATH,PATH.
type agents []string

// UnmarshalJSON implements json.Unmarshaler.
func (a *agents) UnmarshalJSON(raw []byte) error {
	var objects []struct {
		ID    string
		Paths []string
	}
	if json.Unmarshal(raw, &objects) != nil {
		return json.Unmarshal(raw, (*[]string)(a))
	}
	for _, object := range objects {
		*a = append(*a, strings.TrimSuffix(object.ID+"="+strings.Join(object.Paths, ","), "="))
	}
	return nil
}
