package evidence

import (
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxCells is the most jobs that GitHub runs of one matrix.
const maxCells = 256

// cells returns the values of each run of a job, by their paths such as cuda.version. A job has at least one.
func (f *finder) cells(w workflow, j job) []scope {
	matrix := j.Strategy.Matrix
	if matrix.Kind == yaml.ScalarNode {
		matrix = f.matrixFile(w, matrix.Value)
	}
	var axes map[string]yaml.Node
	_ = matrix.Decode(&axes) // One that is computed has no known values.

	cells := []scope{{}}
	for _, name := range slices.Sorted(maps.Keys(axes)) {
		if name != "include" && name != "exclude" && axes[name].Kind == yaml.SequenceNode {
			cells = multiply(cells, name, axes[name].Content)
		}
	}
	cells = slices.DeleteFunc(cells, func(cell scope) bool {
		return slices.ContainsFunc(axes["exclude"].Content, func(entry *yaml.Node) bool {
			return cell.has(flatten("", entry))
		})
	})
	cells = include(cells, axes["include"].Content)
	if len(cells) == 0 {
		return []scope{{}}
	}
	return cells
}

// matrixFile finds a matrix that an earlier job prints, if that job is given a file of the repository to print.
func (f *finder) matrixFile(w workflow, expression string) yaml.Node {
	match := regexp.MustCompile(`needs\.([\w-]+)\.outputs`).FindStringSubmatch(expression)
	if match == nil {
		return yaml.Node{}
	}
	with := w.Jobs[match[1]].With
	for _, name := range slices.Sorted(maps.Keys(with)) {
		var matrix yaml.Node
		if yaml.Unmarshal([]byte(f.read(join(".", with[name]))), &matrix) == nil && !matrix.IsZero() {
			return matrix
		}
	}
	return yaml.Node{}
}

func multiply(cells []scope, axis string, values []*yaml.Node) []scope {
	var product []scope
	for _, cell := range cells {
		for _, value := range values {
			if len(product) < maxCells {
				product = append(product, cell.plus("", flatten(axis, value)))
			}
		}
	}
	return product
}

// include adds each entry to the cells whose values it does not change, or else as a cell of its own.
func include(cells []scope, entries []*yaml.Node) []scope {
	original := slices.DeleteFunc(slices.Clone(cells), func(cell scope) bool { return len(cell) == 0 })
	cells = slices.Clone(original)
	for _, entry := range entries {
		values := flatten("", entry)
		fits := false
		for i, cell := range original {
			if cell.agreesWith(values) {
				cells[i] = cells[i].plus("", values)
				fits = true
			}
		}
		if !fits {
			cells = append(cells, values)
		}
	}
	return cells
}

// flatten returns the values below a node, by their paths from name.
func flatten(name string, node *yaml.Node) scope {
	if node.Kind == yaml.ScalarNode {
		return scope{name: scope{}.expand(node.Value)}
	}
	values := scope{}
	var fields map[string]yaml.Node
	_ = node.Decode(&fields) // A list has no values that a path could name.
	for field, value := range fields {
		if name != "" {
			field = name + "." + field
		}
		maps.Copy(values, flatten(field, &value))
	}
	return values
}
