package config

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Matrix is axes with exceptions, as in GitHub Actions, or else the name of a shared matrix or of a file.
type Matrix struct {
	Name    Text
	at      Text // for errors
	axes    []Named[[]Value]
	include []Cell
	exclude []Cell
}

// ParseMatrix reads a matrix from a file of its own.
func ParseMatrix(name string, text []byte) (Matrix, error) {
	var matrix Matrix
	err := decodeFile(name, text, &matrix)
	matrix.at = Text{} // The caller names the file.
	return matrix, err
}

func (m *Matrix) decodeYAML(d decoder, node *yaml.Node) error {
	m.at = d.textOf(node)
	if node.Kind == yaml.ScalarNode {
		return m.Name.decodeYAML(d, node)
	}
	return d.eachPair(node, func(key, value *yaml.Node) error {
		switch key.Value {
		case "include":
			return d.decode(value, &m.include)
		case "exclude":
			return d.decode(value, &m.exclude)
		default:
			return m.decodeAxis(d, key, value)
		}
	})
}

func (m *Matrix) decodeAxis(d decoder, name, values *yaml.Node) error {
	axis := Named[[]Value]{Name: d.textOf(name)}
	if err := d.decode(values, &axis.Value); err != nil {
		return err
	}
	if len(axis.Value) == 0 {
		return d.errorf(name, "the axis %q has no values", name.Value)
	}
	m.axes = append(m.axes, axis)
	return nil
}

// Cells expands the matrix: the product of its axes, less what exclude matches, and then what include adds.
func (m Matrix) Cells() ([]Cell, error) {
	cells, err := m.productOfAxes()
	if err != nil {
		return nil, err
	}
	cells, err = m.applyExcludes(cells)
	if err != nil {
		return nil, err
	}
	cells = m.applyIncludes(cells)
	if len(cells) == 0 {
		return nil, m.at.Errorf("the matrix has no cells: give it an axis, or exclude less")
	}
	return cells, nil
}

func (m Matrix) productOfAxes() ([]Cell, error) {
	if len(m.axes) == 0 {
		return nil, nil
	}
	cells := []Cell{{}}
	for _, axis := range m.axes {
		var axisCells []Cell
		for _, value := range axis.Value {
			axisCells = append(axisCells, Cell{axis.Name.Value: value})
		}
		product, err := Product(m.at, cells, axisCells)
		if err != nil {
			return nil, err
		}
		cells = product
	}
	return cells, nil
}

func (m Matrix) applyExcludes(cells []Cell) ([]Cell, error) {
	for _, entry := range m.exclude {
		for name := range entry {
			if !m.hasAxis(name) {
				return nil, m.at.Errorf("the matrix excludes by %q, which is not one of its axes", name)
			}
		}
		cells = slices.DeleteFunc(cells, func(cell Cell) bool { return cell.matches(entry) })
	}
	return cells, nil
}

// applyIncludes follows GitHub's rule. An entry adds its other values to each cell whose axes it agrees with.
// If there is none it becomes a cell of its own, which later entries leave alone.
func (m Matrix) applyIncludes(cells []Cell) []Cell {
	var added []Cell
	for _, entry := range m.include {
		onAxes, others := m.splitByAxes(entry)
		matched := false
		for _, cell := range cells {
			if cell.matches(onAxes) {
				maps.Copy(cell, others)
				matched = true
			}
		}
		if !matched {
			added = append(added, maps.Clone(entry))
		}
	}
	return append(cells, added...)
}

// splitByAxes parts the values of an entry into those that name an axis, and the others.
func (m Matrix) splitByAxes(entry Cell) (onAxes, others Cell) {
	onAxes = Cell{}
	others = Cell{}
	for name, value := range entry {
		if m.hasAxis(name) {
			onAxes[name] = value
		} else {
			others[name] = value
		}
	}
	return onAxes, others
}

func (m Matrix) hasAxis(name string) bool {
	return slices.ContainsFunc(m.axes, func(axis Named[[]Value]) bool { return axis.Name.Value == name })
}
