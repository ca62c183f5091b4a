//go:build bench

package bench_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// BenchmarkPull follows one large image through cold pulls and five changes. It deletes each engine as soon as
// its figure is taken, and still needs about 60 GB of disk.
func BenchmarkPull(b *testing.B) {
	p := newProject(b)
	m, engine, gzipped := p.buildInEngine()
	m.Docker("push", gzipped)
	m.Imgkey("resolve", p.at("plain")).OK()
	p.configure("delta")
	delta := m.Output("imgkey", "resolve", p.at("delta"))
	engine.Stop()
	p.change(p.pullCold(gzipped), delta)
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
	var peerPull time.Duration
	for n, requirement := range []string{"pandas", "requests", "rich", "hypothesis", "tqdm"} {
		p.requirements = append(p.requirements, requirement)
		p.configure("delta")
		if n == 0 {
			peerPull = p.asBuilt(peerRunner)
		}
		if n == 0 || n == 4 {
			p.Docker("buildx", "prune", "--all", "--force")
		}
		p.buildx("--output=type=cacheonly")
		publishing, megabytes, result := measured(p.Machine, "resolve", p.at("delta"))
		added, whole := p.megabytes(result.Stdout, p.layers(previous)...), p.megabytes(result.Stdout)
		previous = result.Stdout
		compare(fmt.Sprintf("docker pull after change %d, %s / of the image as built", n+1, requirement),
			timed(func() { runner.Docker("pull", previous) }), peerPull,
			fmt.Sprintf("%.1f MB of %.0f MB = %.1f%%, published in %.0fs", added, whole, 100*added/whole, publishing.Seconds()), peak(megabytes))
	}
	countBytecode(runner, previous, "the last delta")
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

// asBuilt times a pull of the image as BuildKit pushes it, by a runner that has the image before the change.
func (p *project) asBuilt(runner *testbed.Machine) time.Duration {
	ref := p.registry.Host + "/buildkit/ci:1"
	p.StartBuildKit()
	p.buildx(zstdPush + ref)
	defer runner.Docker("image", "prune", "--all", "--force")
	defer countBytecode(runner, ref, "the image as built")
	return timed(func() { runner.Docker("pull", ref) })
}

func countBytecode(runner *testbed.Machine, ref, what string) {
	imports := runner.Run("docker", "run", "--rm", "--network=none", ref, "python", "-v", "-c", "import pandas").OK().Stderr
	fmt.Printf("  importing pandas from %s: %d .pyc files valid, stale: %q\n", what, strings.Count(imports, ".pyc matches"),
		regexp.MustCompile(`bytecode is stale.*`).FindAllString(imports, -1))
}
