package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// Limits on a file with its aliases expanded. A config of a thousand images has a fifth as many values.
const (
	maxValues = 200_000
	maxDepth  = 32
)

// decoder fills in Go values from YAML nodes. The library's own would neither keep lines nor suggest a key.
type decoder struct{ file string }

// selfDecoding is a type with more than one spelling.
type selfDecoding interface {
	decodeYAML(d decoder, node *yaml.Node) error
}

func decodeFile(name string, text []byte, into reflect.Value) error {
	d, documents := decoder{name}, yaml.NewDecoder(bytes.NewReader(text))
	var document, second yaml.Node
	if err := documents.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fault.Invalid("%s:%s%s", name, regexp.MustCompile(`^yaml:( line )?`).ReplaceAllString(err.Error(), ""), likelyCause(text, err))
	}
	if err := documents.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || !isNull(second.Content[0])) {
		return fault.Invalid("%s holds more than one YAML document: remove the second ---", name)
	}
	budget := maxValues
	if !fits(&document, &budget, maxDepth) {
		return fault.Invalid("%s expands to over %d values or %d levels: check its aliases", name, maxValues, maxDepth)
	}
	return d.decode(document.Content[0], into)
}

// likelyCause names the mistakes that a reader of the line would not see.
func likelyCause(text []byte, err error) string {
	switch {
	case regexp.MustCompile(`(?m)^ *\t`).Match(text):
		return ": indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return ": replace the no-break spaces with plain ones"
	case strings.Contains(err.Error(), "did not find expected key"): // Its line is where the block starts.
		return ": check the indentation of the lines below that one"
	}
	return ""
}

func fits(node *yaml.Node, budget *int, depth int) bool {
	if *budget--; *budget < 0 || depth == 0 {
		return false
	}
	if node.Alias != nil {
		return fits(node.Alias, budget, depth-1)
	}
	return !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !fits(child, budget, depth-1) })
}

func (d decoder) errorf(node *yaml.Node, format string, args ...any) error {
	return fault.Invalid("%s:%d: %s", d.file, node.Line, fmt.Sprintf(format, args...))
}

func resolved(node *yaml.Node) *yaml.Node {
	for node.Alias != nil {
		node = node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// items returns the items of a list. Anything else stands for a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node = resolved(node); node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func (d decoder) decode(node *yaml.Node, into reflect.Value) error {
	if node = resolved(node); isNull(node) {
		return nil
	}
	if self, ok := reflect.TypeAssert[selfDecoding](into.Addr()); ok {
		return self.decodeYAML(d, node)
	}
	switch into.Kind() {
	case reflect.Slice:
		for _, item := range items(node) {
			into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
			if err := d.decode(item, into.Index(into.Len()-1)); err != nil {
				return err
			}
		}
		return nil
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		return d.eachPair(node, func(key, value *yaml.Node) error {
			element := reflect.New(into.Type().Elem()).Elem()
			err := d.decode(value, element)
			into.SetMapIndex(reflect.ValueOf(key.Value), element)
			return err
		})
	default:
		return d.decodeStruct(node, into)
	}
}

func (d decoder) decodeStruct(node *yaml.Node, into reflect.Value) error {
	var known []string
	for field := range into.Type().Fields() {
		known = append(known, field.Tag.Get("yaml"))
	}
	return d.eachPair(node, func(key, value *yaml.Node) error {
		if i := slices.Index(known, key.Value); i >= 0 {
			return d.decode(value, into.Field(i))
		}
		if strings.HasPrefix(key.Value, "x-") && into.Type() == reflect.TypeFor[Config]() {
			return nil // A home for anchors.
		}
		return d.errorf(key, "unknown key %q: %s", key.Value, ui.Suggest(key.Value, known))
	})
}

// eachPair visits a mapping's own keys, and then those of its << merges that it does not have itself.
func (d decoder) eachPair(node *yaml.Node, visit func(key, value *yaml.Node) error) error {
	if node = resolved(node); node.Kind != yaml.MappingNode {
		return d.errorf(node, "a mapping of keys to values belongs here")
	}
	seen := map[string]int{}
	var merges []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolved(pair[0])
		switch line, repeated := seen[key.Value]; {
		case key.ShortTag() == "!!merge":
			merges = append(merges, items(pair[1])...)
		case key.Kind != yaml.ScalarNode:
			return d.errorf(key, "a key must be a plain word; a value that starts with {{ needs quotes")
		case repeated:
			return d.errorf(key, "%q is already set at line %d: remove one of the two", key.Value, line)
		default:
			seen[key.Value] = key.Line
			if err := visit(key, pair[1]); err != nil {
				return err
			}
		}
	}
	for _, merge := range merges {
		err := d.eachPair(merge, func(key, value *yaml.Node) error {
			if _, overridden := seen[key.Value]; overridden {
				return nil
			}
			seen[key.Value] = key.Line
			return visit(key, value)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
