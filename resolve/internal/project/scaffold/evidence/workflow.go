package evidence

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxCalls is how deep GitHub lets workflows call each other.
const maxCalls = 10

// workflow is a GitHub workflow or a composite action, as far as it leads to a build.
type workflow struct {
	On     yaml.Node
	Inputs map[string]input
	Env    map[string]string
	Jobs   map[string]job
	Runs   struct{ Steps []step }
}

type input struct {
	Default *string
	// Required inputs have no value that could be known. Others are empty unless they are given.
	Required bool
}

type job struct {
	Uses     string
	With     map[string]string
	Env      map[string]string
	Strategy struct{ Matrix yaml.Node }
	Defaults struct{ Run step }
	Steps    []step
}

type step struct {
	Uses string
	With map[string]string
	Env  map[string]string
	Run  string
	Dir  string `yaml:"working-directory"`
}

// call is how a workflow or an action was reached.
type call struct {
	from  string // the workflow that began it
	with  map[string]string
	env   scope
	depth int
}

// parse gives as much as it can read.
func (f *finder) parse(name string) workflow {
	var w workflow
	_ = yaml.Unmarshal([]byte(f.read(name)), &w) // A value of an unexpected type leaves the others as they are.
	return w
}

// readWorkflow passes over a workflow that only others call, since those lead to it.
func (f *finder) readWorkflow(name string) {
	w := f.parse(name)
	var events map[string]yaml.Node
	_ = w.On.Decode(&events) // It may be a word or a list.
	if _, callable := events["workflow_call"]; !callable || len(events) > 1 {
		f.followWorkflow(w, call{from: name})
	}
}

// inputs returns the scope in which a workflow or an action starts.
func (w workflow) inputs(c call) scope {
	declared := maps.Clone(w.Inputs)
	var events map[string]struct{ Inputs map[string]input }
	_ = w.On.Decode(&events) // An event such as schedule has a list.
	if declared == nil {
		declared = map[string]input{}
		maps.Copy(declared, events["workflow_dispatch"].Inputs)
		maps.Copy(declared, events["workflow_call"].Inputs)
	}
	// On a push, the inputs of a run by hand are empty.
	_, onPush := events["push"]

	s := scope{"github.workspace": "/"}.plus("", c.env)
	for name, input := range declared {
		switch {
		case input.Default != nil:
			s["inputs."+name] = *input.Default
		case !input.Required || onPush:
			s["inputs."+name] = ""
		}
	}
	return s.plus("inputs.", c.with)
}

func (f *finder) followWorkflow(w workflow, c call) {
	outer := w.inputs(c)
	outer = outer.plus("env.", outer.expandAll(w.Env))
	for _, name := range slices.Sorted(maps.Keys(w.Jobs)) {
		j := w.Jobs[name]
		for _, cell := range f.cells(w, j) {
			s := outer.plus("matrix.", cell)
			s = s.plus("env.", s.expandAll(j.Env))
			if called, isLocal := strings.CutPrefix(j.Uses, "./"); isLocal && c.depth < maxCalls {
				f.followWorkflow(f.parse(called), call{from: c.from, with: s.expandAll(j.With), depth: c.depth + 1})
			}
			for _, step := range j.Steps {
				step.Dir = cmp.Or(step.Dir, j.Defaults.Run.Dir)
				f.followStep(step, s, c)
			}
		}
	}
}

func (f *finder) followStep(step step, s scope, c call) {
	s = s.plus("env.", s.expandAll(step.Env))
	at := place{kind: Workflow, file: c.from, dirs: []string{"."}}
	switch {
	case strings.HasPrefix(step.Uses, "docker/build-push-action@"):
		f.add(at, flagsOfAction(s.expandAll(step.With)))
	case strings.HasPrefix(step.Uses, "./") && c.depth < maxCalls:
		inner := call{
			from:  c.from,
			with:  s.expandAll(step.With),
			env:   scope{}.plus("env.", s.below("env.")),
			depth: c.depth + 1,
		}
		for _, file := range []string{"action.yml", "action.yaml"} {
			action := f.parse(path.Join(step.Uses, file))
			for _, step := range action.Runs.Steps {
				f.followStep(step, action.inputs(inner), inner)
			}
		}
	default:
		at.dirs = []string{join(".", s.expand(step.Dir))}
		f.readShell(at, s.expand(step.Run), s.below("env."))
	}
}

// flagsOfAction reads the inputs of docker/build-push-action.
func flagsOfAction(with map[string]string) Flags {
	context := strings.Replace(with["context"], "{{defaultContext}}:", "", 1)
	args := []string{cmp.Or(strings.Replace(context, "{{defaultContext}}", "", 1), ".")}
	for input, flag := range map[string]string{
		"file":           "--file",
		"target":         "--target",
		"platforms":      "--platform",
		"tags":           "--tag",
		"build-args":     "--build-arg",
		"build-contexts": "--build-context",
		"network":        "--network",
	} {
		for line := range strings.Lines(with[input]) {
			if line = strings.Trim(line, "\" \t\n"); line != "" {
				args = append(args, flag, line)
			}
		}
	}
	return ParseFlags(args)
}
