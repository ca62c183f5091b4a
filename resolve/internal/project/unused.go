package project

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Unused says which --build-arg no target reads, and which named context its Dockerfile never mentions. Args of the
// config are often shared by images that each read a few, so they are not judged, and nor are other tools' files.
func (p *Project) Unused(targets []target.Target) (warnings []string) {
	args, declared := map[string]string{}, map[string]bool{}
	for _, t := range target.WithAncestors(targets) {
		for _, b := range t.Recipe.Builds {
			maps.Copy(args, b.Analysis.BuilderArgs)
			for _, arg := range b.Analysis.Args {
				declared[arg.Name] = true
			}
			for name := range b.Options.Contexts {
				if p.adopted.images[t.Name].File == "" && !slices.Contains(b.Analysis.Contexts, name) && !mentions(b.Options.Dockerfile, name) {
					warnings = append(warnings, fmt.Sprintf("%s does not use the context %s%s", b.Options.Name, name, nearest(name, b.Analysis.Bases)))
				}
			}
		}
	}
	for name := range p.Flags.Args {
		if _, used := args[name]; !used && len(targets) > 0 {
			warnings = append(warnings, fmt.Sprintf("no stage that is built uses --build-arg %s%s", name, nearest(name, slices.Sorted(maps.Keys(declared)))))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func mentions(dockerfile []byte, context string) bool {
	context = dockerctx.ContextName(context)
	words := strings.FieldsFunc(string(dockerfile), func(r rune) bool { return strings.ContainsRune(" \t\r\n=,\"", r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(word, context) && dockerctx.ContextName(word) == context
	})
}

func nearest(name string, choices []string) string {
	if choice := ui.Nearest(name, choices); choice != "" {
		return ": did you mean " + choice + "?"
	}
	return ""
}
