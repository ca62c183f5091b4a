package shellscan

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The words of a command that are never paths, by what the command is.
var (
	// A subcommand follows these programs' names.
	withSubcommand = []string{"docker", "podman", "buildah", "git", "go", "cargo", "npm", "pip", "pip3", "conda", "apt-get", "aws", "systemctl"}
	// A pattern or a program is the first operand of these, unless a flag gives it.
	withProgram = []string{"grep", "sed", "awk", "jq"}
	// These are docker's commands that take one more, and its flags that take a name.
	dockerGroups = []string{"buildx", "image", "container", "builder", "manifest", "compose"}
	dockerNames  = []string{"-t", "--tag", "--target", "--platform", "--progress", "--network", "--label", "--name", "--builder"}
	// fileTests are the operators of `test` that look at a file.
	fileTests = strings.Fields("-a -b -c -d -e -f -g -h -k -L -p -r -s -S -u -w -x -N -O -G -nt -ot -ef")
)

// mayBePaths returns those words of a command that may name files.
func mayBePaths(name string, words []values) (paths []values) {
	if name == "" || strings.Contains(name, "/") {
		return words // Any other name is looked up on PATH.
	}
	args := words[1:]
	switch {
	case name == "tr":
		return nil
	case name == "test" || name == "[":
		return testedFiles(args)
	case slices.Contains(withProgram, name):
		return withoutProgram(args)
	case !slices.Contains(withSubcommand, name):
		return args
	}
	for more := true; more && len(args) > 0 && isWord(args[0]); args = args[1:] {
		more = (name == "docker" || name == "podman") && slices.Contains(dockerGroups, literal(args[0]))
	}
	for i, arg := range args {
		flag, _, _ := strings.Cut(literal(arg), "=")
		named := slices.Contains(dockerNames, flag) || i > 0 && slices.Contains(dockerNames, literal(args[i-1]))
		if !named || name != "docker" && name != "podman" {
			paths = append(paths, arg)
		}
	}
	return paths
}

func isWord(v values) bool {
	return literal(v) != "" && !strings.ContainsAny(literal(v), "/.") && literal(v)[0] != '-'
}

func testedFiles(args []values) (paths []values) {
	isTest := func(i int) bool { return i >= 0 && i < len(args) && slices.Contains(fileTests, literal(args[i])) }
	for i, arg := range args {
		if isTest(i-1) || isTest(i+1) && len(literal(args[i+1])) == len("-nt") {
			paths = append(paths, arg)
		}
	}
	return paths
}

func withoutProgram(args []values) []values {
	for i, arg := range args {
		switch word := literal(arg); {
		case strings.HasPrefix(word, "--") && strings.Contains(word, "file"):
			return args
		case !strings.HasPrefix(word, "-"):
			return slices.Concat(args[:i], args[i+1:])
		case !strings.HasPrefix(word, "--") && strings.HasSuffix(word, "f"):
			return args
		}
	}
	return args
}

// testExpression scans what is between [[ and ]], where only the operands of a file test are paths.
func (s *scanner) testExpression(expression syntax.TestExpr) {
	operand := func(x syntax.TestExpr, operator string) {
		if word, isWord := x.(*syntax.Word); isWord && slices.Contains(fileTests, operator) {
			s.read(word.Pos(), s.word(word))
		} else {
			s.testExpression(x)
		}
	}
	switch x := expression.(type) {
	case *syntax.Word:
		s.word(x)
	case *syntax.ParenTest:
		s.testExpression(x.X)
	case *syntax.UnaryTest:
		operand(x.X, x.Op.String())
	case *syntax.BinaryTest:
		operand(x.X, x.Op.String())
		operand(x.Y, x.Op.String())
	}
}
