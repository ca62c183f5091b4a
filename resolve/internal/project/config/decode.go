package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// decoder fills in Go values from YAML nodes. That of package yaml would neither keep lines nor suggest a key.
type decoder struct {
	file string // for errors
}

// selfDecoding is a type that decodes itself, mostly because it has more than one spelling.
type selfDecoding interface {
	decodeYAML(d decoder, node *yaml.Node) error
}

func (d decoder) errorf(node *yaml.Node, format string, args ...any) error {
	return fault.Invalid("%s:%d: %s", d.file, node.Line, fmt.Sprintf(format, args...))
}

// decode fills in the value that into points to. A null leaves it as it is.
func (d decoder) decode(node *yaml.Node, into any) error {
	node = followAliases(node)
	if isNull(node) {
		return nil
	}
	if self, ok := into.(selfDecoding); ok {
		return self.decodeYAML(d, node)
	}
	value := reflect.ValueOf(into).Elem()
	switch value.Kind() {
	case reflect.Slice:
		return d.decodeSlice(node, value)
	case reflect.Map:
		return d.decodeMap(node, value)
	default:
		return d.decodeStruct(node, value)
	}
}

func (d decoder) decodeSlice(node *yaml.Node, into reflect.Value) error {
	for _, item := range listItems(node) {
		element := reflect.New(into.Type().Elem())
		if err := d.decode(item, element.Interface()); err != nil {
			return err
		}
		into.Set(reflect.Append(into, element.Elem()))
	}
	return nil
}

func (d decoder) decodeMap(node *yaml.Node, into reflect.Value) error {
	into.Set(reflect.MakeMap(into.Type()))
	return d.eachPair(node, func(key, value *yaml.Node) error {
		element := reflect.New(into.Type().Elem())
		if err := d.decode(value, element.Interface()); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key.Value), element.Elem())
		return nil
	})
}

func (d decoder) decodeStruct(node *yaml.Node, into reflect.Value) error {
	var keys []string
	for field := range into.Type().Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	isTopLevel := into.Type() == reflect.TypeFor[Config]()

	return d.eachPair(node, func(key, value *yaml.Node) error {
		if i := slices.Index(keys, key.Value); i >= 0 {
			return d.decode(value, into.Field(i).Addr().Interface())
		}
		if isTopLevel && strings.HasPrefix(key.Value, "x-") {
			return nil // As in a compose file, such a key is a place to define anchors.
		}
		return d.errorf(key, "unknown key %q: %s", key.Value, ui.Suggest(key.Value, keys))
	})
}

// eachPair visits a mapping's own keys, and then those of its << merges that it does not have itself.
func (d decoder) eachPair(node *yaml.Node, visit func(key, value *yaml.Node) error) error {
	node = followAliases(node)
	if node.Kind != yaml.MappingNode {
		return d.errorf(node, "a mapping of keys to values belongs here")
	}

	lineOf := map[string]int{} // of each key that has been visited
	var merges []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key := followAliases(pair[0])
		value := pair[1]
		if key.ShortTag() == "!!merge" {
			merges = append(merges, listItems(value)...)
			continue
		}
		if key.Kind != yaml.ScalarNode {
			return d.errorf(key, "a key must be a plain word; a value that starts with {{ needs quotes")
		}
		if line, ok := lineOf[key.Value]; ok {
			return d.errorf(key, "%q is already set at line %d: remove one of the two", key.Value, line)
		}
		lineOf[key.Value] = key.Line
		if err := visit(key, value); err != nil {
			return err
		}
	}

	visitIfNew := func(key, value *yaml.Node) error {
		if _, ok := lineOf[key.Value]; ok {
			return nil
		}
		lineOf[key.Value] = key.Line
		return visit(key, value)
	}
	for _, merge := range merges {
		if err := d.eachPair(merge, visitIfNew); err != nil {
			return err
		}
	}
	return nil
}

func followAliases(node *yaml.Node) *yaml.Node {
	for node.Alias != nil {
		node = node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.ShortTag() == "!!null"
}

// listItems returns the items of a list. Anything else stands for a list of one.
func listItems(node *yaml.Node) []*yaml.Node {
	node = followAliases(node)
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}
