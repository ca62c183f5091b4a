//go:build testbed && (interop || demo || real)

package recipes_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/internal/testbed"
)

// project is a user's repository on a machine with an engine, and the registry that it publishes to.
type project struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
}

func newProject(t *testing.T, registrySettings ...string) *project {
	t.Helper()
	p := &project{Machine: testbed.NewMachine(t).With(testbed.SharedEngine(t)), t: t, registry: testbed.StartRegistry(t, registrySettings...)}
	p.Setenv("IMGKEY_REGISTRY", p.registry.Host+"/ci")
	p.Git("init", "-q")
	return p
}

// withoutEngine returns a second machine on the same checkout, with an empty cache and no Docker.
func (p *project) withoutEngine() *testbed.Machine {
	m := testbed.NewMachine(p.t).In(p.Dir)
	m.Setenv("IMGKEY_REGISTRY", p.registry.Host+"/ci")
	return m
}

// onEmptyRunner returns the same checkout on a machine with an empty cache folder and a new builder.
func (p *project) onEmptyRunner() *project {
	runner := &project{Machine: p.In(p.Dir), t: p.t, registry: p.registry}
	runner.Setenv("IMGKEY_CACHE_DIR", p.t.TempDir())
	runner.StartBuildKit()
	return runner
}

// base pushes a base image to the project's registry.
func (p *project) base(stage string) string {
	p.t.Helper()
	return pushBase(p.t, p.registry, stage)
}

// edit replaces text that the file must have.
func (p *project) edit(file, old, replacement string) {
	p.t.Helper()
	content := testbed.Read(p.t, p.Dir, file)
	if !strings.Contains(content, old) {
		p.t.Fatalf("%s lacks %q", file, old)
	}
	p.Write(testbed.Files{file: strings.ReplaceAll(content, old, replacement)})
}

// resolve uses the host's network, since the test bed's engines have no other.
func (p *project) resolve(args ...string) testbed.Result {
	p.t.Helper()
	return p.Imgkey(append([]string{"resolve", "--json", "--network", "host"}, args...)...)
}

// missing lists the images, parents included, that resolving the named ones would build.
func (p *project) missing(images ...string) []string {
	p.t.Helper()
	return withStatus(p.Imgkey(append([]string{"plan", "--json"}, images...)...).Images(), "miss")
}

// inside returns what a script prints in a container of the image.
func (p *project) inside(ref, script string) string {
	p.t.Helper()
	return p.Docker("run", "--rm", "--network", "none", ref, "bash", "-euo", "pipefail", "-c", script)
}

// exported lists the files of an image, as a job with no engine gets them.
func (p *project) exported(image string) []string {
	p.t.Helper()
	dir := filepath.Join(p.t.TempDir(), "out")
	m := p.withoutEngine()
	m.Imgkey("export", image, "-o", dir).OK()
	return strings.Fields(m.Output("find", dir, "-mindepth", "1", "-printf", "%P\n"))
}

func withStatus(images []testbed.Image, status string) []string {
	var names []string
	for _, image := range images {
		if image.Status == status {
			names = append(names, image.Name)
		}
	}
	slices.Sort(names)
	return names
}

func refOf(t *testing.T, images []testbed.Image, name string) string {
	t.Helper()
	i := slices.IndexFunc(images, func(image testbed.Image) bool { return image.Name == name })
	if i < 0 {
		t.Fatalf("no %s among %+v", name, images)
	}
	return images[i].Ref
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func lines(each ...string) string { return strings.Join(each, "\n") }
