// Package keys_test runs imgkey as its users do, to check keys, build scripts, plans, init and the action.
package keys_test

import (
	"os"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type files = testbed.Files

// inFolder moves files into the default context.
func inFolder(given files) files {
	moved := files{}
	for name, content := range given {
		moved[path.Join(".ci/docker", name)+name[len(strings.TrimSuffix(name, "/")):]] = content
	}
	return moved
}

// project returns a machine whose default context holds the files.
func project(t *testing.T, context files) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t)
	m.Write(inFolder(context))
	return m
}

func keyed(m *testbed.Machine, args ...string) testbed.Image {
	return m.Imgkey(append([]string{"key", "--json"}, args...)...).Is("")
}

func keyOf(m *testbed.Machine, args ...string) string { return keyed(m, args...).Key }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func differ(t *testing.T, what, before, after string) {
	t.Helper()
	if before == after {
		t.Errorf("%s is still %s", what, after)
	}
}

func holds(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func lacks(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("%q is in:\n%s", phrase, text)
		}
	}
}
