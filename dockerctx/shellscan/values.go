package shellscan

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// values is the set of strings that a word may expand to. Paths in the tree appear as absolute ones.
type values []string

// These stand for text that only a run would tell.
const (
	anything  = "\uE000"
	imageName = "\uE001" // or something made from it
)

// These keep a word made of many variables from multiplying, or from growing, without end.
const (
	maxValues = 256
	maxLength = 4096
)

func union(a, b values) values {
	all := slices.Concat(a, b)
	slices.Sort(all)
	if all = slices.Compact(all); len(all) > maxValues {
		return values{anything}
	}
	return all
}

func (v values) each(change func(string) string) values {
	changed := make(values, len(v))
	for i, value := range v {
		if changed[i] = change(value); len(changed[i]) > maxLength {
			changed[i] = anything
		}
	}
	return union(changed, nil)
}

func (v values) contain(text string) bool {
	return slices.ContainsFunc(v, func(value string) bool { return strings.Contains(value, text) })
}

// globs turns what is not known into wildcards.
func (v values) globs() values {
	return v.each(strings.NewReplacer(anything, "*", imageName, "*").Replace)
}

func isKnown(value string) bool { return !strings.ContainsAny(value, anything+imageName) }

// word evaluates a word, and scans the commands inside it.
func (s *scanner) word(w *syntax.Word) values {
	if w == nil {
		return values{""}
	}
	split := *w
	syntax.SplitBraces(&split)
	v := s.concat(split.Parts)
	s.words[w] = v
	return v
}

func (s *scanner) concat(parts []syntax.WordPart) values {
	result := values{""}
	for _, part := range parts {
		var longer values
		for _, suffix := range s.part(part) {
			longer = union(longer, result.each(func(prefix string) string { return prefix + suffix }))
		}
		result = longer
	}
	return result
}

func (s *scanner) part(part syntax.WordPart) values {
	switch p := part.(type) {
	case *syntax.Lit:
		return values{strings.ReplaceAll(p.Value, `\ `, " ")}
	case *syntax.SglQuoted:
		return values{p.Value}
	case *syntax.DblQuoted:
		return s.concat(p.Parts)
	case *syntax.BraceExp:
		var all values
		for _, element := range p.Elems {
			all = union(all, s.concat(element.Parts))
		}
		if !p.Sequence {
			return all
		}
	case *syntax.ParamExp:
		return s.parameter(p)
	case *syntax.CmdSubst:
		return s.output(p.Stmts)
	case *syntax.ProcSubst:
		s.subshell(p.Stmts)
	}
	return values{anything}
}

func (s *scanner) parameter(p *syntax.ParamExp) values {
	if p.Param == nil {
		return values{anything}
	}
	v, set := s.vars[p.Param.Value]
	s.touched = append(s.touched, s.origins[p.Param.Value]...)
	switch name := p.Param.Value; {
	case name == "0" || name == "BASH_SOURCE":
		v = values{"/" + s.file}
	case name == "PWD":
		v = s.dir
	case !set || len(v) == 0:
		if v = (values{anything}); syntax.ValidName(name) && name != "HOME" && name != "PATH" {
			s.Environment = append(s.Environment, name)
		}
	}
	if p.Exp != nil {
		switch operand := s.word(p.Exp.Word); p.Exp.Op {
		case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
			return union(v, operand)
		case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
			return v
		case syntax.RemSmallSuffix:
			if slices.Equal(operand, values{"/*"}) {
				return v.each(dirname)
			}
		default:
		}
	} else if p.Repl == nil && p.Slice == nil && !p.Length && !p.Excl {
		return v
	}
	return derivedFrom(v)
}

func dirname(name string) string {
	if !isKnown(path.Base(name)) {
		return anything
	}
	return path.Dir(name)
}

func derivedFrom(v values) values {
	if v.contain(imageName) {
		return values{imageName}
	}
	return values{anything}
}

// output scans a command substitution, and evaluates the idioms by which scripts find their way about.
func (s *scanner) output(list []*syntax.Stmt) values {
	dir := s.dir
	defer func() { s.dir = dir }()
	s.statements(list)

	var last *syntax.CallExpr
	var inputs values
	for _, stmt := range list {
		syntax.Walk(stmt, func(node syntax.Node) bool {
			if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
				last = call
			} else if p, ok := node.(*syntax.ParamExp); ok && p.Param != nil {
				inputs = union(inputs, s.vars[p.Param.Value])
			}
			_, nested := node.(*syntax.CmdSubst)
			return !nested
		})
	}
	if last == nil {
		return derivedFrom(inputs)
	}
	operand := s.words[last.Args[len(last.Args)-1]] // To evaluate it again would double the work at each nesting.
	switch last.Args[0].Lit() {
	case "pwd":
		return s.dir
	case "dirname":
		return operand.each(dirname)
	case "realpath", "readlink":
		return s.absolute(operand)
	case "git":
		if operand.contain("--show-toplevel") {
			return values{"/" + s.Root}
		}
	}
	return derivedFrom(inputs)
}

// absolute resolves paths against the working folder. One that starts with unknown text could be anywhere.
func (s *scanner) absolute(names values) values {
	var all values
	for _, name := range names {
		for _, dir := range s.dir {
			if path.IsAbs(name) {
				dir = "/"
			}
			if !isKnown(dir) || strings.HasPrefix(name, anything) {
				all = append(all, anything)
			} else if name != "" {
				all = append(all, path.Join(dir, name))
			}
		}
	}
	return union(all, nil)
}
