//go:build testbed

package keys_test

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/testbed"
)

type with = map[string]string

// composite is as much of an action as ours use.
type composite struct {
	Inputs  map[string]struct{ Default string }
	Outputs map[string]struct{ Value string }
	Runs    struct {
		Steps []struct {
			ID, Shell, Run string
			Env            map[string]string
		}
	}
}

func readAction(t *testing.T, dir string) (action composite) {
	t.Helper()
	testbed.Check(t, yaml.Unmarshal([]byte(testbed.Read(t, testbed.Root(), dir, "action.yml")), &action))
	return action
}

// step is how a use of an action ended.
type step struct {
	testbed.Result
	outputs       map[string]string
	summary, path string
}

// use runs an action's steps as GitHub's runner does: an expression is replaced by its text wherever it stands.
func use(t *testing.T, m *testbed.Machine, dir string, inputs with) (s step) {
	t.Helper()
	action, temp := readAction(t, dir), t.TempDir()
	known := map[string]string{"github.event.repository.name": "repo"}
	for name, input := range action.Inputs {
		known["inputs."+name] = input.Default
	}
	for name, value := range inputs {
		if _, declared := action.Inputs[name]; !declared {
			t.Fatalf("the action has no input %s", name)
		}
		known["inputs."+name] = value
	}
	evaluate := func(text string) string {
		return regexp.MustCompile(`\$\{\{.*?}}`).ReplaceAllStringFunc(text, func(expression string) string {
			first, second, _ := strings.Cut(strings.Trim(expression, "${ }"), " || ")
			return cmp.Or(known[first], known[second])
		})
	}
	testbed.Write(t, temp, files{"path": "", "summary": ""})
	path := m.Output("/usr/bin/printenv", "PATH")
	for _, declared := range action.Runs.Steps {
		testbed.Write(t, temp, files{"output": "", "script": evaluate(declared.Run)})
		job := m.In(m.Dir)
		for name, value := range (with{
			"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": filepath.Join(testbed.Root(), dir), "RUNNER_TEMP": temp,
			"GITHUB_OUTPUT": temp + "/output", "GITHUB_PATH": temp + "/path", "GITHUB_STEP_SUMMARY": temp + "/summary",
			"PATH": strings.TrimPrefix(s.path+":"+path, ":"),
		}) {
			job.Setenv(name, value)
		}
		for name, value := range declared.Env {
			job.Setenv(name, evaluate(value))
		}
		s.Result = job.Run(declared.Shell, "--noprofile", "--norc", "-eo", "pipefail", temp+"/script")
		for name, value := range readOutputs(testbed.Read(t, temp, "output")) {
			known["steps."+declared.ID+".outputs."+name] = value
		}
		if s.path = strings.TrimSpace(testbed.Read(t, temp, "path")); s.Code != 0 {
			break
		}
	}
	s.outputs, s.summary = map[string]string{}, testbed.Read(t, temp, "summary")
	for name, output := range action.Outputs {
		s.outputs[name] = evaluate(output.Value)
	}
	return s
}

// readOutputs reads NAME=VALUE lines and NAME<<END blocks.
func readOutputs(text string) map[string]string {
	outputs := map[string]string{}
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		name, value, _ := strings.Cut(line, "=")
		if block, end, isBlock := strings.Cut(name, "<<"); isBlock {
			name = block
			value, rest, _ = strings.Cut(rest, "\n"+end+"\n")
		}
		outputs[name], text = value, rest
	}
	return outputs
}
