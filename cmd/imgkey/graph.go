package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/resolve"
)

// graph is the images of a plan, each once.
type graph struct {
	images []resolve.Planned
	status func(resolve.Planned) string
}

func newGraph(planned []resolve.Planned, status func(resolve.Planned) string) graph {
	return graph{slices.CompactFunc(slices.Clone(planned), func(a, b resolve.Planned) bool { return a.Name == b.Name }), status}
}

func (g graph) indexOf(name string) int {
	return slices.IndexFunc(g.images, func(image resolve.Planned) bool { return image.Name == name })
}

// parentsOf leaves out those that the plan does not have.
func (g graph) parentsOf(image resolve.Planned) []string {
	return slices.DeleteFunc(slices.Clone(image.Parents), func(name string) bool { return g.indexOf(name) < 0 })
}

func (g graph) hasEdges() bool {
	return slices.ContainsFunc(g.images, func(image resolve.Planned) bool { return len(g.parentsOf(image)) > 0 })
}

// tree draws an image below its first parent, and names the others.
func (g graph) tree() (rows [][]string) {
	children := map[string][]resolve.Planned{}
	for _, image := range g.images {
		first := append(g.parentsOf(image), "")[0]
		children[first] = append(children[first], image)
	}
	var draw func(parent, indent string)
	draw = func(parent, indent string) {
		for i, image := range children[parent] {
			branch, below := "├─ ", "│  "
			if parent == "" {
				branch, below = "", ""
			} else if i == len(children[parent])-1 {
				branch, below = "└─ ", "   "
			}
			row := []string{indent + branch + image.Name, g.status(image)}
			if others := slices.DeleteFunc(slices.Clone(image.Parents), func(name string) bool { return name == parent }); len(others) > 0 {
				row[1] += ", also on " + strings.Join(others, " and ")
			}
			rows = append(rows, row)
			draw(image.Name, indent+below)
		}
	}
	draw("", "")
	return rows
}

// mermaid needs no escaping, since a name holds only what a reference may.
func (g graph) mermaid() []string {
	lines := []string{"flowchart LR", "classDef miss stroke:#d73a49,stroke-width:2px", "classDef hit stroke:#28a745"}
	for i, image := range g.images {
		lines = append(lines, fmt.Sprintf(`n%d["%s (%s)"]:::%s`, i, image.Name, g.status(image), image.Status))
		for _, parent := range g.parentsOf(image) {
			lines = append(lines, fmt.Sprintf("n%d --> n%d", g.indexOf(parent), i))
		}
	}
	return lines
}
