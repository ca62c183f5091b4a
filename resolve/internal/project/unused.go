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
func (p *Project) Unused(targets []target.Target) []string {
	var warnings []string
	used := map[string]string{}
	var declared []string
	for _, t := range target.WithAncestors(targets) {
		for _, b := range t.Recipe.Builds {
			maps.Copy(used, b.Analysis.BuilderArgs)
			for _, arg := range b.Analysis.Args {
				declared = append(declared, arg.Name)
			}
			if p.adopted.images[t.Name].File == "" {
				warnings = append(warnings, unusedContexts(b)...)
			}
		}
	}
	slices.Sort(declared)
	for name := range p.Flags.Args {
		if _, isUsed := used[name]; !isUsed && len(targets) > 0 {
			warnings = append(warnings, "no stage that is built uses --build-arg "+name+nearest(name, declared))
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func unusedContexts(b target.Build) []string {
	var warnings []string
	for name := range b.Options.Contexts {
		if !slices.Contains(b.Analysis.Contexts, name) && !mentions(b.Options.Dockerfile, name) {
			hint := nearest(name, b.Analysis.Bases)
			warnings = append(warnings, fmt.Sprintf("%s does not use the context %s%s", b.Options.Name, name, hint))
		}
	}
	return warnings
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
