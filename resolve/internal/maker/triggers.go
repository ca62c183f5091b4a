package maker

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
)

// checkTriggers refuses a base whose ONBUILD instructions read something that the builder does not get. The key could
// not know of it, and BuildKit would go on without it in silence. It returns the args that they declare and the key
// lacks, to which nobody has given a value yet.
func checkTriggers(b target.Build, name string, inherited base.Inherited) (unkeyed []string, err error) {
	stage := "\nFROM scratch\n" + envInstructions(inherited)
	for _, trigger := range inherited.Triggers {
		stage += trigger + "\n"
		whole, err := analyzeWith(b, b.Options.Dockerfile, stage)
		if err != nil {
			return nil, fmt.Errorf("the base %s has `ONBUILD %s`, which cannot be checked: %w", name, trigger, err)
		}
		if why := whyNotKeyed(b, whole, stage); why != "" {
			return nil, fmt.Errorf("the base %s has `ONBUILD %s`, which reads %s", name, trigger, why)
		}
		unkeyed = argsBeyond(whole, b.Analysis)
	}
	return unkeyed, nil
}

// envInstructions sets the base's variables that its triggers mention.
func envInstructions(inherited base.Inherited) string {
	quote := strings.NewReplacer(`'`, `'"'"'`, "\n", " ")
	triggers := strings.Join(inherited.Triggers, "\n")
	var text strings.Builder
	for _, variable := range inherited.Env {
		name, value, _ := strings.Cut(variable, "=")
		if strings.Contains(triggers, "$"+name) || strings.Contains(triggers, "${"+name) {
			fmt.Fprintf(&text, "ENV %s='%s'\n", name, quote.Replace(value))
		}
	}
	return text.String()
}

// analyzeWith follows a stage that is added to a Dockerfile.
func analyzeWith(b target.Build, dockerfile []byte, stage string) (*dockerctx.Analysis, error) {
	options := b.Options
	options.Target = ""
	options.Dockerfile = slices.Concat(dockerfile, []byte(stage))
	return dockerctx.Analyze(options)
}

// whyNotKeyed says what the triggers read that is not staged, or nothing.
func whyNotKeyed(b target.Build, whole *dockerctx.Analysis, stage string) string {
	staged, err := analyzeWith(b, b.Analysis.Dockerfile, stage)
	sameStages := err == nil && reflect.DeepEqual(whole.Instructions, staged.Instructions)
	if !sameStages || hasMore(whole.Contexts, b.Analysis.Contexts) {
		return "a stage or context that is not in the key: " +
			"read it in the Dockerfile too, as with `RUN --mount=from=NAME,target=/mnt true`"
	}
	for _, arg := range argsBeyond(whole, b.Analysis) {
		if _, given := b.Options.Args[arg]; given {
			return fmt.Sprintf("the arg %s; that is not in the key: add `ARG %[1]s` to the stage", arg)
		}
	}
	isStaged := map[string]bool{}
	for _, file := range b.Selections[0].Files {
		isStaged[file.Path] = true
	}
	context := b.Contexts[0]
	context.MayLack = true // A file that does not exist at all is BuildKit's to report.
	read, err := whole.Select(context)
	if err != nil {
		return "what cannot be staged: " + err.Error()
	}
	for _, file := range read.Files {
		if !isStaged[file.Path] && file.Kind != dockerctx.Folder {
			return file.Path + "; that is not in the key, so it is not staged: list it under `include`"
		}
	}
	return ""
}

// argsBeyond returns the args that one analysis uses and another does not. The key's platform covers BuildKit's own.
func argsBeyond(a, other *dockerctx.Analysis) []string {
	var names []string
	for _, arg := range a.Args {
		used := slices.ContainsFunc(other.Args, func(known dockerctx.Arg) bool { return known.Name == arg.Name })
		if !used && !dockerctx.IsPredefined(arg.Name) {
			names = append(names, arg.Name)
		}
	}
	return names
}

// hasMore reports whether a list has an item that another lacks.
func hasMore(list, other []string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return !slices.Contains(other, item) })
}
