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

// ignoredError is the absence of a file that ignore rules hide.
type ignoredError struct{ rules string }

func (e ignoredError) Error() string { return "ignored by " + e.rules }
func (e ignoredError) Unwrap() error { return fs.ErrNotExist }

// filtered is a tree less the files that match patterns in the syntax of .dockerignore.
type filtered struct {
	tree       Tree
	rules      string     // what to call the patterns
	matchers   *sync.Pool // a matcher is not safe for concurrent use
	exceptions [][]string // the parts of each "!" pattern
}

// IgnoreFile is the content of a .dockerignore.
type IgnoreFile struct {
	Name string
	Text []byte
}

func (f IgnoreFile) apply(tree Tree) (Tree, error) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(f.Text))
	if err != nil {
		return nil, fault.Invalid("%s: %w", f.Name, err)
	}
	return without(tree, f.Name, patterns)
}

func without(tree Tree, rules string, patterns []string) (Tree, error) {
	if len(patterns) == 0 {
		return tree, nil
	}
	f := filtered{tree: tree, rules: rules, matchers: &sync.Pool{New: func() any {
		matcher, _ := patternmatcher.New(patterns) // Each pattern is checked below.
		return matcher
	}}}
	for _, pattern := range patterns {
		body, isException := strings.CutPrefix(pattern, "!")
		if _, err := patternmatcher.MatchesOrParentMatches("x", []string{body}); err != nil || pattern == "!" {
			return nil, fault.Invalid("%s: the pattern %q is malformed: escape a literal [ or \\ with a backslash", rules, pattern)
		}
		if isException {
			f.exceptions = append(f.exceptions, strings.Split(path.Clean(body), "/"))
		}
	}
	return f, nil
}

// match decides from the root down, as Docker does: a folder's result feeds those of its files.
func match(matcher *patternmatcher.PatternMatcher, name string) (bool, patternmatcher.MatchInfo) {
	if name == "." {
		return false, patternmatcher.MatchInfo{}
	}
	_, parent := match(matcher, path.Dir(name))
	matched, info, _ := matcher.MatchesUsingParentResults(name, parent) // The patterns are known to compile.
	return matched, info
}

func (f filtered) Stat(name string) (Entry, error) {
	entry, err := f.tree.Stat(name)
	if err != nil {
		return Entry{}, err
	}
	matcher := f.matchers.Get().(*patternmatcher.PatternMatcher)
	defer f.matchers.Put(matcher)
	if matched, _ := match(matcher, name); matched {
		if kept, err := f.holdsException(name, entry); err != nil {
			return Entry{}, err
		} else if !kept {
			return Entry{}, ignoredError{f.rules}
		}
	}
	return entry, nil
}

func (f filtered) ReadDir(name string) ([]Entry, error) {
	entries, err := f.tree.ReadDir(name)
	if err != nil {
		return nil, err
	}
	matcher := f.matchers.Get().(*patternmatcher.PatternMatcher)
	defer f.matchers.Put(matcher)
	_, parent := match(matcher, name)
	visible := entries[:0]
	for _, entry := range entries {
		child := join(name, entry.Name)
		matched, _, err := matcher.MatchesUsingParentResults(child, parent)
		kept := !matched
		if matched {
			kept, err = f.holdsException(child, entry)
		}
		if err != nil {
			return nil, err
		}
		if kept {
			visible = append(visible, entry)
		}
	}
	return visible, nil
}

func (f filtered) Open(name string) (io.ReadCloser, error) { return f.tree.Open(name) }

// holdsException reports whether an ignored entry is a folder with something in it that is taken back in.
func (f filtered) holdsException(name string, entry Entry) (bool, error) {
	reaches := func(pattern []string) bool { return mayReach(pattern, strings.Split(name, "/")) }
	if entry.Kind != Folder || !slices.ContainsFunc(f.exceptions, reaches) {
		return false, nil
	}
	kept, err := f.ReadDir(name)
	return len(kept) > 0, err
}

// mayReach reports whether a pattern could match something below dir.
func mayReach(pattern, dir []string) bool {
	for i := range min(len(pattern), len(dir)) {
		if strings.Contains(pattern[i], "**") || strings.Contains(pattern[i], "[") {
			return true
		}
		if matched, _ := path.Match(pattern[i], dir[i]); !matched {
			return false
		}
	}
	return true
}
