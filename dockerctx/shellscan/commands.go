package shellscan

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/imgkey/imgkey/dockerctx"
)

// harmless commands open none of their arguments.
var harmless = []string{
	"echo", "printf", "pwd", "dirname", "basename", "realpath", "readlink", "exit", "return", "set", "shift",
	"true", "false", ":", "mkdir", "rm", "sleep", "trap", "unset", "touch",
}

// transparent commands open only what their arguments name.
var transparent = []string{
	"cat", "head", "tail", "grep", "sed", "awk", "cut", "tr", "sort", "wc", "test", "[", "diff", "cmp", "chmod",
	"ln", "ls", "tar", "jq", "read", "sha256sum", "md5sum", "docker",
}

// tests are run for their exit status.
var tests = []string{"test", "[", "cmp", "diff"}

func (s *scanner) call(c *syntax.CallExpr) {
	for _, assign := range c.Assigns {
		s.assign(assign)
	}
	if len(c.Args) > 0 && slices.Contains(tests, c.Args[0].Lit()) {
		s.decide(func() { s.command(c) })
	} else {
		s.command(c)
	}
}

func (s *scanner) command(c *syntax.CallExpr) {
	var args []values
	for _, word := range c.Args {
		args = append(args, s.word(word))
	}
	for len(args) > 1 && slices.Contains([]string{"sudo", "exec", "command", "env", "retry"}, literal(args[0])) {
		args = args[1:]
	}
	if len(args) == 0 {
		return
	}
	name, at := literal(args[0]), c.Pos()
	operands := slices.DeleteFunc(slices.Clone(args[1:]), func(v values) bool { return strings.HasPrefix(literal(v), "-") })
	switch {
	case slices.Contains(harmless, name):
	case name == "cd" || name == "pushd":
		s.changeDir(at, operands, name == "pushd")
	case name == "popd":
		s.dir = union(s.vars["DIRSTACK"], values{"/" + s.Folder})
	case name == "cp" || name == "rsync" || name == "install":
		if name != "rsync" && len(operands) > 0 && literal(args[len(args)-len(operands)-1]) == "-t" {
			operands = append(operands[1:], operands[0]) // The destination came first.
		}
		s.copy(at, operands)
	case name == "tee" && len(operands) == len(args)-1:
		s.write(slices.Concat(operands...))
	case name == "source" || name == "." || (name == "bash" || name == "sh") && len(operands) > 0:
		s.follow(at, operands, name == "source" || name == ".")
	case strings.HasSuffix(name, ".sh"):
		s.follow(at, args, false)
	default:
		s.run(at, name, args)
	}
}

func literal(v values) string {
	if len(v) != 1 || !isKnown(v[0]) {
		return ""
	}
	return v[0]
}

func (s *scanner) changeDir(at syntax.Pos, operands []values, push bool) {
	if push {
		s.vars["DIRSTACK"] = union(s.vars["DIRSTACK"], s.dir)
	}
	if len(operands) == 0 { // cd -
		s.dir = values{"/" + s.Folder}
		return
	}
	if s.dir = s.absolute(operands[0]); s.dir.contain(anything) {
		s.warnf(at, "changes to a folder that only a run would tell; list what it reads there under `inputs`")
	}
}

// follow scans another shell script. One that is sourced may change the folder for its caller.
func (s *scanner) follow(at syntax.Pos, operands []values, sourced bool) {
	for i, operand := range operands {
		found := s.read(at, operand)
		if i > 0 {
			continue
		}
		if len(found) == 0 {
			s.warnf(at, "runs a script that is not in the project; list what it reads under `inputs`")
		}
		for _, script := range found {
			dir := s.dir
			if _, entry, _ := dockerctx.Follow(s.Tree, script); entry.HasContent() {
				s.branch(func() { s.scanFile(script) })
			}
			if !sourced {
				s.dir = dir
			}
		}
	}
}

func (s *scanner) run(at syntax.Pos, name string, args []values) {
	var found []string
	for _, arg := range mayBePaths(name, args) {
		found = append(found, s.read(at, arg)...)
	}
	if slices.Contains(transparent, name) || name == "git" && args[len(args)-1].contain("--show-toplevel") {
		return
	}
	for _, dir := range s.dir {
		if _, inside := dockerctx.Within("/"+s.Folder, dir); !inside && isKnown(dir) {
			s.warnf(at, "runs a program in %s/, which may read anything there; list what it reads under `inputs`", s.show(dir[1:]))
		}
	}
	if i := slices.IndexFunc(found, func(file string) bool { return path.Ext(file) == ".py" }); i >= 0 {
		s.warnf(at, "runs %s, which is not shell; list what it reads under `inputs`", s.show(found[i]))
	}
}

