package dockerctx

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
)

// copyFrom follows the --from of a COPY, which alone may also be a stage's number.
func (a *analyzer) copyFrom(current step, from string, sources []source) error {
	index, err := strconv.Atoi(from)
	if err != nil {
		return a.readFrom(current, from, sources)
	}
	if index < 0 || index >= len(a.file.stages) {
		return a.file.errorf(current.line(), "there is no stage %d: stages are counted from 0", index)
	}
	return a.readStage(current, from, a.file.stages[index])
}

// readFrom records that a step reads sources from the stage, named context or image that from names.
func (a *analyzer) readFrom(current step, from string, sources []source) error {
	if strings.Contains(from, "$") {
		return a.file.errorf(current.line(),
			"from=%s: BuildKit expands no variables here; add a stage `FROM %s AS name` and use its name", from, from)
	}
	if other := a.file.stageNamed(from); other != nil {
		return a.readStage(current, from, other)
	}
	return a.readOutside(from, sources)
}

// readStage records that a step reads from another stage, which it calls from. All of that stage counts.
func (a *analyzer) readStage(current step, from string, other *stage) error {
	current.stages[from] = other
	return a.reach(other, current.line())
}

// readOutside records a read from a named context or an outside image.
func (a *analyzer) readOutside(from string, sources []source) error {
	if context, ok := a.namedContext(from); ok {
		a.result.Contexts = append(a.result.Contexts, context)
		a.readContext(context, sources)
		return nil
	}
	if from == scratch || len(sources) == 0 {
		return nil
	}
	if _, err := reference.ParseNormalizedNamed(from); err != nil {
		return a.file.errorf(sources[0].line, "%q is not a stage, a named context or an image (%v)", from, err)
	}
	a.result.Bases = append(a.result.Bases, from)
	return nil
}

// readContext records the paths that the build reads from a context.
func (a *analyzer) readContext(context string, sources []source) {
	for _, src := range sources {
		src.context = context
		a.result.sources = append(a.result.sources, src)
	}
}

// namedContext finds the context that stands for a name. As in BuildKit, alpine:latest and alpine are one name.
func (a *analyzer) namedContext(name string) (string, bool) {
	if name == scratch {
		return "", false
	}
	if _, exact := a.options.Contexts[name]; exact {
		return name, true
	}
	for _, context := range slices.Sorted(maps.Keys(a.options.Contexts)) {
		if ContextName(context) == ContextName(name) {
			return context, true
		}
	}
	return "", false
}

// ContextName returns the one spelling that BuildKit has for the name of a context or image.
func ContextName(name string) string {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return name
	}
	return strings.TrimSuffix(reference.FamiliarString(named), ":latest")
}
