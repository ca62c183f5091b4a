package dockerctx

import (
	"maps"
	"slices"
)

// withUnknown hides the values of unkeyed args. A path that holds one then stands for all that it could mean, and a base
// that does is refused, so no file or base can depend on such a value unseen.
func withUnknown(args map[string]string, unkeyed []string) map[string]string {
	hidden := map[string]string{}
	maps.Copy(hidden, args)
	for _, name := range unkeyed {
		hidden[name] = unknown
	}
	return hidden
}

// revealUnkeyed gives the builder the real values.
func (a *analyzer) revealUnkeyed(given map[string]string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(a.options.Unkeyed))) {
		if _, used := a.BuilderArgs[name]; !used {
			continue
		}
		a.Unkeyed, a.Bundle = append(a.Unkeyed, name), nil
		if value, set := given[name]; set {
			a.BuilderArgs[name] = value
		} else {
			delete(a.BuilderArgs, name)
		}
	}
}
