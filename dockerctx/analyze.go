package dockerctx

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// Options is a build to analyse.
type Options struct {
	Name       string // of the Dockerfile, for messages
	Dockerfile []byte
	Target     string
	Platform   string // OS/ARCH or OS/ARCH/VARIANT
	Args       map[string]string
	Contexts   map[string]ContextKind // the named contexts
	Unkeyed    []string               // args whose values reach the builder, but are hidden from the analysis
}

// ContextKind tells whether a named context is an image, which brings environment variables with it.
type ContextKind int

// The kinds of named context.
const (
	FilesContext ContextKind = iota
	ImageContext
)

// Analysis is what one build, for one platform, depends on.
// It does not keep the Dockerfile's syntax tree, because a matrix holds thousands of analyses.
type Analysis struct {
	Directives   []Words
	Instructions []Words     // of the stages that the target reaches, which are renumbered from 0
	Target       int         // the target's number among those stages
	Args         []Arg       // sorted by name
	Bases        []string    // every outside image that is read
	Starts       []string    // the bases and named contexts that a FROM names
	Frontend     string      // the image that `# syntax` names
	Contexts     []string    // the named contexts that are read
	Root         string      // the base or named context that the target is built on; empty for scratch
	Unkeyed      []string    // those of Options.Unkeyed that the build uses
	Runs         int         // the RUN steps whose layers are in the image
	Chain        []StageName // the stages whose layers are in the image, the lowest first
	Notes        []string    // where the analysis had to count more files or stages, and what it cannot pin

	Platforms   map[string]string // of the bases whose FROM has --platform; it may be BuildersPlatform
	Dockerfile  []byte            // for the builder, with the other stages emptied
	BuilderArgs map[string]string // those of Options.Args that the builder gets
	Bundle      *Bundle           // the whole build, if it is simple enough to need no builder

	name    string // of the Dockerfile
	sources []source
}

// BuildersPlatform stands for the platform of whichever machine builds.
const BuildersPlatform = "local"

// Words is an instruction or a directive in canonical form.
type Words []string

// Arg is the value in effect of a build arg.
type Arg struct {
	Name   string
	Values []string // "=VALUE" or "unset"; one for each use, unless all are the same
}

// analyzer holds the state of one analysis.
type analyzer struct {
	result  *Analysis
	file    *dockerfile
	options Options           // with the values of unkeyed args hidden
	given   map[string]string // Options.Args with their real values

	globals    variables           // the predefined args, and those declared before the first FROM
	globalDeps map[string][]string // the args that each global's default refers to
	argValues  map[string][]string // the value of each arg at each use, as in Arg.Values

	cacheMounts []mountUse
}

// Analyze follows a Dockerfile from its target. It reads no files: see Analysis.Select.
func Analyze(options Options) (*Analysis, error) {
	a, _, err := analyze(options)
	if err != nil {
		return nil, err
	}
	return a.result, nil
}

// analyze also returns the target.
func analyze(options Options) (*analyzer, *stage, error) {
	file, err := parseDockerfile(options.Name, options.Dockerfile)
	if err != nil {
		return nil, nil, err
	}
	target, err := file.target(options.Target)
	if err != nil {
		return nil, nil, err
	}
	a := newAnalyzer(file, options)
	return a, target, a.follow(target)
}

func (a *analyzer) follow(target *stage) error {
	if err := a.readGlobals(cmp.Or(a.options.Target, target.Name, "default")); err != nil {
		return err
	}
	if err := a.reach(target, target.line()); err != nil {
		return err
	}
	a.readDirectives()
	a.useImplicitArgs()
	if err := a.checkEpoch(); err != nil {
		return err
	}
	a.finish(target)
	a.revealUnkeyed()
	return a.checkUnkeyedBases()
}

// IsDated reports whether the image's history has a fixed time in place of those at which its steps ran.
func (a *Analysis) IsDated() bool {
	return slices.ContainsFunc(a.Args, func(arg Arg) bool { return arg.Name == sourceDateEpoch })
}

func newAnalyzer(file *dockerfile, options Options) *analyzer {
	given := options.Args
	options.Args = hideUnkeyed(given, options.Unkeyed)
	return &analyzer{
		result:     &Analysis{name: file.name},
		file:       file,
		options:    options,
		given:      given,
		globalDeps: map[string][]string{},
		argValues:  map[string][]string{},
	}
}

// readDirectives records the parser directives, and the frontend that they name.
func (a *analyzer) readDirectives() {
	result := a.result
	var directiveParser parser.DirectiveParser
	directives, _ := directiveParser.ParseAll(a.file.text) // The file has parsed once already.
	for _, directive := range directives {
		// BuildKit accepts more forms of the syntax directive than ParseAll finds, so that one is read below.
		if directive.Name != "syntax" {
			result.Directives = append(result.Directives, Words{directive.Name, directive.Value})
		}
	}
	if frontend, value, _, ok := parser.DetectSyntax(a.file.text); ok {
		result.Directives = append(result.Directives, Words{"syntax", value})
		result.Frontend = frontend
		result.Bases = append(result.Bases, frontend)
	}
	slices.SortFunc(result.Directives, slices.Compare)
}

// finish fills in the rest of the result, once every stage that the target needs has been reached.
func (a *analyzer) finish(target *stage) {
	result := a.result
	numbers := numberReached(a.file.stages)
	result.Instructions = canonicalInstructions(a.file.stages, numbers)
	result.Target = numbers[target]
	result.Runs = target.runs()
	result.Chain = target.chain()
	result.Args = a.usedArgs()
	result.Bases = sortedSet(result.Bases)
	result.Starts = sortedSet(result.Starts)
	result.Contexts = sortedSet(result.Contexts)
	result.Notes = sortedSet(result.Notes)
	if base := target.root().base; base != scratch {
		result.Root = base
	}
	result.Dockerfile = a.file.reachedText()
	result.BuilderArgs = a.builderArgs()
	result.Bundle = a.bundle(target)
}

func (a *analyzer) notef(line int, format string, args ...any) {
	note := fmt.Sprintf("%s:%d: %s", a.file.name, line, fmt.Sprintf(format, args...))
	a.result.Notes = append(a.result.Notes, note)
}

// sortedSet returns the items sorted, without duplicates.
func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
