package dockerctx

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// unknown ends a value of which only the start is known, because the rest comes from a base image or from
// the builder's host. It is a private-use character, which the lexer passes through.
const unknown = "\uE000"

// lexerSpecials are the characters at which a word stops being literal text.
const lexerSpecials = `$"'\` + "`"

// modifier matches ${NAME:-x}, ${NAME#x} and the like, which can drop or rewrite an unknown part.
var modifier = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\w+[^\w}]`)
})

// expander returns the value of one word of an instruction.
type expander = instructions.SingleWordExpander

// variables is the environment in which a Dockerfile's words are expanded.
type variables struct {
	values  map[string]string
	partial bool // a base image may define more
}

func (v variables) clone() variables {
	return variables{values: maps.Clone(v.values), partial: v.partial}
}

// Get implements shell.EnvGetter.
func (v variables) Get(name string) (string, bool) {
	value, ok := v.values[name]
	if !ok && v.partial {
		return unknown, true
	}
	return value, ok
}

// Keys implements shell.EnvGetter.
func (v variables) Keys() []string {
	return slices.Collect(maps.Keys(v.values))
}

func (v variables) isUnknown(name string) bool {
	value, _ := v.Get(name)
	return strings.Contains(value, unknown)
}

// expand returns the value of a word, and the names of the variables that it refers to, set or not.
func (v variables) expand(lexer *shell.Lex, word string) (value string, used []string, err error) {
	result, err := lexer.ProcessWordWithMatches(word, v)
	if err != nil {
		return "", nil, err
	}
	value = result.Result
	if len(value) > maxTextSize { // A variable that doubles on each line would fill any memory.
		return "", nil, errors.New("a value expands to over the limit of 1 MiB")
	}
	set := slices.Sorted(maps.Keys(result.Matched))
	unset := slices.Sorted(maps.Keys(result.Unmatched))
	if slices.ContainsFunc(set, v.isUnknown) {
		value = knownPrefix(word, value) + unknown
	}
	return value, append(set, unset...), nil
}

// knownPrefix returns the part of a word's value that cannot depend on an unknown variable.
func knownPrefix(word, value string) string {
	if modifier().MatchString(word) {
		// The marker may be gone from the value, so trust only the word's leading literal text.
		value = word[:strings.IndexAny(word, lexerSpecials)]
	}
	prefix, _, _ := strings.Cut(value, unknown)
	return prefix
}
