package dockerctx

import (
	"maps"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/imgkey/imgkey/internal/fault"
)

// interpret applies one instruction to a stage: what it defines, and what it reads.
func (a *analyzer) interpret(s *stage, node *parser.Node) error {
	command, err := instructions.ParseCommand(node)
	if err != nil {
		return a.file.errorf(node.StartLine, "%v", err)
	}
	expand := func(word string) (string, error) {
		value, _, err := s.vars.expand(a.file.lexer, word)
		if err != nil {
			return "", a.file.errorf(node.StartLine, "%v", err)
		}
		return value, nil
	}
	current := step{node: node, stages: map[string]*stage{}}
	s.steps = append(s.steps, current)

	switch c := command.(type) {
	case *instructions.ArgCommand:
		return a.declare(s, c, expand)
	case *instructions.EnvCommand:
		err = c.Expand(expand)
		for _, pair := range c.Env {
			s.vars.values[pair.Key] = pair.Value
		}
	case *instructions.OnbuildCommand:
		s.triggers = append(s.triggers, c.Expression)
	case *instructions.CopyCommand:
		return a.copy(&current, c, expand)
	case *instructions.AddCommand:
		return a.add(&current, c, expand)
	case *instructions.RunCommand:
		return a.mount(&current, c, expand)
	}
	return err
}

func (a *analyzer) declare(s *stage, c *instructions.ArgCommand, expand instructions.SingleWordExpander) (err error) {
	before := s.vars
	if len(c.Args) > 1 {
		before.values = maps.Clone(before.values)
	}
	for _, arg := range c.Args {
		value, set := a.options.Args[arg.Key]
		switch {
		case set:
			a.useArg(arg.Key, value, true)
		case arg.Value != nil:
			if value, err = expand(*arg.Value); err != nil {
				return err
			}
			set = true
			a.useArg(arg.Key, value, true)
			// Whether a default sees the args before it on its own line depends on the builder's version.
			if other, _, _ := before.expand(a.file.lexer, *arg.Value); other != value {
				value = sharedStart(value, other) + unknown
			}
		default:
			value, set = a.globals.values[arg.Key]
			a.useGlobal(arg.Key)
		}
		if set {
			s.vars.values[arg.Key] = value
		}
	}
	return nil
}

func sharedStart(a, b string) string {
	for !strings.HasPrefix(b, a) || !utf8.ValidString(a) {
		a = a[:len(a)-1]
	}
	return a
}

func (a *analyzer) copy(current *step, c *instructions.CopyCommand, expand instructions.SingleWordExpander) error {
	fromStage := a.file.named(c.From, len(a.file.stages)) != nil
	sources, err := a.expandSources(c.SourcePaths, expand, fromStage,
		source{line: current.node.StartLine, excludes: c.ExcludePatterns, parents: c.Parents})
	if err != nil {
		return err
	}
	if c.From != "" {
		return a.readFrom(current, c.From, true, sources...)
	}
	a.sources = append(a.sources, sources...)
	return nil
}

var remoteSource = regexp.MustCompile(`^((https?|git|ssh)://|[\w.-]+@[\w.-]+:)`)

func (a *analyzer) add(current *step, c *instructions.AddCommand, expand instructions.SingleWordExpander) error {
	line := current.node.StartLine
	var local []string
	for _, word := range c.SourcePaths {
		value, err := expand(word)
		switch {
		case err != nil:
			return err
		case !remoteSource.MatchString(value):
			local = append(local, word)
		case c.Checksum == "":
			a.notef(line, "ADD %s is unpinned: the key holds its address, not its content; add --checksum", fault.Redact(word))
		}
	}
	sources, err := a.expandSources(local, expand, false, source{line: line, excludes: c.ExcludePatterns})
	a.sources = append(a.sources, sources...)
	return err
}

func (a *analyzer) mount(current *step, c *instructions.RunCommand, expand instructions.SingleWordExpander) error {
	line := current.node.StartLine
	if err := c.Expand(expand); err != nil {
		return a.file.errorf(line, "%v", err)
	}
	for _, mount := range instructions.GetMounts(c) {
		src := source{pattern: EscapeGlob(mount.Source), line: line}
		if prefix, partly := strings.CutSuffix(mount.Source, unknown); partly {
			src = a.widen(src, "a mount's source", prefix)
		}
		if mount.From != "" {
			if err := a.readFrom(current, mount.From, false, src); err != nil {
				return err
			}
		} else if mount.Type == instructions.MountTypeBind {
			a.sources = append(a.sources, src)
		}
	}
	return nil
}

// expandSources returns a copy of like for each word. Paths in another stage need no note when they are unknown.
func (a *analyzer) expandSources(words []string, expand instructions.SingleWordExpander, inStage bool, like source) ([]source, error) {
	if strings.Contains(strings.Join(like.excludes, ""), "$") {
		like.excludes = nil // Whether these are expanded depends on the builder's version.
	}
	var sources []source
	for _, word := range words {
		value, err := expand(word)
		if err != nil {
			return nil, err
		}
		src := like
		src.pattern = value
		if prefix, partly := strings.CutSuffix(value, unknown); partly && !inStage {
			src = a.widen(src, word, prefix)
		}
		sources = append(sources, src)
	}
	return sources, nil
}

// widen makes a source stand for every path that starts with prefix.
func (a *analyzer) widen(src source, what, prefix string) source {
	prefix, _, _ = strings.Cut(prefix, "**")
	a.notef(src.line, "%s uses a variable that only the base image or the builder knows, so all of %s* counts", what, prefix)
	return source{pattern: prefix + "*", line: src.line, guessed: true}
}
