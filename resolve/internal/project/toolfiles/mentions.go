package toolfiles

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// implicitVariables are those that a tool reads though no file names them.
const implicitVariables = "COMPOSE_FILE COMPOSE_ENV_FILES COMPOSE_PROJECT_NAME COMPOSE_DISABLE_ENV_FILE " +
	defaultPlatformVariable + " " + bakeFileVariable

// mentions is the files that a tool may read. Neither tool says which it has, so this errs towards too many.
type mentions struct {
	tool     tool
	word     *regexp.Regexp
	contents map[string][]byte
}

// mentioned returns the tool's own files, each .env beside them, and whatever files those name.
func (t tool) mentioned() *mentions {
	m := &mentions{tool: t, word: regexp.MustCompile(`[\w./@+-]+`), contents: map[string][]byte{}}
	for _, file := range t.files {
		m.add(file)
	}
	envFiles, _ := t.Env.Lookup("COMPOSE_ENV_FILES")
	m.addWords(envFiles, t.dir)
	return m
}

func (m *mentions) add(path string) {
	if _, seen := m.contents[path]; seen {
		return
	}
	content, err := m.tool.Read(path)
	if err != nil {
		return
	}
	m.contents[path] = content
	if isCompose(path) || slices.Contains(m.tool.files, path) {
		m.addWords(string(content)+" .", filepath.Dir(path))
	}
}

// addWords takes each word for a file, or for a folder with a .env in it.
func (m *mentions) addWords(text, dir string) {
	for _, word := range slices.Compact(slices.Sorted(slices.Values(m.word.FindAllString(text, -1)))) {
		// A Dockerfile changes often, and would keep two commits from sharing one evaluation.
		isDockerfile := strings.Contains(strings.ToLower(filepath.Base(word)), "dockerfile") && !isCompose(word)
		if filepath.IsAbs(word) || isDockerfile {
			continue
		}
		for _, start := range []string{m.tool.dir, dir} {
			m.add(filepath.Join(start, word))
			m.add(filepath.Join(start, word, ".env"))
		}
	}
}

// addNamedIn adds the files that a tool's complaint names, and reports whether there were any.
func (m *mentions) addNamedIn(said string) bool {
	before := len(m.contents)
	for _, word := range m.word.FindAllString(said, -1) {
		m.add(from(m.tool.dir, word))
	}
	return len(m.contents) > before
}

func (m *mentions) anyHolds(word string) bool {
	for _, content := range m.contents {
		if strings.Contains(string(content), word) {
			return true
		}
	}
	return false
}

// reads implements Image.Reads.
func (t tool) reads() (files, variables []string) {
	variables = t.Env.namedIn([]byte(implicitVariables))
	for path, content := range t.mentioned().contents {
		files = append(files, path)
		variables = append(variables, t.Env.namedIn(content)...)
	}
	return files, variables
}
