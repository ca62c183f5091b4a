// Package shellscan reads a build script without running it, to find the paths that it visibly reads and writes.
// It takes every branch, so it finds too much rather than too little, and says where it lost the trail.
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

// Findings is what a script visibly does. Paths are in the tree, and sorted.
type Findings struct {
	Reads       []string // those that exist, in the folder or outside it
	Deciding    []string // those of Reads that a condition depends on
	Writes      []Write  // in the folder, other than by a copy
	Copies      []Copy
	Names       []string // the image names that it accepts, as patterns, when it lists them
	Listed      []string // those that it has settings for, whether or not it refuses others
	Environment []string // the variables that it reads and never sets
	Warnings    []string
}

// Write is a place in the script's folder that it may write to.
type Write struct {
	To   string
	Sure bool // every run writes it before reading it, so what was there cannot matter
}

// Copy is a file or folder that the script may copy into its folder.
type Copy struct {
	From string
	Write
}

// scanner interprets a script over sets of possible values.
type scanner struct {
	Options
	Findings
	file     string
	dir      values // the working folder
	vars     map[string]values
	branched bool                    // inside a branch, a loop or a function, which may not run
	words    map[*syntax.Word]values // as last evaluated
	origins  map[string][]string     // the files that each variable's value may come from
	touched  []string                // the files behind all that has been evaluated, in order
	sourced  []string
	err      error
}

// Scan reads a script, and those that it sources or runs.
func Scan(options Options) (Findings, error) {
	s := &scanner{Options: options, dir: values{"/" + options.Folder}, vars: map[string]values{
		"1": {imageName}, "GITHUB_WORKSPACE": {"/" + options.Root},
	}, words: map[*syntax.Word]values{}, origins: map[string][]string{}}
	s.scanFile(options.Script)
	s.Environment = slices.DeleteFunc(s.Environment, func(name string) bool { return s.vars[name] != nil })
	for _, list := range []*[]string{&s.Reads, &s.Deciding, &s.Environment, &s.Warnings} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return s.Findings, s.err
}

// Accepts reports whether one of the script's names matches a spelling of an image's name, or it lists none.
func (f Findings) Accepts(spellings ...string) bool {
	return len(f.Names) == 0 || slices.ContainsFunc(f.Names, func(pattern string) bool {
		return slices.ContainsFunc(spellings, func(name string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		})
	})
}

func (s *scanner) scanFile(name string) {
	if slices.Contains(s.sourced, name) {
		return
	}
	s.sourced = append(s.sourced, name)
	text, err := dockerctx.ReadText(s.Tree, name)
	if err != nil {
		s.err = err
		return
	}
	outer := s.file
	s.file = name
	defer func() { s.file = outer }()
	file, err := syntax.NewParser().Parse(bytes.NewReader(text), "")
	if err != nil {
		s.warnf(syntax.NewPos(0, 1, 1), "cannot be parsed as shell (%v), so what it reads is unknown", err)
		return
	}
	s.statements(file.Stmts)
}

func (s *scanner) warnf(at syntax.Pos, format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf("%s:%d: %s", s.show(s.file), at.Line(), fmt.Sprintf(format, args...)))
}

func (s *scanner) show(name string) string {
	rel, _ := dockerctx.Within(s.Root, name)
	return rel
}

func (s *scanner) statements(list []*syntax.Stmt) {
	for _, stmt := range list {
		s.walk(stmt)
	}
}

func (s *scanner) walk(root syntax.Node) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.CallExpr:
			s.call(n)
		case *syntax.Assign:
			s.assign(n)
		case *syntax.Redirect:
			s.redirect(n)
		case *syntax.Word:
			s.read(n.Pos(), s.word(n))
		case *syntax.Subshell:
			s.subshell(n.Stmts)
		case *syntax.CaseClause:
			s.caseClause(n)
		case *syntax.WordIter:
			s.loopOver(n)
		case *syntax.IfClause:
			s.conditional(n.Cond, n.Then)
			if n.Else != nil {
				s.branch(func() { s.walk(n.Else) })
			}
		case *syntax.WhileClause:
			s.conditional(n.Cond, n.Do)
		case *syntax.ForClause:
			s.walk(n.Loop)
			s.branch(func() { s.statements(n.Do) })
		case *syntax.FuncDecl:
			s.branch(func() { s.walk(n.Body) })
		case *syntax.TestClause:
			s.decide(func() { s.testExpression(n.X) })
		case *syntax.BinaryCmd:
			s.binary(n)
		default:
			return true
		}
		return false
	})
}

