package dockerctx

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/imgkey/imgkey/internal/fault"
)

// IgnoreFile is the content of a .dockerignore.
type IgnoreFile struct {
	Name string
	Text []byte
}

// apply returns the tree without the files that f ignores.
func (f IgnoreFile) apply(tree Tree) (Tree, error) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(f.Text))
	if err != nil {
		return nil, fault.Invalid("%s: %w", f.Name, err)
	}
	return filterTree(tree, f.Name, patterns)
}

// ignoredError says that a file exists, but that patterns hide it. It matches fs.ErrNotExist.
type ignoredError struct {
	origin string // where the patterns come from
}

func (e ignoredError) Error() string { return "ignored by " + e.origin }
func (e ignoredError) Unwrap() error { return fs.ErrNotExist }

// filteredTree is a tree without the files that match patterns in the syntax of .dockerignore.
type filteredTree struct {
	tree       Tree
	origin     string     // where the patterns come from, for messages
	matchers   *sync.Pool // of *patternmatcher.PatternMatcher, which is not safe for concurrent use
	exceptions [][]string // each "!" pattern, split at its slashes
}

// filterTree returns the tree without the files that match the patterns. Messages name origin as their source.
func filterTree(tree Tree, origin string, patterns []string) (Tree, error) {
	if len(patterns) == 0 {
		return tree, nil
	}
	var exceptions [][]string
	for _, pattern := range patterns {
		if !isValidPattern(pattern) {
			return nil, fault.Invalid("%s: the pattern %q is malformed: escape a literal [ or \\ with a backslash",
				origin, pattern)
		}
		if exception, ok := strings.CutPrefix(pattern, "!"); ok {
			exceptions = append(exceptions, strings.Split(path.Clean(exception), "/"))
		}
	}
	newMatcher := func() any {
		matcher, _ := patternmatcher.New(patterns) // Each pattern was checked above.
		return matcher
	}
	return filteredTree{
		tree:       tree,
		origin:     origin,
		matchers:   &sync.Pool{New: newMatcher},
		exceptions: exceptions,
	}, nil
}

func isValidPattern(pattern string) bool {
	if pattern == "!" {
		return false
	}
	// The library compiles a pattern only when it first uses it, so try it on some name.
	_, err := patternmatcher.MatchesOrParentMatches("x", []string{strings.TrimPrefix(pattern, "!")})
	return err == nil
}

func (f filteredTree) Stat(name string) (Entry, error) {
	entry, err := f.tree.Stat(name)
	if err != nil {
		return Entry{}, err
	}
	matcher := f.matchers.Get().(*patternmatcher.PatternMatcher)
	defer f.matchers.Put(matcher)

	ignored, _ := matchFromRoot(matcher, name)
	if !ignored {
		return entry, nil
	}
	visible, err := f.holdsException(name, entry)
	if err != nil {
		return Entry{}, err
	}
	if !visible {
		return Entry{}, ignoredError{origin: f.origin}
	}
	return entry, nil
}

func (f filteredTree) ReadDir(name string) ([]Entry, error) {
	entries, err := f.tree.ReadDir(name)
	if err != nil {
		return nil, err
	}
	matcher := f.matchers.Get().(*patternmatcher.PatternMatcher)
	defer f.matchers.Put(matcher)

	_, parentInfo := matchFromRoot(matcher, name)
	kept := entries[:0]
	for _, entry := range entries {
		child := join(name, entry.Name)
		ignored, _, err := matcher.MatchesUsingParentResults(child, parentInfo)
		if err != nil {
			return nil, err
		}
		if ignored {
			visible, err := f.holdsException(child, entry)
			if err != nil {
				return nil, err
			}
			if !visible {
				continue
			}
		}
		kept = append(kept, entry)
	}
	return kept, nil
}

func (f filteredTree) Open(name string) (io.ReadCloser, error) {
	return f.tree.Open(name)
}

// matchFromRoot matches each folder above name and then name itself, passing the results down, as Docker does.
func matchFromRoot(matcher *patternmatcher.PatternMatcher, name string) (bool, patternmatcher.MatchInfo) {
	if name == "." {
		return false, patternmatcher.MatchInfo{}
	}
	_, parentInfo := matchFromRoot(matcher, path.Dir(name))
	matched, info, _ := matcher.MatchesUsingParentResults(name, parentInfo) // The patterns are known to compile.
	return matched, info
}

// holdsException reports whether an ignored entry is a folder in which a "!" pattern keeps something.
func (f filteredTree) holdsException(name string, entry Entry) (bool, error) {
	if entry.Kind != Folder {
		return false, nil
	}
	dir := strings.Split(name, "/")
	mayHold := slices.ContainsFunc(f.exceptions, func(pattern []string) bool {
		return mayMatchBelow(pattern, dir)
	})
	if !mayHold {
		return false, nil
	}
	kept, err := f.ReadDir(name)
	if err != nil {
		return false, err
	}
	return len(kept) > 0, nil
}

// mayMatchBelow reports whether a pattern could match something below dir. Both are split at their slashes.
func mayMatchBelow(pattern, dir []string) bool {
	for i := range min(len(pattern), len(dir)) {
		// Both of these can match a slash, after which the parts no longer line up.
		if strings.Contains(pattern[i], "**") || strings.Contains(pattern[i], "[") {
			return true
		}
		if matched, _ := path.Match(pattern[i], dir[i]); !matched {
			return false
		}
	}
	return true
}
