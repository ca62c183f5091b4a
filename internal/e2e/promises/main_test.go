//go:build testbed

// Package promises_test runs ordinary sequences of commands against the rules of docs/how-it-works/architecture.md.
package promises_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type files = testbed.Files

// project is a checkout on a machine with an engine, and its registry.
type project struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
	base     string
}

// newProject commits files in which BASE stands for a small base image. Its Dockerfile copies the file `version`.
func newProject(t *testing.T, given files) project {
	t.Helper()
	t.Parallel()
	registry := testbed.StartRegistry(t)
	p := project{testbed.NewMachine(t).With(testbed.SharedEngine(t)), t, registry, registry.PushBusybox(t)}
	p.Setenv("IMGKEY_REGISTRY", registry.Host+"/team")
	p.Write(files{"imgkey.yaml": "images: {ci: {network: host}}", ".ci/docker/version": "one " + registry.Host})
	p.write(files{".ci/docker/Dockerfile": "FROM BASE\nCOPY version /\n"})
	p.write(given)
	p.Commit(nil)
	return p
}

func (p project) write(given files) {
	p.t.Helper()
	for name, content := range given {
		p.Write(files{name: strings.ReplaceAll(content, "BASE", p.base)})
	}
}

// elsewhere returns a clone on a machine with an empty cache.
func (p project) elsewhere() project {
	p.t.Helper()
	other := p
	other.Machine = testbed.NewMachine(p.t).With(testbed.SharedEngine(p.t))
	other.Setenv("IMGKEY_REGISTRY", p.registry.Host+"/team")
	other.Git("clone", "-q", p.Dir, ".")
	return other
}

func (p project) resolve(args ...string) testbed.Result {
	p.t.Helper()
	return p.Imgkey(append([]string{"resolve", "--json"}, args...)...)
}

// file reads a file of the image that the registry has.
func (p project) file(ref, name string) string {
	p.t.Helper()
	return p.Sh("crane export " + ref + " - | tar -xO " + name)
}

func (p project) has(ref string) bool { return p.Run("crane", "digest", ref).Code == 0 }

func (p project) tag(name string) string { return p.registry.Host + "/team/ci:" + name }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func lacks(t *testing.T, text, phrase string) {
	t.Helper()
	if strings.Contains(text, phrase) {
		t.Errorf("%q is in:\n%s", phrase, text)
	}
}
