package dockerctx

import (
	"maps"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// reach analyses a stage, and through it all the stages that it needs.
func (a *analyzer) reach(s *stage, line int) error {
	if s.reached {
		if !s.finished {
			return a.file.errorf(line, "the stages form a cycle through the one at line %d: a stage cannot need itself", s.from.StartLine)
		}
		return nil
	}
	s.reached, s.vars = true, variables{values: map[string]string{}}
	defer func() { s.finished = true }()

	if name, replaced := a.namedContext(s.Name); replaced {
		// BuildKit runs none of a stage that has the name of a context.
		s.base, s.Platform = name, ""
		return a.startOutside(s)
	}
	if err := a.start(s); err != nil {
		return err
	}
	nodes, err := a.inheritedTriggers(s)
	if err != nil {
		return err
	}
	for _, node := range append(nodes, s.nodes...) {
		if err := a.interpret(s, node); err != nil {
			return err
		}
	}
	return nil
}

// start reads a stage's FROM line.
func (a *analyzer) start(s *stage) error {
	line := s.from.StartLine
	for _, word := range []string{s.Platform, s.BaseName} {
		value, used, err := a.globals.expand(a.file.lexer, word)
		if err != nil {
			return a.file.errorf(line, "%v", err)
		}
		for _, name := range used {
			a.useGlobal(name)
		}
		s.base = value
	}
	if s.base == "" {
		return a.file.errorf(line, "FROM %s is empty: give the arg a default, or a value under `args` or with --build-arg", s.BaseName)
	}
	if prefix, partly := strings.CutSuffix(s.base, unknown); partly {
		return a.startAnywhere(s, prefix)
	}
	if s.parent = a.file.named(s.base, s.index); s.parent == nil {
		return a.startOutside(s)
	}
	err := a.reach(s.parent, line)
	s.vars = variables{values: maps.Clone(s.parent.vars.values), open: s.parent.vars.open}
	return err
}

// startAnywhere covers a FROM that depends on the builder's host: every stage that it could mean is reached.
func (a *analyzer) startAnywhere(s *stage, prefix string) error {
	a.notef(s.from.StartLine, "FROM %s depends on the builder's host, so every stage that it could mean counts", s.BaseName)
	s.base, s.vars.open = s.BaseName, true
	candidates := step{node: &parser.Node{Value: "one-of"}, stages: map[string]*stage{}}
	for _, earlier := range a.file.stages[:s.index] {
		if earlier.Name != "" && strings.HasPrefix(earlier.Name, strings.ToLower(prefix)) {
			candidates.stages[earlier.Name] = earlier
			candidates.node.Flags = append(candidates.node.Flags, "--name="+earlier.Name, "--from="+earlier.Name)
			if err := a.reach(earlier, s.from.StartLine); err != nil {
				return err
			}
		}
	}
	s.steps = append(s.steps, candidates)
	return nil
}

func (a *analyzer) startOutside(s *stage) error {
	name, isContext := a.namedContext(s.base)
	if isContext {
		s.base = name
	}
	if s.base == "scratch" {
		s.vars.values["PATH"] = defaultPath
	} else {
		a.Starts = append(a.Starts, s.base)
	}
	s.vars.open = s.base != "scratch" && (!isContext || a.options.Contexts[name] == ImageContext)
	return a.readOutside(s.base, source{pattern: ".", line: s.from.StartLine})
}

// readFrom follows a --from, which names a stage, a context or an image.
func (a *analyzer) readFrom(current *step, from string, byNumber bool, sources ...source) error {
	line := current.node.StartLine
	if strings.Contains(from, "$") {
		return a.file.errorf(line, "from=%s: BuildKit expands no variables here; add a stage `FROM %s AS name` and use its name", from, from)
	}
	other := a.file.named(from, len(a.file.stages))
	if index, err := strconv.Atoi(from); err == nil && byNumber {
		if index < 0 || index >= len(a.file.stages) {
			return a.file.errorf(line, "there is no stage %d: stages are counted from 0", index)
		}
		other = a.file.stages[index]
	}
	if other == nil {
		return a.readOutside(from, sources...)
	}
	current.stages[from] = other
	return a.reach(other, line)
}

// readOutside records a read from a named context or an outside image.
func (a *analyzer) readOutside(from string, sources ...source) error {
	if name, ok := a.namedContext(from); ok {
		a.Contexts = append(a.Contexts, name)
		for _, src := range sources {
			src.context = name
			a.sources = append(a.sources, src)
		}
		return nil
	}
	if from == "scratch" || len(sources) == 0 {
		return nil
	}
	if _, err := reference.ParseNormalizedNamed(from); err != nil {
		return a.file.errorf(sources[0].line, "%q is not a stage, a named context or an image (%v)", from, err)
	}
	a.Bases = append(a.Bases, from)
	return nil
}

// namedContext finds the context that stands for a name, as BuildKit does: alpine:latest is alpine.
func (a *analyzer) namedContext(name string) (string, bool) {
	for candidate := range a.options.Contexts {
		if name != "scratch" && ContextName(candidate) == ContextName(name) {
			return candidate, true
		}
	}
	return "", false
}

// ContextName returns the one spelling that BuildKit has for the name of a context or image.
func ContextName(name string) string {
	if named, err := reference.ParseNormalizedNamed(name); err == nil {
		return strings.TrimSuffix(reference.FamiliarString(named), ":latest")
	}
	return name
}

func (a *analyzer) inheritedTriggers(s *stage) ([]*parser.Node, error) {
	if s.parent == nil {
		return nil, nil
	}
	var nodes []*parser.Node
	for _, trigger := range s.parent.triggers {
		parsed, err := parser.Parse(strings.NewReader(trigger))
		if err != nil {
			return nil, a.file.errorf(s.from.StartLine, "ONBUILD %s: %v", trigger, err)
		}
		for _, node := range parsed.AST.Children {
			node.StartLine = s.from.StartLine
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}
