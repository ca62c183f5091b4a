//go:build bench

package bench_test

import (
	"fmt"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const zstdPush = "--output=type=registry,compression=zstd,oci-mediatypes=true,name="

// buildInEngine returns a machine whose engine has the image, unpublished, and a tag of it for docker to push.
func (p *project) buildInEngine() (m *testbed.Machine, engine *testbed.Engine, ref string) {
	engine = testbed.StartEngine(p.b, testbed.Docker26)
	m, ref = p.In(p.Dir).With(engine), p.registry.Host+"/docker/ci:1"
	m.Docker("pull", p.registry.Host+"/base:1") // So that docker knows where to mount the base from.
	m.Docker("tag", m.Output("imgkey", "resolve", "--no-push", p.at("plain")), ref)
	fmt.Printf("  the image: %s in %s files\n", m.Docker("images", "--format", "{{.Size}}", ref),
		m.Docker("run", "--rm", "--network=none", ref, "sh", "-c", "find / -xdev -type f | wc -l"))
	return m, engine, ref
}

func BenchmarkPublishFromTheEngine(b *testing.B) {
	p := newProject(b)
	m, engine, gzipped := p.buildInEngine()
	peer := timed(func() { m.Docker("push", gzipped) })
	ours, megabytes, result := measured(m, "resolve", p.at("plain"))
	compare("publish from the engine / docker push", ours, peer, peak(megabytes),
		fmt.Sprintf("%.0f MB / %.0f MB", p.megabytes(result.Stdout), p.megabytes(gzipped)))
	ours, megabytes, _ = measuredUnder(engine.Hidden(), m, "resolve", p.at("saved"))
	compare("the same through the engine's API, as for a user who is not root", ours, peer, peak(megabytes))
	p.configure("delta")
	ours, megabytes, _ = measured(m, "resolve", p.at("delta"))
	compare("publish with layers: delta, packed afresh / docker push", ours, peer, peak(megabytes))
}

// Each contender gets a build of its own, since BuildKit keeps the work of an export for the next one.
func BenchmarkPublishFromBuildKit(b *testing.B) {
	p := newProject(b)
	p.StartBuildKit()
	p.buildx("--output=type=cacheonly")
	peer := timed(func() { p.buildx(zstdPush + p.registry.Host + "/buildkit/ci:1") })
	p.Docker("buildx", "prune", "--all", "--force")
	p.buildx("--output=type=cacheonly")
	ours, megabytes, _ := measured(p.Machine, "resolve", p.at("plain"))
	compare("publish from buildkitd / BuildKit's own zstd push", ours, peer, peak(megabytes))
}
