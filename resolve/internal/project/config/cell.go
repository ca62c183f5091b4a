package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxCells is sixteen times what GitHub runs of one matrix.
const maxCells = 4096

// Value is a value of an axis: text, or an object.
type Value struct {
	Text   string
	Fields Cell
}

func (v *Value) decodeYAML(d decoder, node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		v.Text = node.Value
		return nil
	}
	return d.decode(node, &v.Fields)
}

// MarshalJSON writes the value as it was given.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.Fields != nil {
		return json.Marshal(v.Fields)
	}
	return json.Marshal(v.Text)
}

// Cell is one combination of a matrix.
type Cell map[string]Value

// matches reports whether the cell has every value of pattern, which may name only some fields of an object.
func (c Cell) matches(pattern Cell) bool {
	for name, want := range pattern {
		got, ok := c[name]
		if !ok || got.Text != want.Text || !got.Fields.matches(want.Fields) {
			return false
		}
	}
	return true
}

// conflicts returns the names that both cells set, to different values.
func (c Cell) conflicts(other Cell) []string {
	var names []string
	for name, theirs := range other {
		ours, ok := c[name]
		if ok && !reflect.DeepEqual(ours, theirs) {
			names = append(names, name)
		}
	}
	return names
}

// Product joins every cell of a with every cell of b that agrees with it on the names that both set.
// Its errors point at the line of at.
func Product(at Text, a, b []Cell) ([]Cell, error) {
	var cells []Cell
	var conflict string
	for _, left := range a {
		for _, right := range b {
			if names := left.conflicts(right); len(names) > 0 {
				conflict = slices.Min(names) // The same one in every run.
				continue
			}
			if len(cells) == maxCells {
				return nil, at.Errorf("the matrix has over %d cells", maxCells)
			}
			cell := maps.Clone(left)
			maps.Copy(cell, right)
			cells = append(cells, cell)
		}
	}
	if len(cells) == 0 {
		return nil, at.Errorf("two matrices of a product both set %q, "+
			"and never to the same value: rename one", conflict)
	}
	return cells, nil
}
