package shellscan

import (
	"slices"
	"strings"
)

// These tell which words of a command are never paths.
var (
	// takesSubcommand are the programs whose first argument is a subcommand.
	takesSubcommand = []string{
		"docker", "podman", "buildah", "git", "go", "cargo", "npm", "pip", "pip3", "conda", "apt-get", "aws",
		"systemctl",
	}
	// takesProgram are those whose first operand is a pattern or a program, unless a flag names a file for it.
	takesProgram = []string{"grep", "sed", "awk", "jq"}

	// dockerGroups are docker's subcommands that take another.
	dockerGroups = []string{"buildx", "image", "container", "builder", "manifest", "compose"}
	// dockerNameFlags are docker's flags whose value is a name.
	dockerNameFlags = []string{
		"-t", "--tag", "--target", "--platform", "--progress", "--network", "--label", "--name", "--builder",
	}

	// unaryFileTests and binaryFileTests are the operators of `test` whose operands are files.
	unaryFileTests = []string{
		"-a", "-b", "-c", "-d", "-e", "-f", "-g", "-h", "-k", "-L", "-p", "-r", "-s", "-S", "-u", "-w", "-x",
		"-N", "-O", "-G",
	}
	binaryFileTests = []string{"-nt", "-ot", "-ef"}
)

// possiblePaths returns those words of a command that may name files.
func (c command) possiblePaths() []values {
	// The name is a path only if it has a slash. Otherwise it is looked up on PATH.
	if c.name == "" || strings.Contains(c.name, "/") {
		return c.words
	}
	args := c.words[1:]
	switch {
	case c.name == "tr":
		return nil
	case c.name == "test" || c.name == "[":
		return testedFiles(args)
	case c.name == "docker" || c.name == "podman":
		return withoutDockerNames(withoutSubcommand(args, dockerGroups))
	case slices.Contains(takesSubcommand, c.name):
		return withoutSubcommand(args, nil)
	case slices.Contains(takesProgram, c.name):
		return withoutProgram(args)
	default:
		return args
	}
}

// withoutSubcommand drops the subcommand that args start with. After one of the groups, it drops the next too.
func withoutSubcommand(args []values, groups []string) []values {
	if len(args) == 0 {
		return args
	}
	first := args[0].literal()
	if first == "" || isFlag(first) || strings.ContainsAny(first, "/.") {
		return args
	}
	if slices.Contains(groups, first) {
		return withoutSubcommand(args[1:], groups)
	}
	return args[1:]
}

// withoutDockerNames drops the flags that take a name, and their values.
func withoutDockerNames(args []values) []values {
	var kept []values
	for i, arg := range args {
		flag, _, _ := strings.Cut(arg.literal(), "=")
		isNameFlag := slices.Contains(dockerNameFlags, flag)
		followsNameFlag := slices.Contains(dockerNameFlags, literalAt(args, i-1))
		if !isNameFlag && !followsNameFlag {
			kept = append(kept, arg)
		}
	}
	return kept
}

// withoutProgram drops the first operand, unless a flag before it says that the program is in a file.
func withoutProgram(args []values) []values {
	for i, arg := range args {
		word := arg.literal()
		if !isFlag(word) {
			return slices.Concat(args[:i], args[i+1:])
		}
		if namesProgramFile(word) {
			return args
		}
	}
	return args
}

// namesProgramFile reports whether a flag is like -f, -Ef, --file or --from-file.
func namesProgramFile(flag string) bool {
	if strings.HasPrefix(flag, "--") {
		return strings.Contains(flag, "file")
	}
	return strings.HasSuffix(flag, "f")
}

// testedFiles returns the arguments of `test` that are operands of a file test.
func testedFiles(args []values) []values {
	var files []values
	for i, arg := range args {
		followsTest := isFileTest(literalAt(args, i-1))
		precedesBinaryTest := slices.Contains(binaryFileTests, literalAt(args, i+1))
		if followsTest || precedesBinaryTest {
			files = append(files, arg)
		}
	}
	return files
}

func isFileTest(operator string) bool {
	return slices.Contains(unaryFileTests, operator) || slices.Contains(binaryFileTests, operator)
}

func isFlag(word string) bool {
	return strings.HasPrefix(word, "-")
}

// literalAt returns the literal value of args[i], or "" if there is no such argument.
func literalAt(args []values, i int) string {
	if i < 0 || i >= len(args) {
		return ""
	}
	return args[i].literal()
}
