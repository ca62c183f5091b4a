package dockerctx

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// maxCompleteDirs keeps a glob that matches thousands of folders from taking quadratic time.
const maxCompleteDirs = 32

// errLacking means that a source does not exist. Its text is part of the message of explainAbsence.
var errLacking = errors.New("is not in the context")

// selector gathers the files that sources name. Sources often overlap, as when a large tree is both mounted and
// copied, so it takes care that duplicates cannot fill the memory.
type selector struct {
	tree         Tree
	files        []File   // unsorted, and with duplicates
	compactedLen int      // len(files) after duplicates were last dropped
	completeDirs []string // folders of which files has everything
	withParents  bool     // the source in hand copies the folders that lead to it
}

// addSource adds the files that one source of an instruction reads.
func (s *selector) addSource(src source) error {
	s.compactIfDoubled()
	s.withParents = src.parents
	pattern := inContext(src.pattern)
	switch {
	case src.parents:
		return s.addWithParents(pattern)
	case hasWildcard(pattern):
		return s.addGlob(pattern, src)
	default:
		return s.addLiteral(pattern, src.excludes)
	}
}

// compactIfDoubled drops duplicates whenever they may make up half of the files.
func (s *selector) compactIfDoubled() {
	if len(s.files) > 2*s.compactedLen {
		s.files = Sorted(s.files)
		s.compactedLen = len(s.files)
	}
}

// addFile adds a source, or a step on the way to it.
func (s *selector) addFile(file File) {
	if file.Kind == Folder && !s.withParents {
		file.OnDisk = 0 // COPY takes only what is in a folder.
	}
	s.files = append(s.files, file)
}

// addLiteral adds a path that must exist.
func (s *selector) addLiteral(name string, excludes []string) error {
	if err := s.addPath(name, excludes); err != nil {
		return explainAbsence(name, err)
	}
	return nil
}

// addGlob adds the paths that match the cleaned pattern of src. There need not be any.
func (s *selector) addGlob(pattern string, src source) error {
	// The builder needs the folder above the first wildcard, even if nothing in it matches.
	_, _, err := follow(s.tree, fixedDir(pattern), s.addFile)
	if err != nil && !IsAbsent(err) {
		return err
	}
	matches, err := GlobSource(s.tree, pattern)
	if err != nil {
		return err
	}
	for _, match := range matches {
		if src.widened {
			if _, _, err := follow(s.tree, match, s.addFile); err != nil {
				continue // It is a link that leads nowhere, which the build may never open.
			}
		}
		if err := s.addLiteral(match, src.excludes); err != nil {
			return err
		}
	}
	return nil
}

// addWithParents adds a source of COPY --parents. It leaves out --exclude, whose patterns are then relative to the
// source's /./ marker. That can only add files.
func (s *selector) addWithParents(pattern string) error {
	if hasWildcard(pattern) {
		return s.addMatching(pattern)
	}
	entry, err := s.tree.Stat(pattern)
	if err == nil && entry.Kind == Link {
		return s.addLinkItself(pattern)
	}
	return s.addLiteral(pattern, nil)
}

// addLinkItself adds a link, and not what it leads to.
func (s *selector) addLinkItself(name string) error {
	if _, _, err := follow(s.tree, path.Dir(name), s.addFile); err != nil {
		return err
	}
	return s.addMatching(EscapeGlob(name))
}

// addMatching adds what matches a pattern in the syntax of .dockerignore. It follows no links.
func (s *selector) addMatching(pattern string) error {
	matching, err := filterTree(s.tree, "--parents", []string{"**", "!" + pattern})
	if err != nil {
		return err
	}
	return s.addTree(matching, ".")
}

// addPath adds name, the links that it goes through, and what is below it.
func (s *selector) addPath(name string, excludes []string) error {
	resolved, entry, err := follow(s.tree, name, s.addFile)
	if err != nil {
		return err
	}
	if entry.Kind != Folder || s.isComplete(resolved) {
		return nil
	}
	if len(excludes) == 0 {
		s.markComplete(resolved)
	}
	contents, err := filterTree(Sub(s.tree, resolved), "--exclude", excludes)
	if err != nil {
		return err
	}
	return s.addTree(contents, resolved)
}

// addTree adds all of a tree whose root is the folder dir of the context.
func (s *selector) addTree(tree Tree, dir string) error {
	var err error
	s.files, err = appendWalk(s.files, tree, ".", dir)
	return err
}

// isComplete reports whether everything below dir has been added already.
func (s *selector) isComplete(dir string) bool {
	return slices.ContainsFunc(s.completeDirs, func(complete string) bool {
		_, ok := Within(complete, dir)
		return ok
	})
}

// markComplete is called before all of dir is added. It drops the files that this would repeat.
func (s *selector) markComplete(dir string) {
	if len(s.completeDirs) >= maxCompleteDirs {
		return
	}
	s.completeDirs = append(s.completeDirs, dir)
	s.files = slices.DeleteFunc(s.files, func(file File) bool { return isBelow(dir, file.Path) })
}

// explainAbsence says what to do about a source that cannot be found. Other errors are returned as they are.
func explainAbsence(name string, err error) error {
	const includeIt = "list it under `include` in imgkey.yaml"
	if ignored, ok := errors.AsType[ignoredError](err); ok {
		return fault.Invalid("%s is hidden by %s: add the line !%s there, or stop copying it",
			name, ignored.origin, name)
	}
	if errors.Is(err, errLeaves) {
		return fault.Invalid("%s is a link that leaves the context: find the file that it names, and %s",
			name, includeIt)
	}
	if IsAbsent(err) {
		return fault.Invalid("%s %w: correct the path or, for a file that lives elsewhere, %s",
			strings.TrimSpace(name), errLacking, includeIt)
	}
	return err
}
