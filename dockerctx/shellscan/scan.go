// Package shellscan reads a build script without running it, to find the paths that it visibly reads and writes.
// It takes every branch, so it finds too much rather than too little, and warns of what it cannot follow.
package shellscan

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"github.com/imgkey/imgkey/dockerctx"
)

// Options names a script. Paths are in Tree.
type Options struct {
	Tree   dockerctx.Tree
	Root   string // the project; nothing outside it is looked at
	Folder string // where the script runs
	Script string
}

// Findings is what a script visibly does. Paths are in the tree.
type Findings struct {
	Reads       []string // the paths that it reads and that exist, sorted
	Deciding    []string // those of Reads that a condition depends on
	Writes      []Write  // in its folder, other than by a copy
	Copies      []Copy
	Names       []string // patterns of the image names that it accepts, if it refuses others
	Listed      []string // patterns of the image names that it has settings for, even if it accepts others
	Environment []string // the variables that it reads and never sets
	Warnings    []string
}

// Write is a path in the script's folder that it may write to.
type Write struct {
	To   string
	Sure bool // every run writes it before reading it, so what was there cannot matter
}

// Copy is a file or folder that the script may copy into its folder.
type Copy struct {
	From string
	Write
}

// Accepts reports whether the script accepts an image's name in one of its spellings.
func (f Findings) Accepts(spellings ...string) bool {
	if len(f.Names) == 0 {
		return true
	}
	for _, pattern := range f.Names {
		for _, name := range spellings {
			if matched, _ := path.Match(pattern, name); matched {
				return true
			}
		}
	}
	return false
}

// scanner interprets a script over sets of possible values.
// It sees the tree as mounted at "/", so the script's absolute paths are paths of the tree.
type scanner struct {
	options  Options
	findings Findings
	err      error // a failure to read the tree; the scan goes on, and Scan returns the last

	file     string   // the script that is being scanned
	scanned  []string // the scripts so far; each is scanned only once
	inBranch bool     // in a branch, loop or function, which may not run

	workDir    values
	vars       map[string]values
	wordValues map[*syntax.Word]values // each word as it was last evaluated

	// These trace which files a condition depends on, directly or through variables.
	accessed []string            // a log of the files behind all that has been evaluated
	varFiles map[string][]string // the files that each variable's value may come from
}

// Scan reads a script, and those that it sources or runs.
func Scan(options Options) (Findings, error) {
	s := &scanner{
		options: options,
		workDir: absolutePath(options.Folder),
		vars: map[string]values{
			"1":                {imageName},
			"GITHUB_WORKSPACE": absolutePath(options.Root),
		},
		wordValues: map[*syntax.Word]values{},
		varFiles:   map[string][]string{},
	}
	s.scanFile(options.Script)

	found := s.findings
	isSetByScript := func(name string) bool { return s.vars[name] != nil }
	found.Environment = sortedSet(slices.DeleteFunc(found.Environment, isSetByScript))
	found.Reads = sortedSet(found.Reads)
	found.Deciding = sortedSet(found.Deciding)
	found.Warnings = sortedSet(found.Warnings)
	return found, s.err
}

func (s *scanner) scanFile(name string) {
	if slices.Contains(s.scanned, name) {
		return
	}
	s.scanned = append(s.scanned, name)
	text, err := dockerctx.ReadText(s.options.Tree, name)
	if err != nil {
		s.err = err
		return
	}

	caller := s.file
	s.file = name
	defer func() { s.file = caller }()

	file, err := syntax.NewParser().Parse(bytes.NewReader(text), "")
	if err != nil {
		firstLine := syntax.NewPos(0, 1, 1)
		s.warnf(firstLine, "cannot be parsed as shell (%v), so what it reads is unknown", err)
		return
	}
	s.statements(file.Stmts)
}

func (s *scanner) warnf(at syntax.Pos, format string, args ...any) {
	warning := fmt.Sprintf("%s:%d: %s", s.display(s.file), at.Line(), fmt.Sprintf(format, args...))
	s.findings.Warnings = append(s.findings.Warnings, warning)
}

// display returns a path of the tree as messages show it: relative to the project.
func (s *scanner) display(name string) string {
	rel, _ := dockerctx.Within(s.options.Root, name)
	return rel
}

// sortedSet returns the items sorted, without duplicates.
func sortedSet(items []string) []string {
	set := slices.Clone(items)
	slices.Sort(set)
	return slices.Compact(set)
}
