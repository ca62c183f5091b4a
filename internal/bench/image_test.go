//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// BenchmarkImage follows one large image through its life. Its steps share what they publish, and delete each
// engine as soon as its figure is taken. It needs about 40 GB of disk.
func BenchmarkImage(b *testing.B) {
	p := newProject(b)
	gzipped, delta := p.publish()
	peer := p.pullCold(gzipped)
	p.change(peer, delta)
}

// publish builds the image in an engine, and has docker and imgkey publish it from there.
func (p *project) publish() (gzipped, delta string) {
	engine := testbed.StartEngine(p.b, testbed.Docker26)
	defer engine.Stop()
	m := p.In(p.Dir).With(engine)
	gzipped = p.registry.Host + "/docker/ci:1"
	m.Docker("pull", p.registry.Host+"/base:1") // So that docker knows where to mount the base from.
	m.Docker("tag", m.Output("imgkey", "resolve", "--no-push", p.at("plain")), gzipped)
	fmt.Printf("  the image: %s in %s files\n", m.Docker("images", "--format", "{{.Size}}", gzipped),
		m.Docker("run", "--rm", "--network=none", gzipped, "sh", "-c", "find / -xdev -type f | wc -l"))

	peer := timed(func() { m.Docker("push", gzipped) })
	ours, megabytes, result := measured(m, "resolve", p.at("plain"))
	compare("publish from the engine / docker push", ours, peer, peak(megabytes),
		fmt.Sprintf("%.0f MB / %.0f MB", p.megabytes(result.Stdout), p.megabytes(gzipped)))
	ours, megabytes, _ = measuredUnder(engine.Hidden(), m, "resolve", p.at("saved"))
	compare("the same through the engine's API, as for a user who is not root", ours, peer, peak(megabytes))
	p.configure("delta")
	ours, megabytes, result = measured(m, "resolve", p.at("delta"))
	compare("publish with layers: delta, packed afresh / docker push", ours, peer, peak(megabytes), fmt.Sprintf("%.0f MB", p.megabytes(result.Stdout)))
	return gzipped, result.Stdout
}

// pullCold returns a runner that has the gzip image.
func (p *project) pullCold(gzipped string) *testbed.Machine {
	proxy := testbed.StartProxy(p.b, p.registry)
	proxy.Inject(throttled(20e6, 20*time.Millisecond))
	var peerRunner *testbed.Machine
	var peerEngine *testbed.Engine
	for _, link := range []struct{ name, host string }{{"20 MB/s and 20 ms", proxy.Host}, {"loopback", p.registry.Host}} {
		if peerEngine != nil {
			peerEngine.Stop()
		}
		peerRunner, peerEngine = p.runner()
		peer := timed(func() { peerRunner.Docker("pull", strings.Replace(gzipped, p.registry.Host, link.host, 1)) })
		for _, part := range []string{"plain", "delta"} {
			runner, engine := p.runner()
			ours, megabytes, _ := measured(runner, "pull", "--registry="+link.host+"/"+part)
			compare("cold imgkey pull, "+link.name+", "+part+" / docker pull", ours, peer, peak(megabytes))
			if link.host == p.registry.Host && part == "plain" {
				times := medians(21, func() { runner.Imgkey("pull", p.at(part)).OK() }, func() { peerRunner.Docker("pull", gzipped) })
				compare("imgkey pull with the image present / docker pull", times[0], times[1])
			}
			engine.Stop()
		}
	}
	return peerRunner
}

// change adds five requirements, one at a time. The first and the last are built with no cache, as in CI;
// the three between use the builder's cache, to save time.
func (p *project) change(peerRunner *testbed.Machine, previous string) {
	runner, engine := p.runner()
	runner.Docker("pull", previous)
	var peerPull, peerPush time.Duration
	for n, requirement := range []string{"pandas", "requests", "rich", "hypothesis", "tqdm"} {
		p.requirements = append(p.requirements, requirement)
		p.configure("delta")
		if n == 0 {
			peerPush, peerPull = p.asBuilt(peerRunner)
		}
		if n == 0 || n == 4 {
			p.Docker("buildx", "prune", "--all", "--force")
		}
		p.buildx("--output=type=cacheonly")
		if n == 0 {
			p.configure("as-built")
			ours, megabytes, _ := measured(p.Machine, "resolve", p.at("remote"))
			compare("publish from buildkitd / BuildKit's own zstd push", ours, peerPush, peak(megabytes))
			p.configure("delta")
		}
		publishing, megabytes, result := measured(p.Machine, "resolve", p.at("delta"))
		added, whole := p.megabytes(result.Stdout, p.layers(previous)...), p.megabytes(result.Stdout)
		previous = result.Stdout
		compare(fmt.Sprintf("docker pull after change %d, %s / of the image as built", n+1, requirement),
			timed(func() { runner.Docker("pull", previous) }), peerPull,
			fmt.Sprintf("%.1f MB of %.0f MB = %.1f%%, published in %.0fs", added, whole, 100*added/whole, publishing.Seconds()), peak(megabytes))
	}
	imports := runner.Run("docker", "run", "--rm", "--network=none", previous, "python", "-v", "-c", "import pandas, tqdm").OK().Stderr
	fmt.Printf("  importing pandas from the last delta: %d .pyc files valid, %d stale\n", strings.Count(imports, ".pyc matches"), strings.Count(imports, "bytecode is stale"))
	engine.Stop()

	cold := func(ref string) time.Duration {
		runner, engine := p.runner()
		defer engine.Stop()
		return timed(func() { runner.Docker("pull", ref) })
	}
	afresh := p.Output("imgkey", "resolve", p.at("afresh"))
	compare("cold docker pull after five changes / of a fresh pack", cold(previous), cold(afresh),
		fmt.Sprintf("%.0f MB / %.0f MB", p.megabytes(previous), p.megabytes(afresh)))
}

// asBuilt builds for the peer alone, since BuildKit keeps the work of an export for the next one.
// It times BuildKit's own push, and a pull of that by a runner that has the image before the change.
func (p *project) asBuilt(runner *testbed.Machine) (push, pull time.Duration) {
	ref := p.registry.Host + "/buildkit/ci:1"
	p.StartBuildKit()
	p.buildx("--output=type=cacheonly")
	push = timed(func() { p.buildx("--output=type=registry,compression=zstd,oci-mediatypes=true,name=" + ref) })
	return push, timed(func() { runner.Docker("pull", ref) })
}
