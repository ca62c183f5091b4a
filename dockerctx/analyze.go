package dockerctx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/imgkey/imgkey/internal/fault"
)

// Options is a build to analyse.
type Options struct {
	Name       string // of the Dockerfile, for messages
	Dockerfile []byte
	Target     string
	Platform   string // OS/ARCH or OS/ARCH/VARIANT
	Args       map[string]string
	Contexts   map[string]ContextKind // the named contexts
	Unkeyed    []string               // args whose values reach the builder, and no part of the analysis
}

// ContextKind tells whether a named context brings an environment with it.
type ContextKind int

// The kinds of named context.
const (
	FilesContext ContextKind = iota
	ImageContext
)

// Analysis is what one build, for one platform, depends on.
type Analysis struct {
	Directives   []Words
	Instructions []Words // of the stages reached, which are numbered afresh
	Target       int     // in that numbering
	Args         []Arg   // sorted by name
	Bases        []string
	Starts       []string // the bases and named contexts that a FROM names
	Frontend     string   // the image that `# syntax` names
	Contexts     []string // the named contexts that are read
	Root         string   // the base or named context that the target is built on; empty for scratch
	Unkeyed      []string // those of the options' that are used
	Notes        []string // where the analysis had to widen, and what it cannot pin

	Dockerfile  []byte            // for the builder
	BuilderArgs map[string]string // those of the given args that may reach it
	Bundle      *Bundle           // the whole build, when it is simple enough to need no builder

	name    string // of the Dockerfile. Its syntax tree is not kept, since a matrix holds thousands of these.
	sources []source
}

// Words is an instruction or a directive in canonical form.
type Words []string

// Arg is the value in effect of a build arg: one for each declaration where they differ.
// Each is "=VALUE", or "unset".
type Arg struct {
	Name   string
	Values []string
}

// analyzer holds the state of one analysis.
type analyzer struct {
	*Analysis
	file       *dockerfile
	options    Options
	globals    variables
	globalUses map[string][]string // the args that each global's default refers to
	argValues  map[string][]string
}

// Analyze follows a Dockerfile from its target. It reads no files: see Analysis.Select.
func Analyze(options Options) (*Analysis, error) {
	file, err := parseDockerfile(options.Name, options.Dockerfile)
	if err != nil {
		return nil, err
	}
	target, err := file.target(options.Target)
	if err != nil {
		return nil, err
	}
	given := options.Args
	options.Args = withUnknown(given, options.Unkeyed)
	a := &analyzer{
		Analysis: &Analysis{name: file.name, BuilderArgs: map[string]string{}}, file: file,
		options: options, globalUses: map[string][]string{}, argValues: map[string][]string{},
	}
	if err := a.readGlobals(cmp.Or(options.Target, target.Name, "default")); err != nil {
		return nil, err
	}
	if err := a.reach(target, target.from.StartLine); err != nil {
		return nil, err
	}
	a.readDirectives()
	a.collectArgs()
	if err := a.checkEpoch(); err != nil {
		return nil, err
	}
	a.canonicalize(target)

	root := target
	for root.parent != nil {
		root = root.parent
	}
	if root.base != "scratch" {
		a.Root = root.base
	}
	for _, list := range []*[]string{&a.Bases, &a.Starts, &a.Contexts, &a.Notes} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	a.Dockerfile, a.Bundle = file.reachedText(), a.bundle(target)
	a.revealUnkeyed(given)
	return a.Analysis, a.checkUnkeyedBases(given)
}

func (a *analyzer) readGlobals(target string) error {
	a.globals.values = predefined(a.options.Platform, target)
	for name := range a.globals.values {
		if given, ok := a.options.Args[name]; ok {
			a.globals.values[name] = given
		}
	}
	for _, command := range a.file.globals {
		for _, arg := range command.Args {
			if given, ok := a.options.Args[arg.Key]; ok {
				a.globals.values[arg.Key] = given
			} else if arg.Value != nil {
				value, used, err := a.globals.expand(a.file.lexer, *arg.Value)
				if err != nil {
					return a.file.errorf(command.Location()[0].Start.Line, "%v", err)
				}
				a.globals.values[arg.Key] = value
				a.globalUses[arg.Key] = append(a.globalUses[arg.Key], used...)
			}
		}
	}
	return nil
}

// useGlobal records that a reached stage depends on a global arg, and so on those that its default names.
func (a *analyzer) useGlobal(name string) {
	value, set := a.globals.values[name]
	a.useArg(name, value, set)
	uses := a.globalUses[name]
	delete(a.globalUses, name)
	for _, used := range uses {
		a.useGlobal(used)
	}
}

func (a *analyzer) useArg(name, value string, set bool) {
	state := "unset"
	if set {
		state = "=" + strings.ReplaceAll(value, unknown, "…")
	}
	a.argValues[name] = append(a.argValues[name], state)
}

func (a *analyzer) collectArgs() {
	for name := range a.globals.values {
		if changesOutput(name) {
			a.useGlobal(name)
		}
	}
	for name, given := range a.options.Args {
		if changesOutput(name) {
			a.useArg(name, given, true)
		}
		if a.argValues[name] != nil || isProxy(name) {
			a.BuilderArgs[name] = given
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.argValues)) {
		values := a.argValues[name]
		if len(slices.Compact(slices.Clone(values))) == 1 {
			values = values[:1]
		}
		a.Args = append(a.Args, Arg{name, values})
	}
}

// checkEpoch refuses a SOURCE_DATE_EPOCH that names a stage or a context. The builder would take the time from
// something that is not in the key.
func (a *analyzer) checkEpoch() error {
	for _, value := range a.argValues["SOURCE_DATE_EPOCH"] {
		name := strings.TrimPrefix(value, "=")
		if _, isContext := a.namedContext(name); isContext || name == "context" || a.file.named(name, len(a.file.stages)) != nil {
			return fault.Invalid("%s: SOURCE_DATE_EPOCH=%s takes its time from outside the key: give it a number of seconds", a.file.name, name)
		}
	}
	return nil
}

func (a *analyzer) readDirectives() {
	directives, _ := new(parser.DirectiveParser).ParseAll(a.file.text) // The file has parsed once already.
	for _, directive := range directives {
		if directive.Name != "syntax" {
			a.Directives = append(a.Directives, Words{directive.Name, directive.Value})
		}
	}
	if frontend, line, _, ok := parser.DetectSyntax(a.file.text); ok {
		a.Directives = append(a.Directives, Words{"syntax", line})
		a.Frontend, a.Bases = frontend, append(a.Bases, frontend)
	}
	slices.SortFunc(a.Directives, slices.Compare)
}

func (a *analyzer) notef(line int, format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf("%s:%d: %s", a.file.name, line, fmt.Sprintf(format, args...)))
}
