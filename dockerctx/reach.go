package dockerctx

import (
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// scratch is the name of the empty base image.
const scratch = "scratch"

// defaultPath is the PATH that BuildKit gives an image that is built from scratch.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// reach analyses a stage, and through it all the stages that it needs. The instruction at line is what needs s.
func (a *analyzer) reach(s *stage, line int) error {
	if s.finished {
		return nil
	}
	if s.reached {
		return a.file.errorf(line, "the stages form a cycle through the one at line %d: a stage cannot need itself",
			s.line())
	}
	s.reached = true
	if err := a.analyzeStage(s); err != nil {
		return err
	}
	s.finished = true
	return nil
}

func (a *analyzer) analyzeStage(s *stage) error {
	s.vars = variables{values: map[string]string{}}
	if context, ok := a.namedContext(s.Name); ok {
		// A named context replaces the stage of that name, and BuildKit runs none of its instructions.
		return a.startOutside(s, context)
	}
	if err := a.start(s); err != nil {
		return err
	}
	triggers, err := a.inheritedTriggers(s)
	if err != nil {
		return err
	}
	for _, node := range slices.Concat(triggers, s.nodes) {
		current := newStep(node)
		if err := a.interpret(s, current); err != nil {
			return err
		}
		s.steps = append(s.steps, current)
	}
	return nil
}

// start follows a stage's FROM.
func (a *analyzer) start(s *stage) error {
	platform, err := a.expandInFrom(s, s.Platform)
	if err != nil {
		return err
	}
	base, err := a.expandInFrom(s, s.BaseName)
	if err != nil {
		return err
	}
	if base == "" {
		return a.file.errorf(s.line(),
			"FROM %s is empty: give the arg a default, or a value under `args` or with --build-arg", s.BaseName)
	}
	if prefix, isUnknown := strings.CutSuffix(base, unknown); isUnknown {
		return a.startOnUnknown(s, prefix)
	}
	if parent := lastNamed(a.file.stagesBefore(s), base); parent != nil {
		return a.startOnStage(s, base, parent)
	}
	if platform != "" {
		a.notePlatform(base, platform)
	}
	return a.startOutside(s, base)
}

func (a *analyzer) notePlatform(base, platform string) {
	if strings.Contains(platform, unknown) {
		platform = BuildersPlatform
	}
	if a.result.Platforms == nil {
		a.result.Platforms = map[string]string{}
	}
	a.result.Platforms[base] = platform
}

// expandInFrom expands a word of a stage's FROM, which sees only global args, and records those that it uses.
func (a *analyzer) expandInFrom(s *stage, word string) (string, error) {
	value, used, err := a.globals.expand(a.file.lexer, word)
	if err != nil {
		return "", a.file.errorf(s.line(), "%v", err)
	}
	for _, name := range used {
		a.useGlobal(name)
	}
	return value, nil
}

// startOnStage handles a FROM that names an earlier stage.
func (a *analyzer) startOnStage(s *stage, base string, parent *stage) error {
	if err := a.reach(parent, s.line()); err != nil {
		return err
	}
	s.base = base
	s.parent = parent
	s.vars = parent.vars.clone()
	return nil
}

// startOnUnknown handles a FROM of which only a prefix is known. It reaches every stage that the FROM could mean.
func (a *analyzer) startOnUnknown(s *stage, prefix string) error {
	a.notef(s.line(), "FROM %s depends on the builder's host, so every stage that it could mean counts", s.BaseName)
	s.base = s.BaseName
	s.vars.partial = true

	// Here the names of the stages decide what is built, so a made-up instruction puts them in the key.
	oneOf := newStep(&parser.Node{Value: "one-of"})
	for _, candidate := range a.file.stagesBefore(s) {
		if candidate.Name == "" || !strings.HasPrefix(candidate.Name, strings.ToLower(prefix)) {
			continue
		}
		if err := a.reach(candidate, s.line()); err != nil {
			return err
		}
		oneOf.stages[candidate.Name] = candidate
		oneOf.node.Flags = append(oneOf.node.Flags, "--name="+candidate.Name, fromFlag+candidate.Name)
	}
	s.steps = append(s.steps, oneOf)
	return nil
}

// startOutside handles a stage that starts from scratch, an image or a named context.
func (a *analyzer) startOutside(s *stage, base string) error {
	isImage := true
	if context, ok := a.namedContext(base); ok {
		base = context
		isImage = a.options.Contexts[context] == ImageContext
	}
	s.base = base
	if base == scratch {
		s.vars.values["PATH"] = defaultPath
		return nil
	}
	s.vars.partial = isImage
	a.result.Starts = append(a.result.Starts, base)
	return a.readOutside(base, []source{{pattern: ".", line: s.line()}})
}

// inheritedTriggers parses the ONBUILD triggers of a stage's parent. They count as being on the line of its FROM.
func (a *analyzer) inheritedTriggers(s *stage) ([]*parser.Node, error) {
	if s.parent == nil {
		return nil, nil
	}
	var nodes []*parser.Node
	for _, trigger := range s.parent.triggers {
		parsed, err := parser.Parse(strings.NewReader(trigger))
		if err != nil {
			return nil, a.file.errorf(s.line(), "ONBUILD %s: %v", trigger, err)
		}
		for _, node := range parsed.AST.Children {
			node.StartLine = s.line()
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}
