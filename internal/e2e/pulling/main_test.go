//go:build testbed

// Package pulling_test covers what is published, and how it gets into an engine.
package pulling_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// project is a checkout on a machine with the shared engine, whose registry is behind a proxy.
type project struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
	proxy    *testbed.Proxy
	base     string
}

// newProject commits an image `ci` with these settings, whose Dockerfile goes on from busybox with steps.
func newProject(t *testing.T, settings, steps string) *project {
	t.Helper()
	p := &project{Machine: testbed.NewMachine(t).With(testbed.SharedEngine(t)), t: t, registry: testbed.StartRegistry(t)}
	p.proxy = testbed.StartProxy(t, p.registry)
	p.base = strings.Replace(p.registry.PushBusybox(t), p.registry.Host, p.proxy.Host, 1)
	p.Commit(testbed.Files{
		"imgkey.yaml":           "registry: " + p.proxy.Host + "/team\nimages:\n  ci: {network: none, " + settings + "}\n",
		".ci/docker/Dockerfile": "FROM " + p.base + "\n" + steps,
		".ci/docker/pin":        "1",
	})
	return p
}

func (p *project) build(flags ...string) testbed.Image {
	p.t.Helper()
	return p.Imgkey(append([]string{"resolve", "--json"}, flags...)...).Is("built")
}

// runner returns another machine with the same checkout, an empty cache, and an empty engine.
func (p *project) runner(kind testbed.EngineKind) *testbed.Machine {
	p.t.Helper()
	return testbed.NewMachine(p.t).With(testbed.StartEngine(p.t, kind)).In(p.Dir)
}

func (p *project) layers(ref string) []v1.Descriptor {
	p.t.Helper()
	var manifest v1.Manifest
	testbed.Check(p.t, json.Unmarshal([]byte(p.Output("crane", "manifest", ref)), &manifest))
	return manifest.Layers
}

// requests counts the requests since the last call that hold all of the words.
func (p *project) requests(words ...string) (n int) {
next:
	for _, request := range p.proxy.Requests() {
		for _, word := range words {
			if !strings.Contains(request, word) {
				continue next
			}
		}
		n++
	}
	return n
}

func shell(m *testbed.Machine, image, script string) string {
	return m.Docker("run", "--rm", "--network=none", "--pull=never", image, "sh", "-c", script)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
