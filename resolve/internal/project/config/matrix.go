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

// Cell is one combination of a matrix.
type Cell map[string]Value

// Matrix is axes with exceptions, as in GitHub Actions, or else the name of a shared matrix or of a file.
type Matrix struct {
	Name             Text
	line             int
	axes             []Named[[]Value]
	include, exclude []Cell
}

// ParseMatrix reads a matrix from a file of its own.
func ParseMatrix(name string, text []byte) (Matrix, error) {
	var matrix Matrix
	err := decodeFile(name, text, reflect.ValueOf(&matrix).Elem())
	matrix.line = 0 // Its lines are not imgkey.yaml's.
	return matrix, err
}

func (v *Value) decodeYAML(d decoder, node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		v.Text = node.Value
		return nil
	}
	return d.decode(node, reflect.ValueOf(&v.Fields).Elem())
}

// MarshalJSON writes the value as it was given.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.Fields != nil {
		return json.Marshal(v.Fields)
	}
	return json.Marshal(v.Text)
}

func (m *Matrix) decodeYAML(d decoder, node *yaml.Node) error {
	if m.line = node.Line; node.Kind == yaml.ScalarNode {
		return m.Name.decodeYAML(d, node)
	}
	return d.eachPair(node, func(key, value *yaml.Node) error {
		switch key.Value {
		case "include":
			return d.decode(value, reflect.ValueOf(&m.include).Elem())
		case "exclude":
			return d.decode(value, reflect.ValueOf(&m.exclude).Elem())
		}
		axis := Named[[]Value]{Name: Text{key.Value, key.Line}}
		if err := d.decode(value, reflect.ValueOf(&axis.Value).Elem()); err != nil {
			return err
		}
		if len(axis.Value) == 0 {
			return d.errorf(key, "the axis %q has no values", key.Value)
		}
		m.axes = append(m.axes, axis)
		return nil
	})
}

// Cells expands the matrix: the product of its axes, less what exclude matches. An entry of include extends
// each of those cells whose axes it agrees with, and is a cell of its own if there is none.
func (m Matrix) Cells() ([]Cell, error) {
	at := Text{Line: m.line}
	var cells []Cell
	for i, axis := range m.axes {
		var along []Cell
		for _, value := range axis.Value {
			along = append(along, Cell{axis.Name.Value: value})
		}
		if i == 0 {
			cells = []Cell{{}}
		}
		var err error
		if cells, err = Product(at, cells, along); err != nil {
			return nil, err
		}
	}
	isAxis := func(name string) bool {
		return slices.ContainsFunc(m.axes, func(axis Named[[]Value]) bool { return axis.Name.Value == name })
	}
	for _, excluded := range m.exclude {
		for name := range excluded {
			if !isAxis(name) {
				return nil, at.Errorf("the matrix excludes by %q, which is not one of its axes", name)
			}
		}
		cells = slices.DeleteFunc(cells, func(cell Cell) bool { return cell.has(excluded) })
	}
	original := cells
	for _, included := range m.include {
		onAxes := maps.Clone(included)
		maps.DeleteFunc(onAxes, func(name string, _ Value) bool { return !isAxis(name) })
		extended := false
		for _, cell := range original {
			if cell.has(onAxes) {
				extended = true
				for name, value := range included {
					if !isAxis(name) {
						cell[name] = value
					}
				}
			}
		}
		if !extended {
			cells = append(cells, maps.Clone(included))
		}
	}
	if len(cells) == 0 {
		return nil, at.Errorf("the matrix has no cells: give it an axis, or exclude less")
	}
	return cells, nil
}

// has reports whether the cell has every value of part, which may name only some fields of an object.
func (c Cell) has(part Cell) bool {
	for name, want := range part {
		if got, ok := c[name]; !ok || got.Text != want.Text || !got.Fields.has(want.Fields) {
			return false
		}
	}
	return true
}

// Product joins every cell of a with every cell of b that agrees with it on the names that both set.
func Product(at Text, a, b []Cell) ([]Cell, error) {
	var cells []Cell
	var disputed string
	for _, left := range a {
		for _, right := range b {
			if name, differ := left.differs(right); differ {
				disputed = name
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
		return nil, at.Errorf("two matrices of a product both set %q, and never to the same value: rename one", disputed)
	}
	return cells, nil
}

// differs returns the first name that both cells set, to different values.
func (c Cell) differs(other Cell) (first string, found bool) {
	for name, theirs := range other {
		if ours, shared := c[name]; shared && !reflect.DeepEqual(ours, theirs) && (!found || name < first) {
			first, found = name, true
		}
	}
	return first, found
}