// read records the project's files that a word may name: as it stands, or after the = of an option.
func (s *scanner) read(at syntax.Pos, word values) (found []string) {
	names := slices.Clone(word)
	for _, value := range word {
		if strings.Contains(value, "src=") && strings.Contains(value, "id=") {
			continue // docker's --secret, which must stay out of the key
		}
		if i := strings.LastIndexByte(value, '='); i >= 0 {
			names = append(names, value[i+1:])
		}
	}
	for _, name := range s.absolute(slices.DeleteFunc(names, func(name string) bool { return name == imageName })) {
		if name == anything {
			continue
		}
		pattern := s.inProject(values{name}.globs()[0])
		matches, err := dockerctx.Glob(s.Tree, pattern)
		if errors.Is(err, dockerctx.ErrSubmodule) { // After any other error, the word is no path.
			s.err = err
		}
		for _, match := range matches {
			if s.exists(at, match) {
				found = append(found, match)
			}
		}
	}
	if word.contain(anything+"/") && len(found) == 0 {
		s.warnf(at, "uses a path that only a run would tell; if it is in the project, list it under `inputs`")
	}
	s.Reads, s.touched = append(s.Reads, found...), append(s.touched, found...)
	return found
}

// inProject returns an absolute path as a path of the tree, or as one that cannot exist if it is not in the project.
func (s *scanner) inProject(name string) string {
	name = path.Join(".", name)
	if _, ok := dockerctx.Within(s.Root, name); !ok {
		return anything
	}
	return name
}

func (s *scanner) exists(at syntax.Pos, name string) bool {
	if name == anything || name == s.Folder || slices.Contains(strings.Split(name, "/"), ".git") {
		return false
	}
	if _, above := dockerctx.Within(name, s.Folder); above {
		s.warnf(at, "names all of %s/; list the parts that it reads under `inputs`", s.show(name))
		return false
	}
	_, _, err := dockerctx.Follow(s.Tree, name)
	return err == nil || !dockerctx.IsAbsent(err) && len(name) < maxPath && !strings.ContainsAny(name, " \n")
}

// maxPath keeps a long argument, which the kernel refuses to look up, from passing for an unreadable file.
const maxPath = 255

// inFolder returns those of the paths that are known and lie in the script's folder.
func (s *scanner) inFolder(word values) (paths []string) {
	for _, name := range s.absolute(word) {
		if _, inside := dockerctx.Within(s.Folder, s.inProject(name)); inside && isKnown(name) {
			paths = append(paths, s.inProject(name))
		}
	}
	return paths
}

// writeTo judges a write to one of the places that word may mean.
func (s *scanner) writeTo(word values, to string) Write {
	readAlready := slices.ContainsFunc(s.Reads, func(read string) bool {
		_, below := dockerctx.Within(read, to)
		return below
	})
	return Write{To: to, Sure: !s.branched && !readAlready && len(s.absolute(word)) == 1}
}

func (s *scanner) write(word values) {
	for _, to := range s.inFolder(word) {
		s.Writes = append(s.Writes, s.writeTo(word, to))
	}
}

func (s *scanner) isFolder(name string) bool {
	_, entry, _ := dockerctx.Follow(s.Tree, name)
	return entry.Kind == dockerctx.Folder
}

func (s *scanner) copy(at syntax.Pos, operands []values) {
	if len(operands) < 2 {
		return
	}
	last := operands[len(operands)-1]
	for _, operand := range operands[:len(operands)-1] {
		for _, from := range s.read(at, operand) {
			for _, to := range s.inFolder(last) {
				// Which of the two it is depends on whether the destination is a folder when the script runs.
				onto, into := s.writeTo(last, to), s.writeTo(last, path.Join(to, path.Base(from)))
				exact := len(operand) == 1 && isKnown(operand[0]) && !s.isFolder(from)
				onto.Sure, into.Sure = onto.Sure && exact, into.Sure && exact
				s.Copies = append(s.Copies, Copy{from, onto}, Copy{from, into})
			}
		}
	}
}
