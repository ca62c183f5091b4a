package shellscan

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

func (s *scanner) statements(list []*syntax.Stmt) {
	for _, stmt := range list {
		s.walk(stmt)
	}
}

func (s *scanner) walk(root syntax.Node) {
	syntax.Walk(root, s.visit)
}

// visit scans a node of a kind that it knows. For any other it returns true, and the walk goes on to its children.
func (s *scanner) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.CallExpr:
		s.call(n)
	case *syntax.Assign:
		s.assign(n)
	case *syntax.Redirect:
		s.redirect(n)
	case *syntax.Word:
		s.readWord(n)
	case *syntax.Subshell:
		s.subshell(n.Stmts)
	case *syntax.CaseClause:
		s.caseClause(n)
	case *syntax.WordIter:
		s.loopVariable(n)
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
		s.condition(func() { s.testExpression(n.X) })
	case *syntax.BinaryCmd:
		s.binaryCommand(n)
	default:
		return true
	}
	return false
}

// branch scans code that may not run. Afterwards the script may be in the folder from before, or in a new one.
func (s *scanner) branch(scan func()) {
	wasInBranch := s.inBranch
	dirBefore := s.workDir
	s.inBranch = true
	scan()
	s.inBranch = wasInBranch
	s.workDir = union(dirBefore, s.workDir)
}

// condition scans code that decides what runs next, and records the files that it depends on.
func (s *scanner) condition(scan func()) {
	files := s.filesBehind(scan)
	s.findings.Deciding = append(s.findings.Deciding, files...)
}

// filesBehind calls scan, and returns the files that it reads, directly or through a variable.
func (s *scanner) filesBehind(scan func()) []string {
	start := len(s.accessed)
	scan()
	return sortedSet(s.accessed[start:])
}

// subshell scans statements whose `cd` does not outlast them.
func (s *scanner) subshell(list []*syntax.Stmt) {
	dirBefore := s.workDir
	s.statements(list)
	s.workDir = dirBefore
}

func (s *scanner) conditional(condition, body []*syntax.Stmt) {
	s.condition(func() { s.statements(condition) })
	s.branch(func() { s.statements(body) })
}

// binaryCommand scans X | Y, X && Y and X || Y.
func (s *scanner) binaryCommand(c *syntax.BinaryCmd) {
	if c.Op == syntax.Pipe {
		s.walk(c.X)
		s.subshell([]*syntax.Stmt{c.Y})
		return
	}
	if call, ok := c.X.Cmd.(*syntax.CallExpr); ok && commandName(call) == "grep" {
		s.condition(func() { s.walk(c.X) })
	} else {
		s.walk(c.X)
	}
	s.branch(func() { s.walk(c.Y) })
}

func (s *scanner) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	name := a.Name.Value
	var value values
	files := s.filesBehind(func() {
		s.accessVariable(name) // The old value may survive, after += or a branch that does not run.
		value = s.eval(a.Value)
	})
	s.varFiles[name] = files
	if a.Array != nil {
		value = s.evalArray(a.Array)
	}
	if a.Append {
		value = union(s.vars[name], value)
	}
	s.setVariable(name, value)
}

// setVariable gives a variable new values. In a branch, which may not run, it keeps the old ones too.
func (s *scanner) setVariable(name string, value values) {
	if s.inBranch {
		value = union(s.vars[name], value)
	}
	s.vars[name] = value
}

// accessVariable logs the files that a variable's value may come from.
func (s *scanner) accessVariable(name string) {
	s.accessed = append(s.accessed, s.varFiles[name]...)
}

// loopVariable gives the variable of a for loop all its values at once.
func (s *scanner) loopVariable(loop *syntax.WordIter) {
	var items values
	for _, item := range loop.Items {
		items = union(items, s.eval(item))
	}
	s.vars[loop.Name.Value] = items
}

func (s *scanner) redirect(r *syntax.Redirect) {
	s.eval(r.Hdoc) // for the commands in it
	target := s.eval(r.Word)
	switch r.Op {
	case syntax.RdrOut, syntax.RdrAll, syntax.RdrClob:
		s.write(target)
	case syntax.RdrIn:
		s.read(r.Pos(), target)
	}
}

// testExpression scans what is between [[ and ]].
func (s *scanner) testExpression(expression syntax.TestExpr) {
	switch x := expression.(type) {
	case *syntax.Word:
		s.eval(x)
	case *syntax.ParenTest:
		s.testExpression(x.X)
	case *syntax.UnaryTest:
		s.testOperand(x.Op.String(), x.X)
	case *syntax.BinaryTest:
		s.testOperand(x.Op.String(), x.X)
		s.testOperand(x.Op.String(), x.Y)
	}
}

// testOperand scans an operand inside [[ and ]]. Only those of a file test are paths.
func (s *scanner) testOperand(operator string, operand syntax.TestExpr) {
	if word, ok := operand.(*syntax.Word); ok && isFileTest(operator) {
		s.readWord(word)
		return
	}
	s.testExpression(operand)
}

// caseClause scans a case statement. If that switches on the image's name, its patterns are the script's images.
func (s *scanner) caseClause(c *syntax.CaseClause) {
	var subject values
	s.condition(func() { subject = s.eval(c.Word) })

	var patterns []string
	refusesOthers := false
	for _, arm := range c.Items {
		for _, word := range arm.Patterns {
			pattern := s.eval(word)
			if pattern.is("*") {
				refusesOthers = slices.ContainsFunc(arm.Stmts, exitsWithFailure)
			} else {
				patterns = append(patterns, pattern.globs()...)
			}
		}
		s.branch(func() { s.statements(arm.Stmts) })
	}
	if subject.mayContain(imageName) {
		s.learnNames(patterns, refusesOthers)
	}
}

// learnNames keeps the names of the first case statement that refuses all others, or else those of the longest.
func (s *scanner) learnNames(patterns []string, refusesOthers bool) {
	found := &s.findings
	if found.Names != nil {
		return
	}
	if refusesOthers {
		found.Names = patterns
	}
	if refusesOthers || len(patterns) > len(found.Listed) {
		found.Listed = patterns
	}
}

func exitsWithFailure(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || commandName(call) != "exit" {
		return false
	}
	return len(call.Args) == 2 && call.Args[1].Lit() != "0"
}

// commandName returns the first word of a call, or "" if there is none or it is not literal text.
func commandName(call *syntax.CallExpr) string {
	if len(call.Args) == 0 {
		return ""
	}
	return call.Args[0].Lit()
}
