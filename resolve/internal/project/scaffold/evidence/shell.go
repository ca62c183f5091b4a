package evidence

import (
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxRuns bounds the bodies of loops and functions that one script is followed into.
const maxRuns = 500

// shell follows a script from top to bottom. It takes every branch, and keeps the last value of each variable.
type shell struct {
	*finder
	at        place
	variables map[string]string // those that it lacks are unknown
	functions map[string]*syntax.Stmt
	runs      int
}

func mentionsBuild(text string) bool {
	return strings.Contains(text, " build")
}

func (f *finder) readScript(name string) {
	at := place{kind: Script, file: name, dirs: []string{".", path.Dir(name)}}
	f.readShell(at, f.read(name), map[string]string{"0": "/" + name, "BASH_SOURCE": "/" + name})
}

// readShell passes over a text that is no shell script.
func (f *finder) readShell(at place, text string, variables map[string]string) {
	if !mentionsBuild(text) {
		return
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(text), at.file)
	if err != nil {
		return
	}
	s := &shell{
		finder:    f,
		at:        at,
		variables: map[string]string{"GITHUB_WORKSPACE": "/", "CI_PROJECT_DIR": "/", "PWD": "."},
		functions: map[string]*syntax.Stmt{},
	}
	maps.Copy(s.variables, variables)
	s.follow(script)
}

func (s *shell) follow(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			s.functions[node.Name.Value] = node.Body
		case *syntax.Assign:
			s.assign(node)
		case *syntax.CallExpr:
			s.call(node)
		case *syntax.ForClause:
			s.loop(node)
		case *syntax.Subshell:
			s.subshell(node)
		default:
			return true
		}
		return false
	})
}

func (s *shell) followAll(statements []*syntax.Stmt) {
	s.runs++
	if s.runs > maxRuns {
		return
	}
	for _, statement := range statements {
		s.follow(statement)
	}
}

func (s *shell) subshell(node *syntax.Subshell) {
	dirs := s.at.dirs
	s.followAll(node.Stmts)
	s.at.dirs = dirs
}

func (s *shell) assign(node *syntax.Assign) {
	if node.Name == nil || node.Naked {
		return
	}
	value := Unknown
	if node.Array == nil && !node.Append {
		value = s.literal(node.Value)
	}
	s.variables[node.Name.Value] = value
}

func (s *shell) loop(node *syntax.ForClause) {
	words, ok := node.Loop.(*syntax.WordIter)
	if !ok {
		s.followAll(node.Do)
		return
	}
	for _, value := range s.fields(words.Items) {
		s.variables[words.Name.Value] = value
		s.followAll(node.Do)
	}
}

func (s *shell) call(node *syntax.CallExpr) {
	for _, assignment := range node.Assigns {
		s.assign(assignment)
	}
	command := s.fields(node.Args)
	if len(command) == 0 {
		return
	}
	if args, isBuild := BuildArguments(command); isBuild {
		s.add(s.at, ParseFlags(args))
		return
	}
	if body := s.functions[command[0]]; body != nil {
		for n := 1; n <= 9; n++ {
			s.variables[strconv.Itoa(n)] = ""
			if n < len(command) {
				s.variables[strconv.Itoa(n)] = command[n]
			}
		}
		s.followAll([]*syntax.Stmt{body})
		return
	}
	if (command[0] == "cd" || command[0] == "pushd") && len(command) == 2 && IsKnown(command[1]) {
		s.changeDir(command[1])
	}
}

// changeDir keeps the earlier folders as the less likely ones, since it does not follow a popd or a branch.
func (s *shell) changeDir(to string) {
	var dirs []string
	for _, dir := range s.at.dirs[:min(2, len(s.at.dirs))] {
		dirs = append(dirs, join(dir, to))
	}
	s.at.dirs = slices.Concat(dirs, s.at.dirs)
}

// config expands words. Their defaults count, as in ${TAG:-latest}: see withDefaults.
func (s *shell) config(words []*syntax.Word) *expand.Config {
	defaulted := withDefaults(words)
	return &expand.Config{
		Env: expand.FuncEnviron(func(name string) string {
			value, set := s.variables[name]
			if set || defaulted[name] || name == "IFS" {
				return value
			}
			return Unknown
		}),
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return Unknown, nil },
		CmdSubst: func(out io.Writer, substitution *syntax.CmdSubst) error {
			_, err := io.WriteString(out, s.output(substitution))
			return err
		},
	}
}

// withDefaults returns the variables that the words have a value for, should they be unset.
func withDefaults(words []*syntax.Word) map[string]bool {
	names := map[string]bool{}
	for _, word := range words {
		syntax.Walk(word, func(node syntax.Node) bool {
			use, ok := node.(*syntax.ParamExp)
			if ok && use.Param != nil && use.Exp != nil {
				names[use.Param.Value] = use.Exp.Op == syntax.DefaultUnsetOrNull || use.Exp.Op == syntax.DefaultUnset
			}
			return true
		})
	}
	return names
}

func (s *shell) literal(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	value, err := expand.Literal(s.config([]*syntax.Word{word}), word)
	if err != nil {
		return Unknown
	}
	return value
}

func (s *shell) fields(words []*syntax.Word) []string {
	var all []string
	for _, word := range words {
		fields, err := expand.Fields(s.config([]*syntax.Word{word}), word)
		if err != nil {
			fields = []string{Unknown}
		}
		all = append(all, fields...)
	}
	return all
}

// output knows the commands with which a script finds its own folder, or the repository's.
func (s *shell) output(substitution *syntax.CmdSubst) string {
	dir := "."
	output := Unknown
	syntax.Walk(substitution, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		command := s.fields(call.Args)
		if len(command) == 0 {
			return false
		}
		last := command[len(command)-1]
		switch {
		case command[0] == "cd":
			dir = last
		case command[0] == "pwd":
			output = dir
		case !IsKnown(last):
			output = Unknown
		case command[0] == "dirname":
			output = path.Dir(last)
		case command[0] == "realpath" || command[0] == "readlink":
			output = last
		case last == "--show-toplevel":
			output = "/"
		default:
			output = Unknown
		}
		return false
	})
	return output
}
