package dockerctx

import (
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// hideUnkeyed returns args with the values of the unkeyed ones unknown. A path that uses one then stands for
// all that it could mean, so no file can depend on such a value and be missing from the key.
func hideUnkeyed(args map[string]string, unkeyed []string) map[string]string {
	hidden := map[string]string{}
	maps.Copy(hidden, args)
	for _, name := range unkeyed {
		hidden[name] = unknown
	}
	return hidden
}

// revealUnkeyed gives the builder the real values of the unkeyed args that the build uses.
func (a *analyzer) revealUnkeyed() {
	result := a.result
	for _, name := range sortedSet(a.options.Unkeyed) {
		if _, isUsed := result.BuilderArgs[name]; !isUsed {
			continue
		}
		result.Unkeyed = append(result.Unkeyed, name)
		result.Bundle = nil // It was made without the real value.
		if value, ok := a.given[name]; ok {
			result.BuilderArgs[name] = value
		} else {
			delete(result.BuilderArgs, name)
		}
	}
}

// checkUnkeyedBases refuses a build that reads other images or contexts once the real values are known.
func (a *analyzer) checkUnkeyedBases() error {
	hidden := a.result
	if len(hidden.Unkeyed) == 0 {
		return nil
	}
	options := a.options
	options.Args = a.given
	options.Unkeyed = nil
	revealed, err := Analyze(options)
	if err != nil {
		return err
	}
	if !slices.Equal(revealed.Bases, hidden.Bases) || !slices.Equal(revealed.Contexts, hidden.Contexts) {
		return fault.Invalid("%s: one of %s chooses an image to build on, so it must be in the key: "+
			"take it out of `unkeyed-args`", a.file.name, strings.Join(hidden.Unkeyed, ", "))
	}
	return nil
}
