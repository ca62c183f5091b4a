package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/resolve"
)

// graph draws the images of a plan with their parents.
type graph struct {
	images []resolve.Planned
	status func(resolve.Planned) string // the word to show beside an image
}

func newGraph(planned []resolve.Planned, status func(resolve.Planned) string) graph {
	// With --by-platform, a plan has an image once for each platform.
	sameImage := func(a, b resolve.Planned) bool { return a.Name == b.Name }
	return graph{
		images: slices.CompactFunc(slices.Clone(planned), sameImage),
		status: status,
	}
}

func (g graph) indexOf(name string) int {
	return slices.IndexFunc(g.images, func(image resolve.Planned) bool { return image.Name == name })
}

// parentsOf returns those parents of an image that are in the graph.
func (g graph) parentsOf(image resolve.Planned) []string {
	var parents []string
	for _, parent := range image.Parents {
		if g.indexOf(parent) >= 0 {
			parents = append(parents, parent)
		}
	}
	return parents
}

func (g graph) hasEdges() bool {
	for _, image := range g.images {
		if len(g.parentsOf(image)) > 0 {
			return true
		}
	}
	return false
}

// noParent stands for the parent of the images at the top of a tree.
const noParent = ""

// tree returns a row for each image, which is drawn below its first parent.
func (g graph) tree() [][]string {
	children := map[string][]resolve.Planned{}
	for _, image := range g.images {
		parent := noParent
		if parents := g.parentsOf(image); len(parents) > 0 {
			parent = parents[0]
		}
		children[parent] = append(children[parent], image)
	}
	return g.subtree(children, noParent, "")
}

// subtree returns the rows of all images below parent.
func (g graph) subtree(children map[string][]resolve.Planned, parent, indent string) [][]string {
	var rows [][]string
	for i, image := range children[parent] {
		isLast := i == len(children[parent])-1
		branch, below := treeLines(parent, isLast)
		rows = append(rows, []string{indent + branch + image.Name, g.status(image) + otherParents(image, parent)})
		rows = append(rows, g.subtree(children, image.Name, indent+below)...)
	}
	return rows
}

// treeLines returns what is drawn before a child of parent, and before the rows below that child.
func treeLines(parent string, isLast bool) (branch, below string) {
	switch {
	case parent == noParent:
		return "", ""
	case isLast:
		return "└─ ", "   "
	default:
		return "├─ ", "│  "
	}
}

// otherParents names the parents of an image that the tree does not show.
func otherParents(image resolve.Planned, shown string) string {
	others := slices.DeleteFunc(slices.Clone(image.Parents), func(name string) bool { return name == shown })
	if len(others) == 0 {
		return ""
	}
	return ", also on " + strings.Join(others, " and ")
}

// mermaid returns the lines of a Mermaid flowchart. Names need no escaping, since they hold only what a reference may.
func (g graph) mermaid() []string {
	lines := []string{
		"flowchart LR",
		"classDef miss stroke:#d73a49,stroke-width:2px",
		"classDef hit stroke:#28a745",
	}
	for i, image := range g.images {
		lines = append(lines, fmt.Sprintf(`n%d["%s (%s)"]:::%s`, i, image.Name, g.status(image), image.Status))
		for _, parent := range g.parentsOf(image) {
			lines = append(lines, fmt.Sprintf("n%d --> n%d", g.indexOf(parent), i))
		}
	}
	return lines
}
