package dockerctx

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// unknown ends a value of which only the start is known, because the rest comes from a base image or from
// the builder's host. It is a private-use character, which the lexer passes through.
const unknown = "\uE000"

// variables is the environment in which a Dockerfile's words are expanded.
type variables struct {
	values map[string]string
	open   bool // a base image may define others
}

// Get implements shell.EnvGetter.
func (v variables) Get(name string) (string, bool) {
	value, ok := v.values[name]
	if !ok && v.open {
		return unknown, true
	}
	return value, ok
}

// Keys implements shell.EnvGetter.
func (v variables) Keys() []string { return slices.Collect(maps.Keys(v.values)) }

// modifier finds ${NAME:-x} and its kin, which can drop or rewrite an unknown part.
var modifier = regexp.MustCompile(`\$\{\w+[^\w}]`)

// expand returns the value of a word, and the variables that it refers to.
func (v variables) expand(lexer *shell.Lex, word string) (value string, used []string, err error) {
	result, err := lexer.ProcessWordWithMatches(word, v)
	if err != nil {
		return "", nil, err
	}
	if len(result.Result) > maxTextSize { // A variable that doubles on each line would fill any memory.
		return "", nil, errors.New("a value expands to over the limit of 1 MiB")
	}
	used = slices.Sorted(maps.Keys(result.Matched))
	isUnknown := func(name string) bool {
		value, _ := v.Get(name)
		return strings.Contains(value, unknown)
	}
	value = result.Result
	if slices.ContainsFunc(used, isUnknown) {
		if modifier.MatchString(word) {
			value = word[:strings.IndexAny(word, `$"'\`+"`")]
		}
		value, _, _ = strings.Cut(value, unknown)
		value += unknown
	}
	return value, append(used, slices.Sorted(maps.Keys(result.Unmatched))...), nil
}

// predefined returns the args that exist before the first line of a Dockerfile.
func predefined(platform, target string) map[string]string {
	parts := append(strings.SplitN(platform, "/", 3), "", "")
	return map[string]string{
		"TARGETPLATFORM": platform, "TARGETOS": parts[0], "TARGETARCH": parts[1], "TARGETVARIANT": parts[2],
		"TARGETOSVERSION": "", "TARGETSTAGE": target,
		"BUILDPLATFORM": unknown, "BUILDOS": unknown, "BUILDARCH": unknown, "BUILDVARIANT": unknown, "BUILDOSVERSION": unknown,
	}
}

// changesOutput reports whether an arg counts without being declared.
func changesOutput(name string) bool {
	return name == "SOURCE_DATE_EPOCH" || strings.HasPrefix(name, "BUILDKIT_")
}

// isProxy reports whether an arg reaches every RUN without being declared, and stays out of the image.
func isProxy(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"}, strings.ToUpper(name))
}
