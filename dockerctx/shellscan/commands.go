package shellscan

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/imgkey/imgkey/dockerctx"
)

// showToplevel is the flag with which git prints the root of the repository.
const showToplevel = "--show-toplevel"

// dirStack is the shell's variable for the folders that pushd has left.
const dirStack = "DIRSTACK"

var (
	// readsNothing are the commands that read none of the files that their arguments name.
	readsNothing = []string{
		"echo", "printf", "pwd", "dirname", "basename", "realpath", "readlink", "exit", "return", "set", "shift",
		"true", "false", ":", "mkdir", "rm", "sleep", "trap", "unset", "touch",
	}
	// readsOnlyArguments are the commands that read no files but those that their arguments name.
	readsOnlyArguments = []string{
		"cat", "head", "tail", "grep", "sed", "awk", "cut", "tr", "sort", "wc", "test", "[", "diff", "cmp", "chmod",
		"ln", "ls", "tar", "jq", "read", "sha256sum", "md5sum", "docker",
	}
	// predicates are the commands that are run for their exit status.
	predicates = []string{"test", "[", "cmp", "diff"}
	// wrappers are the commands that run the rest of their arguments as a command.
	wrappers = []string{"sudo", "exec", "command", "env", "retry"}
)

// command is a simple command, evaluated.
type command struct {
	at       syntax.Pos
	name     string   // empty if it is not known
	words    []values // all of them, starting with the name
	operands []values // the words after the name that are not flags
}

// call scans a simple command, and the assignments before it.
func (s *scanner) call(call *syntax.CallExpr) {
	for _, assign := range call.Assigns {
		s.assign(assign)
	}
	if len(call.Args) == 0 {
		return
	}
	scan := func() { s.run(s.evalCommand(call)) }
	if slices.Contains(predicates, commandName(call)) {
		s.condition(scan)
	} else {
		scan()
	}
}

// evalCommand evaluates the words of a call, and drops any wrapper such as sudo.
func (s *scanner) evalCommand(call *syntax.CallExpr) command {
	var words []values
	for _, word := range call.Args {
		words = append(words, s.eval(word))
	}
	for len(words) > 1 && slices.Contains(wrappers, words[0].literal()) {
		words = words[1:]
	}
	var operands []values
	for _, word := range words[1:] {
		if !isFlag(word.literal()) {
			operands = append(operands, word)
		}
	}
	return command{at: call.Pos(), name: words[0].literal(), words: words, operands: operands}
}

func (c command) hasFlags() bool {
	return len(c.operands) < len(c.words)-1
}

// run records what a command does.
func (s *scanner) run(c command) {
	switch {
	case slices.Contains(readsNothing, c.name):
		return
	case c.name == "cd":
		s.changeDir(c)
	case c.name == "pushd":
		s.vars[dirStack] = union(s.vars[dirStack], s.workDir)
		s.changeDir(c)
	case c.name == "popd":
		s.workDir = union(s.vars[dirStack], absolutePath(s.options.Folder))
	case c.name == "cp" || c.name == "rsync" || c.name == "install":
		s.runCopy(c)
	case c.name == "tee" && !c.hasFlags():
		s.write(slices.Concat(c.operands...))
	case c.name == "source" || c.name == ".":
		s.runScript(c.at, c.operands, sameShell)
	case (c.name == "bash" || c.name == "sh") && len(c.operands) > 0:
		s.runScript(c.at, c.operands, childShell)
	case strings.HasSuffix(c.name, ".sh"):
		s.runScript(c.at, c.words, childShell)
	default:
		s.runProgram(c)
	}
}

func (s *scanner) changeDir(c command) {
	if len(c.operands) == 0 { // `cd -` most likely goes back to where the script started.
		s.workDir = absolutePath(s.options.Folder)
		return
	}
	s.workDir = s.resolve(c.operands[0])
	if s.workDir.mayContain(anything) {
		s.warnf(c.at, "changes to a folder that only a run would tell; list what it reads there under `inputs`")
	}
}

// runCopy handles cp, rsync and install.
func (s *scanner) runCopy(c command) {
	count := len(c.operands)
	if count < 2 {
		return
	}
	// With -t the destination comes first, except in rsync, where -t keeps times.
	beforeOperands := c.words[len(c.words)-count-1]
	if beforeOperands.is("-t") && c.name != "rsync" {
		s.copy(c.at, c.operands[1:], c.operands[0])
		return
	}
	s.copy(c.at, c.operands[:count-1], c.operands[count-1])
}

// shell says where another script runs, and so whether its `cd` affects its caller.
type shell int

const (
	sameShell shell = iota
	childShell
)

// runScript scans the shell script that the first word names. The other words are its arguments, and may be paths.
func (s *scanner) runScript(at syntax.Pos, words []values, in shell) {
	if len(words) == 0 {
		return
	}
	scripts := s.read(at, words[0])
	if len(scripts) == 0 {
		s.warnf(at, "runs a script that is not in the project; list what it reads under `inputs`")
	}
	for _, script := range scripts {
		dirBefore := s.workDir
		if s.entryAt(script).HasContent() {
			s.branch(func() { s.scanFile(script) })
		}
		if in == childShell {
			s.workDir = dirBefore
		}
	}
	for _, arg := range words[1:] {
		s.read(at, arg)
	}
}

// runProgram handles any other command. It reads what its arguments name, and may read more.
func (s *scanner) runProgram(c command) {
	var files []string
	for _, word := range c.possiblePaths() {
		files = append(files, s.read(c.at, word)...)
	}
	findsRoot := c.name == "git" && c.words[len(c.words)-1].mayContain(showToplevel)
	if findsRoot || slices.Contains(readsOnlyArguments, c.name) {
		return
	}
	for _, dir := range s.workDir {
		_, inFolder := dockerctx.Within("/"+s.options.Folder, dir)
		if !inFolder && isKnown(dir) {
			s.warnf(c.at, "runs a program in %s/, which may read anything there; list what it reads under `inputs`",
				s.display(strings.TrimPrefix(dir, "/")))
		}
	}
	for _, file := range files {
		if path.Ext(file) == ".py" {
			s.warnf(c.at, "runs %s, which is not shell; list what it reads under `inputs`", s.display(file))
			break
		}
	}
}
