package dockerctx

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/imgkey/imgkey/internal/fault"
)

// remoteSource matches the source of an ADD that is a URL or a git address.
var remoteSource = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((https?|git|ssh)://|[\w.-]+@[\w.-]+:)`)
})

// interpret applies one instruction to a stage: what it defines, and what it reads.
func (a *analyzer) interpret(s *stage, current step) error {
	command, err := instructions.ParseCommand(current.node)
	if err != nil {
		return a.file.errorf(current.line(), "%v", err)
	}
	expand := func(word string) (string, error) {
		value, _, err := s.vars.expand(a.file.lexer, word)
		if err != nil {
			return "", a.file.errorf(current.line(), "%v", err)
		}
		return value, nil
	}
	switch c := command.(type) {
	case *instructions.ArgCommand:
		return a.declareArgs(s.vars, c, expand)
	case *instructions.EnvCommand:
		return declareEnv(s.vars, c, expand)
	case *instructions.OnbuildCommand:
		s.triggers = append(s.triggers, c.Expression)
		return nil
	case *instructions.CopyCommand:
		return a.interpretCopy(current, c, expand)
	case *instructions.AddCommand:
		return a.interpretAdd(current, c, expand)
	case *instructions.RunCommand:
		return a.interpretMounts(s, current, c)
	default:
		return nil // The others read no files and define no variables.
	}
}

// declareEnv expands an ENV instruction in place, and applies it to the variables of a stage.
func declareEnv(vars variables, c *instructions.EnvCommand, expand expander) error {
	if err := c.Expand(expand); err != nil {
		return err
	}
	for _, pair := range c.Env {
		vars.values[pair.Key] = pair.Value
	}
	return nil
}

func (a *analyzer) interpretCopy(current step, c *instructions.CopyCommand, expand expander) error {
	fromStage := a.file.stageNamed(c.From) != nil
	var sources []source
	for _, word := range c.SourcePaths {
		pattern, err := expand(word)
		if err != nil {
			return err
		}
		src := source{
			pattern:  pattern,
			line:     current.line(),
			excludes: knownExcludes(c.ExcludePatterns),
			parents:  c.Parents,
		}
		// All of another stage counts anyway, so an unknown path in it needs no note.
		if prefix, isUnknown := strings.CutSuffix(pattern, unknown); isUnknown && !fromStage {
			src = a.widen(current, word, prefix)
		}
		src.setsMode = isOctal(c.Chmod)
		sources = append(sources, src)
	}
	if c.From != "" {
		return a.copyFrom(current, c.From, sources)
	}
	a.readContext(mainContext, sources)
	return nil
}

func (a *analyzer) interpretAdd(current step, c *instructions.AddCommand, expand expander) error {
	var sources []source
	for _, word := range c.SourcePaths {
		pattern, err := expand(word)
		if err != nil {
			return err
		}
		if remoteSource().MatchString(pattern) {
			if c.Checksum == "" {
				a.notef(current.line(),
					"ADD %s is unpinned: the key holds its address, not its content; add --checksum",
					fault.Redact(word))
			}
			continue
		}
		src := source{pattern: pattern, line: current.line(), excludes: knownExcludes(c.ExcludePatterns)}
		if prefix, isUnknown := strings.CutSuffix(pattern, unknown); isUnknown {
			src = a.widen(current, word, prefix)
		}
		src.setsMode = isOctal(c.Chmod)
		sources = append(sources, src)
	}
	a.readContext(mainContext, sources)
	return nil
}

// isOctal reports whether a value of --chmod replaces a file's mode. One such as u+x only changes it.
func isOctal(chmod string) bool { return chmod != "" && strings.Trim(chmod, "01234567") == "" }

func (a *analyzer) interpretMounts(s *stage, current step, c *instructions.RunCommand) error {
	// BuildKit looks up a mount's `from` as it is written, and parses the other options when it expands them.
	unexpanded := instructions.GetMounts(c)
	expand := func(word string) (string, error) {
		value, _, err := s.vars.expand(a.file.lexer, word)
		return value, err
	}
	if err := c.Expand(expand); err != nil {
		return a.file.errorf(current.line(), "%v", err)
	}
	for i, mount := range instructions.GetMounts(c) {
		from := unexpanded[i].From
		src := source{pattern: EscapeGlob(mount.Source), line: current.line()}
		if prefix, isUnknown := strings.CutSuffix(mount.Source, unknown); isUnknown {
			src = a.widen(current, "a mount's source", prefix)
		}
		switch {
		case from != "":
			if err := a.readFrom(current, from, []source{src}); err != nil {
				return err
			}
		case mount.Type == instructions.MountTypeBind:
			a.readContext(mainContext, []source{src})
		case mount.Type == instructions.MountTypeCache:
			a.cacheMounts = append(a.cacheMounts, mountUse{stage: s, step: current, mount: mount})
		}
	}
	return nil
}

// knownExcludes returns the patterns of --exclude, or none if one of them holds a variable.
// Only some versions of BuildKit expand those, and to exclude nothing is safe with all of them.
func knownExcludes(patterns []string) []string {
	hasVariable := func(pattern string) bool { return strings.Contains(pattern, "$") }
	if slices.ContainsFunc(patterns, hasVariable) {
		return nil
	}
	return patterns
}

// widen returns a source for every path that starts with prefix, and notes that subject was the reason.
func (a *analyzer) widen(current step, subject, prefix string) source {
	prefix, _, _ = strings.Cut(prefix, "**")
	a.notef(current.line(), "%s uses a variable that only the base image or the builder knows, so all of %s* counts",
		subject, prefix)
	return source{pattern: prefix + "*", line: current.line(), widened: true}
}
