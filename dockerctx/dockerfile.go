package dockerctx

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/imgkey/imgkey/internal/fault"
)

// maxStages bounds the memory of an analysis, in which each stage has a copy of its parent's variables.
const maxStages = 1000

// dockerfile is a parsed Dockerfile.
type dockerfile struct {
	name    string
	text    []byte
	lexer   *shell.Lex
	globals []instructions.ArgCommand // those before the first FROM
	stages  []*stage
}

// stage is one FROM and the instructions after it.
type stage struct {
	instructions.Stage
	index int
	from  *parser.Node
	nodes []*parser.Node

	// The rest is filled in when the target reaches the stage.
	reached  bool
	finished bool     // false while the stages that it needs are analysed, which is how a cycle shows
	base     string   // what FROM names, expanded
	parent   *stage   // the base, if that is a stage
	steps    []step   // the parent's ONBUILD triggers, then its own instructions
	triggers []string // its own ONBUILD triggers
	vars     variables
}

// step is an instruction of a reached stage.
type step struct {
	node   *parser.Node
	stages map[string]*stage // those that it reads from, by the name or number that it uses
}

func newStep(node *parser.Node) step {
	return step{node: node, stages: map[string]*stage{}}
}

func (s step) line() int {
	return s.node.StartLine
}

// line returns the line of the stage's FROM.
func (s *stage) line() int {
	return s.from.StartLine
}

// root returns the first stage of the chain that s is built on.
func (s *stage) root() *stage {
	if s.parent == nil {
		return s
	}
	return s.parent.root()
}

func parseDockerfile(name string, text []byte) (*dockerfile, error) {
	d := &dockerfile{name: name, text: text}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, d.syntaxError(err)
	}
	d.stages = splitStages(parsed.AST)
	if len(d.stages) > maxStages {
		return nil, fault.Invalid("%s has over %d stages: split it into several Dockerfiles", name, maxStages)
	}
	// With a nil linter, Parse panics on a `# check=` directive.
	stages, globals, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{}))
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if len(stages) == 0 {
		return nil, d.errorf(1, "there is no FROM: a Dockerfile needs one")
	}
	for i, s := range d.stages {
		s.Stage = stages[i]
	}
	d.globals = globals
	d.lexer = shell.NewLex(parsed.EscapeToken)
	return d, nil
}

// splitStages groups a Dockerfile's instructions under the FROM that they follow.
func splitStages(file *parser.Node) []*stage {
	var stages []*stage
	for _, node := range file.Children {
		switch {
		case strings.EqualFold(node.Value, command.From):
			stages = append(stages, &stage{index: len(stages), from: node})
		case len(stages) > 0:
			last := stages[len(stages)-1]
			last.nodes = append(last.nodes, node)
		}
	}
	return stages
}

func (d *dockerfile) errorf(line int, format string, args ...any) error {
	return fault.Invalid("%s:%d: %s", d.name, line, fmt.Sprintf(format, args...))
}

func (d *dockerfile) syntaxError(err error) error {
	return d.errorf(errorLine(err), "%v", err)
}

// errorLine returns the line that an error of BuildKit's parser is about, or 1 if it names none.
func errorLine(err error) int {
	located, ok := errors.AsType[*parser.LocationError](err)
	if !ok || len(located.Locations) == 0 || len(located.Locations[0]) == 0 {
		return 1
	}
	return max(1, located.Locations[0][0].Start.Line)
}

// stageNamed returns the stage that has this name, or nil.
func (d *dockerfile) stageNamed(name string) *stage {
	return lastNamed(d.stages, name)
}

// stagesBefore returns the stages that the FROM of s can name.
func (d *dockerfile) stagesBefore(s *stage) []*stage {
	return d.stages[:s.index]
}

// lastNamed returns the last of the stages that has this name, or nil. Names need not be unique.
func lastNamed(stages []*stage, name string) *stage {
	if name == "" {
		return nil
	}
	for _, s := range slices.Backward(stages) {
		if strings.EqualFold(s.Name, name) {
			return s
		}
	}
	return nil
}

// target returns the stage to build: the one with this name, or the last if the name is empty.
func (d *dockerfile) target(name string) (*stage, error) {
	if name == "" {
		return d.stages[len(d.stages)-1], nil
	}
	if target := d.stageNamed(name); target != nil {
		return target, nil
	}
	var names []string
	for _, s := range d.stages {
		if s.Name != "" {
			names = append(names, s.Name)
		}
	}
	return nil, fault.Invalid("%s has no stage %q: choose a target from %q, or name a stage with FROM … AS %s",
		d.name, name, names, name)
}

// reachedText returns the Dockerfile with the unreached stages emptied, so that they need no args and cannot
// affect the build. Stages and lines keep their numbers.
func (d *dockerfile) reachedText() []byte {
	lines := bytes.SplitAfter(d.text, []byte("\n"))
	for i, s := range d.stages {
		if s.reached {
			continue
		}
		start := s.line() - 1
		end := len(lines)
		if i+1 < len(d.stages) {
			end = d.stages[i+1].line() - 1
		}
		lines[start] = []byte("FROM scratch\n")
		for n := start + 1; n < end; n++ {
			lines[n] = []byte("\n")
		}
	}
	return bytes.Join(lines, nil)
}
