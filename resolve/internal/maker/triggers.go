package maker

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
)

// checkTriggers refuses a base whose ONBUILD instructions read something that the builder does not get. The key could
// not know of it, and BuildKit would go on without it in silence.
func checkTriggers(b target.Build, name string, inherited base.Inherited) error {
	for _, trigger := range inherited.Triggers {
		if why := whyNotKeyed(b, trigger); why != "" {
			return fmt.Errorf("the base %s has `ONBUILD %s`, which reads %s", name, trigger, why)
		}
	}
	return nil
}

// whyNotKeyed says what a trigger reads that is not staged, or nothing.
func whyNotKeyed(b target.Build, trigger string) string {
	analyze := func(dockerfile []byte) (*dockerctx.Analysis, error) {
		options := b.Options
		options.Target = ""
		options.Dockerfile = slices.Concat(dockerfile, []byte("\nFROM trigger.invalid/base\n"+trigger))
		return dockerctx.Analyze(options)
	}
	whole, err := analyze(b.Options.Dockerfile)
	if err != nil {
		return "" // BuildKit says what is wrong with it.
	}
	staged, err := analyze(b.Analysis.Dockerfile)
	if err != nil || !reflect.DeepEqual(whole.Instructions, staged.Instructions) || hasMore(whole.Contexts, b.Analysis.Contexts) {
		return "a stage or context that is not in the key: " +
			"read it in the Dockerfile too, as with `RUN --mount=from=NAME,target=/mnt true`"
	}
	if hasMore(whole.Notes, b.Analysis.Notes) {
		return "" // What it reads depends on the base's variables, which BuildKit will expand.
	}

	isStaged := map[string]bool{}
	for _, file := range b.Selections[0].Files {
		isStaged[file.Path] = true
	}
	read, _ := whole.Select(b.Contexts[0]) // A file that does not exist at all is BuildKit's to report.
	for _, file := range read.Files {
		if !isStaged[file.Path] && file.Kind != dockerctx.Folder {
			return file.Path + "; that is not in the key, so it is not staged: list it under `include`"
		}
	}
	return ""
}

// hasMore reports whether a list has an item that another lacks.
func hasMore(list, other []string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return !slices.Contains(other, item) })
}