// branch scans what may not run, so afterwards the script may be in either folder.
func (s *scanner) branch(scan func()) {
	outer, dir := s.branched, s.dir
	s.branched = true
	scan()
	s.branched, s.dir = outer, union(dir, s.dir)
}

func (s *scanner) binary(c *syntax.BinaryCmd) {
	call, _ := c.X.Cmd.(*syntax.CallExpr)
	if searches := call != nil && len(call.Args) > 0 && call.Args[0].Lit() == "grep"; searches && c.Op != syntax.Pipe {
		s.decide(func() { s.walk(c.X) })
	} else {
		s.walk(c.X)
	}
	if c.Op == syntax.Pipe {
		s.subshell([]*syntax.Stmt{c.Y})
	} else {
		s.branch(func() { s.walk(c.Y) })
	}
}

func (s *scanner) conditional(condition, body []*syntax.Stmt) {
	s.decide(func() { s.statements(condition) })
	s.branch(func() { s.statements(body) })
}

// filesBehind returns the files that scan reads, itself or through a variable.
func (s *scanner) filesBehind(scan func()) []string {
	start := len(s.touched)
	scan()
	return slices.Compact(slices.Sorted(slices.Values(s.touched[start:])))
}

func (s *scanner) decide(scan func()) {
	files := s.filesBehind(scan)
	s.Deciding = append(s.Deciding, files...)
}

// subshell scans statements whose `cd` ends with them.
func (s *scanner) subshell(list []*syntax.Stmt) {
	dir := s.dir
	s.statements(list)
	s.dir = dir
}

func (s *scanner) set(name string, v values) {
	if s.branched {
		v = union(s.vars[name], v)
	}
	s.vars[name] = v
}

func (s *scanner) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	var v values
	s.origins[a.Name.Value] = s.filesBehind(func() {
		s.touched = append(s.touched, s.origins[a.Name.Value]...)
		v = s.word(a.Value)
	})
	if a.Array != nil {
		v = nil
		for _, element := range a.Array.Elems {
			v = union(v, s.word(element.Value))
		}
	}
	if a.Append {
		v = union(s.vars[a.Name.Value], v)
	}
	s.set(a.Name.Value, v)
}

func (s *scanner) loopOver(loop *syntax.WordIter) {
	var items values
	for _, item := range loop.Items {
		items = union(items, s.word(item))
	}
	s.vars[loop.Name.Value] = items
}

func (s *scanner) redirect(r *syntax.Redirect) {
	s.word(r.Hdoc)
	switch target := s.word(r.Word); r.Op {
	case syntax.RdrOut, syntax.RdrAll, syntax.RdrClob:
		s.write(target)
	case syntax.RdrIn:
		s.read(r.Pos(), target)
	default:
	}
}

// caseClause also learns the image names: from the first `case` on the name whose default arm exits, and else from the
// longest.
func (s *scanner) caseClause(c *syntax.CaseClause) {
	var onName bool
	s.decide(func() { onName = s.word(c.Word).contain(imageName) })
	var names []string
	refuses := false
	for _, arm := range c.Items {
		for _, pattern := range arm.Patterns {
			if v := s.word(pattern); slices.Equal(v, values{"*"}) {
				refuses = slices.ContainsFunc(arm.Stmts, exits)
			} else {
				names = append(names, v.globs()...)
			}
		}
		s.branch(func() { s.statements(arm.Stmts) })
	}
	if onName && refuses && s.Names == nil {
		s.Names, s.Listed = names, names
	} else if onName && s.Names == nil && len(names) > len(s.Listed) {
		s.Listed = names
	}
}

func exits(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) == 2 && call.Args[0].Lit() == "exit" && call.Args[1].Lit() != "0"
}
