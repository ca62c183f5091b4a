package dockerctx

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// Context is a folder that a build may read.
type Context struct {
	Name     string // of a named context; empty for the main one
	Tree     Tree
	Ignore   IgnoreFile
	Includes []Include // always part of the selection, and out of the ignore file's reach
	// MayLack makes a path that is not there an entry of the selection's Lacking, and not an error.
	MayLack bool
}

// Selection is the part of a context that a build reads.
type Selection struct {
	Name    string // of the context
	Tree    Tree
	Files   []File   // sorted, with the folders that lead to them
	Lacking []string // why a build from it would fail

	whole []string // the folders of which Files has everything, while it is being made
}

// source is one path that an instruction reads from a context.
type source struct {
	context  string
	pattern  string
	line     int
	excludes []string
	parents  bool // COPY --parents: the pattern may hold **, and a link is copied as a link
	guessed  bool // widened from an unknown value, so a match may be one that the build never opens
}

func (s source) id() string {
	return fmt.Sprintf("%q %q %t %t\n", inContext(s.pattern), s.excludes, s.parents, s.guessed)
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

// Select finds the files that the analysed build reads from a context.
func (a *Analysis) Select(context Context) (Selection, error) {
	tree, err := context.Ignore.apply(context.Tree)
	if err != nil {
		return Selection{}, err
	}
	if len(context.Includes) > 0 {
		tree = newOverlay(tree, context.Includes)
	}
	s := &Selection{Name: context.Name, Tree: tree}
	for _, include := range context.Includes {
		if err := s.addPath(include.To, nil); err != nil {
			return Selection{}, fmt.Errorf("including %s: %w", include.To, err)
		}
	}
	added, distinct := map[string]bool{}, 0
	for _, src := range a.sources {
		id := src.id()
		if src.context != context.Name || added[id] {
			continue
		}
		// Sources overlap, so repeats are dropped whenever they may make up half of the list.
		if added[id] = true; len(s.Files) > 2*distinct {
			s.Files = Sorted(s.Files)
			distinct = len(s.Files)
		}
		if err := s.add(src); context.MayLack && errors.Is(err, errLacking) {
			s.Lacking = append(s.Lacking, fmt.Sprintf("%s:%d: %v", a.name, src.line, err))
		} else if err != nil {
			return Selection{}, fmt.Errorf("%s:%d: %w", a.name, src.line, err)
		}
	}
	s.Files, s.whole = Sorted(s.Files), nil
	return *s, nil
}

func (s *Selection) add(src source) error {
	pattern := inContext(src.pattern)
	if src.parents {
		if done, err := s.addWithParents(pattern); done || err != nil {
			return err
		}
		src.excludes = nil // They are relative to the pivot; leaving them out can only widen.
	}
	if !hasWildcard(pattern) {
		return explainAbsence(pattern, s.addPath(pattern, src.excludes))
	}
	// The builder wants the folder above the first wildcard even when nothing in it matches.
	if _, _, err := follow(s.Tree, fixedPart(pattern), s.visit); err != nil && !IsAbsent(err) {
		return err
	}
	matches, err := GlobSource(s.Tree, pattern)
	for _, match := range matches {
		if err := s.addPath(match, src.excludes); err != nil && !src.guessed {
			return explainAbsence(match, err)
		}
	}
	return err
}

// inContext cleans a source as the builder does: it cannot climb above the context.
func inContext(name string) string { return path.Join(".", path.Clean("/"+name)) }

func fixedPart(pattern string) string {
	for hasWildcard(pattern) {
		pattern = path.Dir(pattern)
	}
	return pattern
}

func (s *Selection) visit(name string, entry Entry) error {
	s.Files = append(s.Files, File{Path: name, Entry: entry})
	return nil
}

// mostWhole keeps a glob that matches thousands of folders from taking quadratic time.
const mostWhole = 32

// addPath adds name, the links that it goes through, and what is below it.
func (s *Selection) addPath(name string, excludes []string) error {
	at, entry, err := follow(s.Tree, name, s.visit)
	if err != nil || entry.Kind != Folder {
		return err
	}
	inside := func(dir, name string) bool {
		rel, within := Within(dir, name)
		return within && rel != "."
	}
	if slices.ContainsFunc(s.whole, func(dir string) bool { return dir == at || inside(dir, at) }) {
		return nil
	}
	// Mounts and copies of a large tree overlap, and repeats would fill the memory.
	if len(excludes) == 0 && len(s.whole) < mostWhole {
		s.whole, s.Files = append(s.whole, at), slices.DeleteFunc(s.Files, func(file File) bool { return inside(at, file.Path) })
	}
	below, err := without(Sub(s.Tree, at), "--exclude", excludes)
	if err == nil {
		s.Files, err = appendWalk(s.Files, below, at, ".")
	}
	return err
}

// addWithParents covers the two ways in which --parents reads differently, and reports whether one applied.
func (s *Selection) addWithParents(pattern string) (bool, error) {
	if !hasWildcard(pattern) {
		if entry, _ := s.Tree.Stat(pattern); entry.Kind != Link {
			return false, nil
		}
		_, _, err := follow(s.Tree, path.Dir(pattern), s.visit)
		pattern = EscapeGlob(pattern)
		if err != nil {
			return true, err
		}
	}
	matching, err := without(s.Tree, "--parents", []string{"**", "!" + pattern})
	if err == nil {
		s.Files, err = appendWalk(s.Files, matching, ".", ".")
	}
	return true, err
}

var errLacking = errors.New("is not in the context")

func explainAbsence(name string, err error) error {
	const include = "list it under `include` in imgkey.yaml"
	if ignored, ok := errors.AsType[ignoredError](err); ok {
		return fault.Invalid("%s is hidden by %s: add the line !%s there, or stop copying it", name, ignored.rules, name)
	}
	if errors.Is(err, errLeaves) {
		return fault.Invalid("%s is a link that leaves the context: find the file that it names, and %s", name, include)
	}
	if IsAbsent(err) {
		return fault.Invalid("%s %w: correct the path or, for a file that lives elsewhere, %s", strings.TrimSpace(name), errLacking, include)
	}
	return err
}
