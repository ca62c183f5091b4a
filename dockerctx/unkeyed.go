package dockerctx

import (
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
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

// checkUnkeyedBases refuses a build that starts from other images or contexts once the values are known.
func (a *analyzer) checkUnkeyedBases(given map[string]string) error {
	if a.Unkeyed == nil {
		return nil
	}
	plain := a.options
	plain.Args, plain.Unkeyed = given, nil
	known, err := Analyze(plain)
	if err == nil && (!slices.Equal(known.Bases, a.Bases) || !slices.Equal(known.Contexts, a.Contexts)) {
		return fault.Invalid("%s: one of %s chooses an image to build on, so it must be in the key: take it out of `unkeyed-args`", a.name, strings.Join(a.Unkeyed, ", "))
	}
	return err
}
