package toolfiles

import (
	"regexp"
	"slices"
	"strings"
)

// Env is the variables of a shell, each as NAME=VALUE.
type Env []string

// Lookup is os.LookupEnv.
func (e Env) Lookup(name string) (string, bool) {
	for _, pair := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// essential are the variables without which the tools do not run. Any shell has them.
var essential = []string{"PATH", "HOME", "PWD", "TMPDIR", "DOCKER_CONFIG", "DOCKER_HOST"}

// Clean returns the shell of someone who has set nothing.
func (e Env) Clean() Env {
	clean := Env{}
	for _, name := range essential {
		if value, set := e.Lookup(name); set {
			clean = append(clean, name+"="+value)
		}
	}
	return clean
}

func isVariableName(word string) bool {
	return regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(word)
}

// namedIn returns the variables that are set, and whose names are words of a text.
func (e Env) namedIn(text []byte) []string {
	var names []string
	for _, word := range regexp.MustCompile(`[A-Za-z_]\w*`).FindAllString(string(text), -1) {
		if _, set := e.Lookup(word); set && !slices.Contains(essential, word) && !slices.Contains(names, word) {
			names = append(names, word)
		}
	}
	return names
}
