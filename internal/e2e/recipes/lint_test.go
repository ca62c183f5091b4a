//go:build testbed

package recipes_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestRecipesPassTheLinters(t *testing.T) {
	t.Parallel()
	for _, recipe := range []string{"ci-image", "torch", "xla"} {
		t.Run(recipe, func(t *testing.T) {
			m := testbed.NewMachine(t)
			m.Git("init", "-q")
			m.Imgkey("init", "--recipe", recipe).OK()
			// Both fail when they are given nothing to check.
			m.Output("actionlint")
			m.Output("shellcheck", strings.Fields(m.Output("find", ".ci", "-type", "f", "-perm", "-u+x"))...)
		})
	}
}
