package evidence

import (
	"path"
	"regexp"
	"strings"
)

// maxMakeDepth ends variables that refer to each other.
const maxMakeDepth = 8

// readLines finds the commands that stand on lines of their own in a file that is no script, or in its comments.
func (f *finder) readLines(name string, kind Kind) {
	text := f.read(name)
	if !mentionsBuild(text) {
		return
	}
	at := place{kind: kind, file: name, dirs: []string{".", path.Dir(name)}}
	if kind == Prose {
		at.dirs = []string{path.Dir(name), "."} // It is mostly about what lies beside it.
	}
	joined := regexp.MustCompile(`\\\n[ \t]*#?`).ReplaceAllString(text, " ")
	command := regexp.MustCompile(`(?m)^[ \t#$>-]*((?:\w+=\S* +|cd \S+ && |sudo )*` +
		`(?:docker|podman) (?:buildx |image )?build .*)`)
	for _, match := range command.FindAllStringSubmatch(joined, -1) {
		f.readShell(at, match[1], nil)
	}
}

// readMakefile reads each line of each recipe as the script that it is.
func (f *finder) readMakefile(name string) {
	text := strings.ReplaceAll(f.read(name), "\\\n", " ")
	if !mentionsBuild(text) {
		return
	}
	variables := map[string]string{"CURDIR": ".", "PWD": "."}
	assignment := regexp.MustCompile(`(?m)^(?:export +)?(\w+) *[:?]*= *([^#\n]*)`)
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		variables[match[1]] = strings.TrimSpace(match[2])
	}

	at := place{kind: Script, file: name, dirs: []string{path.Dir(name), "."}}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "\t") && mentionsBuild(line) {
			f.readShell(at, strings.TrimLeft(expandMake(line, variables), "\t @-+"), nil)
		}
	}
}

// expandMake fills in make's plain variables. Its functions are unknown.
func expandMake(text string, variables map[string]string) string {
	const escapedDollar = "\uE001"
	innermost := regexp.MustCompile(`\$\([^()$]*\)|\$\{[^{}$]*\}|\$[@<^*]`)
	for range maxMakeDepth {
		text = innermost.ReplaceAllStringFunc(strings.ReplaceAll(text, "$$", escapedDollar), func(use string) string {
			if value, set := variables[strings.Trim(use, "$(){}")]; set {
				return value
			}
			return Unknown
		})
	}
	return strings.ReplaceAll(text, escapedDollar, "$")
}
