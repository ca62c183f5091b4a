//go:build testbed

package pulling_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// bigThenPin makes a large layer, and above it a small one that changes with the pin.
const bigThenPin = "RUN head -c 3000000 /dev/urandom >/big && sha256sum /big >/sum\nCOPY pin /pin\n"

// builder is a machine whose own engine builds the project's images, and so has never pulled their layers.
type builder struct {
	*testbed.Machine
	project *project
	command string // docker or podman
}

func dockerBuilder(p *project, kind testbed.EngineKind) builder {
	p.t.Helper()
	m := p.runner(kind)
	if kind == testbed.Docker20 {
		testbed.Check(p.t, os.RemoveAll(m.Home+"/.docker"))
		m.Setenv("PATH", filepath.Dir(testbed.Binary())+":/usr/bin:/bin")
	}
	return builder{Machine: m, project: p, command: "docker"}
}

func podmanBuilder(p *project) builder {
	p.t.Helper()
	m := testbed.NewMachine(p.t).WithPodman(false)
	m.Trust(&testbed.Registry{Host: p.proxy.Host})
	return builder{Machine: m.In(p.Dir), project: p, command: testbed.Tools(p.t) + "/podman/bin/podman"}
}

// publish commits files, and builds and publishes the image. It returns the reference.
func (b builder) publish(files testbed.Files) string {
	b.project.t.Helper()
	b.project.Commit(files)
	return b.Imgkey("resolve", "--json").Is("built").Ref
}

// remove deletes an image from the engine, under all its names.
func (b builder) remove(ref string) {
	b.project.t.Helper()
	id := b.Output(b.command, "inspect", "--format", "{{.Id}}", ref)
	b.Output(b.command, "rmi", "--force", id)
}

// checkPull pulls an image of bigThenPin, and checks how often its large layer is fetched,
// and that the engine has all of it.
func (b builder) checkPull(ref, wantPin string, wantFetches int) {
	p := b.project
	p.t.Helper()
	big := p.layers(ref)[1].Digest.String()
	p.proxy.Requests()
	b.Imgkey("pull").Exits(0, "fetched")
	equal(p.t, "requests for the large layer", p.requests(big), wantFetches)

	output := b.Output(b.command, "run", "--rm", "--network=none", "--pull=never", ref,
		"sh", "-c", "sha256sum -c /sum && cat /pin")
	equal(p.t, "the container's output", output, "/big: OK\n"+wantPin)
	b.Output(b.command, "save", "--output", b.Home+"/saved.tar", ref)
	testbed.Check(p.t, os.Remove(b.Home+"/saved.tar"))
}

func TestPullSkipsLayersThatTheEngineBuilt(t *testing.T) {
	engines := map[string]func(*project) builder{
		"Docker 26":          func(p *project) builder { return dockerBuilder(p, testbed.Docker26) },
		"Docker 20.10":       func(p *project) builder { return dockerBuilder(p, testbed.Docker20) },
		"containerd's store": func(p *project) builder { return dockerBuilder(p, testbed.Docker26Containerd) },
		"Podman":             podmanBuilder,
		"Podman with Docker media types": func(p *project) builder {
			b := podmanBuilder(p)
			b.Setenv("IMGKEY_KEY_MODE", "git-tree")
			return b
		},
	}
	for name, start := range engines {
		t.Run(name, func(t *testing.T) {
			b := start(newProject(t, "", bigThenPin))
			b.publish(nil)
			second := b.publish(testbed.Files{".ci/docker/pin": "2"})
			b.remove(second)
			if b.command == "docker" {
				b.Docker("builder", "prune", "--all", "--force")
			}
			b.checkPull(second, "2", 0)
		})
	}
}

func TestPullSkipsLayersThatOnlyTheBuildCacheHas(t *testing.T) {
	b := dockerBuilder(newProject(t, "", bigThenPin), testbed.Docker26)
	ref := b.publish(nil)
	b.remove(ref)
	b.checkPull(ref, "1", 0)

	// Once the engine has lost them, they are fetched.
	b.remove(ref)
	b.Docker("builder", "prune", "--all", "--force")
	b.checkPull(ref, "1", 1)
}
