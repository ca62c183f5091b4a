package dockerctx

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/imgkey/imgkey/internal/fault"
)

// dockerfile is a parsed Dockerfile.
type dockerfile struct {
	name    string
	text    []byte
	lexer   *shell.Lex
	globals []instructions.ArgCommand
	stages  []*stage
}

// stage is one FROM and the instructions after it. The fields below nodes are set when the target reaches it.
type stage struct {
	instructions.Stage
	index int
	from  *parser.Node
	nodes []*parser.Node

	reached, finished bool
	base              string   // expanded
	parent            *stage   // when the base is a stage
	steps             []step   // with the triggers of the parent's ONBUILD
	triggers          []string // its own ONBUILD
	vars              variables
}

// step is an instruction, and the stages that it names.
type step struct {
	node   *parser.Node
	stages map[string]*stage
}

func parseDockerfile(name string, text []byte) (*dockerfile, error) {
	d := &dockerfile{name: name, text: text}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if countStages(parsed.AST) > maxStages {
		return nil, fault.Invalid("%s has over %d stages: split it into several Dockerfiles", name, maxStages)
	}
	stages, globals, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{}))
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if len(stages) == 0 {
		return nil, d.errorf(1, "there is no FROM: a Dockerfile needs one")
	}
	d.lexer, d.globals = shell.NewLex(parsed.EscapeToken), globals
	for _, node := range parsed.AST.Children {
		if n := len(d.stages); strings.EqualFold(node.Value, "from") {
			d.stages = append(d.stages, &stage{Stage: stages[n], index: n, from: node})
		} else if n > 0 {
			d.stages[n-1].nodes = append(d.stages[n-1].nodes, node)
		}
	}
	return d, nil
}

// maxStages bounds the memory of an analysis, in which each stage has a copy of its parent's variables.
const maxStages = 1000

func countStages(file *parser.Node) (n int) {
	for _, node := range file.Children {
		if strings.EqualFold(node.Value, "from") {
			n++
		}
	}
	return n
}

func (d *dockerfile) errorf(line int, format string, args ...any) error {
	return fault.Invalid("%s:%d: %s", d.name, line, fmt.Sprintf(format, args...))
}

func (d *dockerfile) syntaxError(err error) error {
	line := 1
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		line = max(1, located.Locations[0][0].Start.Line)
	}
	return d.errorf(line, "%v", err)
}

// named returns the last of the first n stages that has this name.
func (d *dockerfile) named(name string, n int) *stage {
	for i := n - 1; i >= 0; i-- {
		if name != "" && strings.EqualFold(d.stages[i].Name, name) {
			return d.stages[i]
		}
	}
	return nil
}

func (d *dockerfile) target(name string) (*stage, error) {
	if name == "" {
		return d.stages[len(d.stages)-1], nil
	}
	if target := d.named(name, len(d.stages)); target != nil {
		return target, nil
	}
	var names []string
	for _, s := range d.stages {
		if s.Name != "" {
			names = append(names, s.Name)
		}
	}
	return nil, fault.Invalid("%s has no stage %q: choose a target from %q, or name a stage with FROM … AS %s", d.name, name, names, name)
}

// reachedText is the Dockerfile with the other stages emptied, so that they need no args and cannot matter.
// Stages keep their numbers and lines keep theirs.
func (d *dockerfile) reachedText() []byte {
	lines := bytes.SplitAfter(d.text, []byte("\n"))
	for _, s := range d.stages {
		if s.reached {
			continue
		}
		end := len(lines)
		if s.index+1 < len(d.stages) {
			end = d.stages[s.index+1].from.StartLine - 1
		}
		for i := s.from.StartLine; i < end; i++ {
			lines[i] = []byte("\n")
		}
		lines[s.from.StartLine-1] = []byte("FROM scratch\n")
	}
	return bytes.Join(lines, nil)
}
