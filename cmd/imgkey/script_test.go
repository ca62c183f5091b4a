package main

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"imgkey": main}) }

// TestScripts runs the transcripts in testdata/script. They have no engine and no registry.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "../../testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("IMGKEY_CACHE_DIR", env.WorkDir+"/.cache")
			env.Setenv("DOCKER_HOST", "unix://"+env.WorkDir+"/no-engine")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is `exits CODE PROGRAM ARGS...`.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if failed, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		code = failed.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit %d, want %s", code, args[0])
	}
}

func TestEveryCommandHasAnExampleOfItself(t *testing.T) {
	for _, command := range newApp().VisibleCommands() {
		if _, example, _ := strings.Cut(command.Description, "Example:"); !strings.Contains(example, "imgkey "+command.Name) {
			t.Errorf("%s has the example %q", command.Name, example)
		}
	}
}
