package shellscan

import (
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// eval returns the values of a word, which may be nil. It also scans the commands inside the word.
func (s *scanner) eval(word *syntax.Word) values {
	if word == nil {
		return values{""}
	}
	withBraces := *word // SplitBraces changes its argument.
	syntax.SplitBraces(&withBraces)
	result := s.evalParts(withBraces.Parts)
	s.wordValues[word] = result
	return result
}

// evalArray returns the values of all the elements of an array.
func (s *scanner) evalArray(array *syntax.ArrayExpr) values {
	var result values
	for _, element := range array.Elems {
		result = union(result, s.eval(element.Value))
	}
	return result
}

// evalParts returns every concatenation of the parts' values.
func (s *scanner) evalParts(parts []syntax.WordPart) values {
	prefixes := values{""}
	for _, part := range parts {
		var extended values
		for _, suffix := range s.evalPart(part) {
			withSuffix := prefixes.transform(func(prefix string) string { return prefix + suffix })
			extended = union(extended, withSuffix)
		}
		prefixes = extended
	}
	return prefixes
}

func (s *scanner) evalPart(part syntax.WordPart) values {
	switch p := part.(type) {
	case *syntax.Lit:
		return values{strings.ReplaceAll(p.Value, `\ `, " ")}
	case *syntax.SglQuoted:
		return values{p.Value}
	case *syntax.DblQuoted:
		return s.evalParts(p.Parts)
	case *syntax.BraceExp:
		return s.evalBraces(p)
	case *syntax.ParamExp:
		return s.evalParameter(p)
	case *syntax.CmdSubst:
		return s.evalSubstitution(p.Stmts)
	case *syntax.ProcSubst:
		s.subshell(p.Stmts)
		return values{anything}
	default:
		return values{anything}
	}
}

// evalBraces evaluates {a,b}. A sequence such as {1..9} stands for anything.
func (s *scanner) evalBraces(braces *syntax.BraceExp) values {
	var result values
	for _, element := range braces.Elems {
		result = union(result, s.evalParts(element.Parts))
	}
	if braces.Sequence {
		return values{anything}
	}
	return result
}

// evalParameter evaluates $NAME and ${NAME…}.
func (s *scanner) evalParameter(p *syntax.ParamExp) values {
	if p.Param == nil {
		return values{anything}
	}
	value := s.evalVariable(p.Param.Value)
	switch {
	case p.Exp != nil:
		return s.evalExpansion(value, p.Exp)
	case p.Repl != nil || p.Slice != nil || p.Length || p.Excl:
		return derivedFrom(value)
	default:
		return value
	}
}

// evalVariable returns the values of a variable. One that the script has not set comes from the environment.
func (s *scanner) evalVariable(name string) values {
	s.accessVariable(name)
	switch name {
	case "0", "BASH_SOURCE":
		return absolutePath(s.file)
	case "PWD":
		return s.workDir
	}
	if value := s.vars[name]; len(value) > 0 {
		return value
	}
	if syntax.ValidName(name) && name != "HOME" && name != "PATH" {
		s.findings.Environment = append(s.findings.Environment, name)
	}
	return values{anything}
}

// evalExpansion applies an operator, such as that of ${NAME:-default}, to a variable's value.
func (s *scanner) evalExpansion(value values, expansion *syntax.Expansion) values {
	operand := s.eval(expansion.Word)
	switch expansion.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		return union(value, operand)
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return value
	case syntax.RemSmallSuffix:
		if operand.is("/*") {
			return value.transform(dirname)
		}
	}
	return derivedFrom(value)
}

// evalSubstitution scans $(…). It knows the output only of the commands by which scripts find their folders.
func (s *scanner) evalSubstitution(list []*syntax.Stmt) values {
	dirBefore := s.workDir
	defer func() { s.workDir = dirBefore }()
	s.statements(list)

	lastCall, inputs := s.inspectSubstitution(list)
	if lastCall == nil {
		return derivedFrom(inputs)
	}
	// Evaluating the word again would double the work at each level of nesting.
	lastArg := s.wordValues[lastCall.Args[len(lastCall.Args)-1]]
	switch commandName(lastCall) {
	case "pwd":
		return s.workDir
	case "dirname":
		return lastArg.transform(dirname)
	case "realpath", "readlink":
		return s.resolve(lastArg)
	case "git":
		if lastArg.mayContain(showToplevel) {
			return absolutePath(s.options.Root)
		}
	}
	return derivedFrom(inputs)
}

// inspectSubstitution returns the last command of a $(…), and the values of the variables that it uses.
// It does not look into nested ones.
func (s *scanner) inspectSubstitution(list []*syntax.Stmt) (lastCall *syntax.CallExpr, inputs values) {
	visit := func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.CmdSubst:
			return false
		case *syntax.CallExpr:
			if len(n.Args) > 0 {
				lastCall = n
			}
		case *syntax.ParamExp:
			if n.Param != nil {
				inputs = union(inputs, s.vars[n.Param.Value])
			}
		}
		return true
	}
	for _, stmt := range list {
		syntax.Walk(stmt, visit)
	}
	return lastCall, inputs
}

func dirname(name string) string {
	if !isKnown(path.Base(name)) {
		return anything // The unknown part may hold slashes.
	}
	return path.Dir(name)
}
