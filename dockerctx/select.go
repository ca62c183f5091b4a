package dockerctx

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// mainContext is the name of the build's own context, as opposed to a named one.
const mainContext = ""

// Context is a folder that a build may read.
type Context struct {
	Name     string // of a named context; empty for the main one
	Tree     Tree
	Ignore   IgnoreFile
	Includes []Include // always selected, whatever the ignore file says
	Modes    Modes     // of the checkout that the tree is from
	MayLack  bool      // a source that does not exist goes in Selection.Lacking, and is not an error
}

// visibleTree returns the context as the build sees it: without the ignored files, and with the includes.
func (c Context) visibleTree() (Tree, error) {
	tree, err := c.Ignore.apply(c.Tree)
	if err != nil {
		return nil, err
	}
	if len(c.Includes) == 0 {
		return tree, nil
	}
	return newOverlay(tree, c.Includes), nil
}

// Selection is the part of a context that a build reads.
type Selection struct {
	Name    string // of the context
	Tree    Tree
	Files   []File   // sorted, with the folders that lead to them
	Lacking []string // a message for each source that does not exist, which would fail a build
}

// source is one path that an instruction reads from a context.
type source struct {
	context  string
	pattern  string
	line     int
	excludes []string
	parents  bool // COPY --parents: the pattern may hold **, and a link is copied as a link
	setsMode bool // COPY --chmod: the mode on disk does not matter
	widened  bool // the path is partly unknown, so the build may never open what matches
}

// id is the same for two sources of one context only if they select the same files.
func (s source) id() string {
	return fmt.Sprintf("%q %q %t %t %t\n", inContext(s.pattern), s.excludes, s.parents, s.widened, s.setsMode)
}

// Reads returns a text that two analyses share only if they select the same from a context of this name.
func (a *Analysis) Reads(context string) string {
	var text strings.Builder
	for _, src := range a.sources {
		if src.context == context {
			text.WriteString(src.id())
		}
	}
	return text.String()
}

// Paths returns the paths and patterns that the build reads from a context, each from the context's root.
func (a *Analysis) Paths(context string) []string {
	var paths []string
	for _, src := range a.distinctSources(context) {
		paths = append(paths, inContext(src.pattern))
	}
	return sortedSet(paths)
}

// Select finds the files that the analysed build reads from a context.
func (a *Analysis) Select(context Context) (Selection, error) {
	tree, err := context.visibleTree()
	if err != nil {
		return Selection{}, err
	}
	s := &selector{tree: tree}
	for _, include := range context.Includes {
		if include.OnlyIfRead {
			continue
		}
		if err := s.addPath(include.To, nil); err != nil {
			return Selection{}, fmt.Errorf("including %s: %w", include.To, err)
		}
	}
	var lacking []string
	for _, src := range a.distinctSources(context.Name) {
		err := s.addSource(src)
		if context.MayLack && errors.Is(err, errLacking) {
			lacking = append(lacking, fmt.Sprintf("%s:%d: %v", a.name, src.line, err))
			continue
		}
		if err != nil {
			return Selection{}, fmt.Errorf("%s:%d: %w", a.name, src.line, err)
		}
	}
	files := Sorted(s.files)
	a.forgetReplacedModes(context, tree, files)
	context.Modes.Apply(files)
	return Selection{Name: context.Name, Tree: tree, Files: files, Lacking: lacking}, nil
}

// forgetReplacedModes clears the mode of the files that only a COPY --chmod reads.
func (a *Analysis) forgetReplacedModes(context Context, tree Tree, files []File) {
	sources := a.distinctSources(context.Name)
	anyReplaced := slices.ContainsFunc(sources, func(src source) bool { return src.setsMode })
	anyUnusual := slices.ContainsFunc(files, func(file File) bool { return context.Modes.isUnusual(file.Entry) })
	if !anyReplaced || !anyUnusual {
		return
	}
	s := &selector{tree: tree}
	for _, src := range sources {
		if !src.setsMode {
			_ = s.addSource(src) // Select has dealt with its error.
		}
	}
	modes := map[string]Mode{}
	for _, file := range Sorted(s.files) {
		modes[file.Path] = file.OnDisk
	}
	for i := range files {
		files[i].OnDisk = modes[files[i].Path]
	}
}

// distinctSources returns the sources that read from a context, without those that repeat an earlier one.
func (a *Analysis) distinctSources(context string) []source {
	var sources []source
	seen := map[string]bool{}
	for _, src := range a.sources {
		if src.context != context {
			continue
		}
		id := src.id()
		if !seen[id] {
			seen[id] = true
			sources = append(sources, src)
		}
	}
	return sources
}
