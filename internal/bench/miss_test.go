//go:build bench

package bench_test

import (
	"slices"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// builderKind is what a runner builds with.
type builderKind string

const (
	stockDocker    builderKind = "Docker"
	buildKit       builderKind = "BuildKit"
	stargzBuildKit builderKind = "BuildKit with stargz"
)

// onEmptyBuilder does some work on a machine with the checkout, an empty cache and an empty builder, and deletes those.
func (p *project) onEmptyBuilder(kind builderKind, work func(runner *project)) {
	p.b.Run(string(kind), func(b *testing.B) {
		runner := *p
		runner.Machine = testbed.NewMachine(b).In(p.Dir)
		switch kind {
		case stockDocker:
			runner.With(testbed.StartEngine(b, testbed.Docker26))
		case buildKit:
			runner.StartBuildKit()
		case stargzBuildKit:
			runner.StartBuildKit("--oci-worker-snapshotter=stargz")
		}
		work(&runner)
	})
}

// miss is the time and the memory from an empty builder to the published image.
type miss struct {
	took      time.Duration
	megabytes int
}

func (p *project) miss(kind builderKind, flags ...string) miss {
	var m miss
	p.onEmptyBuilder(kind, func(runner *project) {
		var result testbed.Result
		m.took, m.megabytes, result = measured(runner.Machine, append([]string{"resolve", "--json"}, flags...)...)
		result.Is("built")
	})
	return m
}

// require commits the requirements that the image starts with, and some more.
func (p *project) require(settings []string, more ...string) {
	p.requirements = slices.Concat(firstRequirements, more)
	p.configure("as-built", settings...)
	p.Commit(nil)
}

// BenchmarkMiss times a first build, and the build for one more requirement.
func BenchmarkMiss(b *testing.B) {
	p := newProject(b)
	for _, kind := range []builderKind{stockDocker, buildKit} {
		at := func(mode string) []string {
			return []string{"--build-cache=" + mode, p.at(map[builderKind]string{stockDocker: "d", buildKit: "b"}[kind] + mode)}
		}
		p.require(nil)
		off := p.miss(kind, at("off")...)
		for _, mode := range []string{"steps", "all"} {
			first := p.miss(kind, at(mode)...)
			compare(string(kind)+": a first build with "+mode+" / with off", first.took, off.took, peak(first.megabytes))
		}

		p.require(nil, "tqdm")
		ours := p.miss(kind, at("steps")...)
		compare(string(kind)+": one more requirement / with off", ours.took, p.miss(kind, at("off")...).took, peak(ours.megabytes))
		if kind == buildKit { // Docker's own builder cannot write such a cache.
			compare("BuildKit: the same / buildx with a registry cache, mode=max", ours.took, p.missWithBuildx())
		}
	}
}

func (p *project) missWithBuildx() time.Duration {
	repo := p.registry.Host + "/buildx/ci"
	var took time.Duration
	build := func(runner *project) {
		took = timed(func() {
			runner.buildx("--push", "--tag="+repo, "--cache-from="+repo+":cache", "--cache-to=type=registry,mode=max,ref="+repo+":cache")
		})
	}
	p.require(nil)
	p.onEmptyBuilder(buildKit, build)
	p.require(nil, "tqdm")
	p.onEmptyBuilder(buildKit, build)
	return took
}

// BenchmarkStargz times a pod and a builder that have stargz-snapshotter.
func BenchmarkStargz(b *testing.B) {
	p := newProject(b)
	stargz := []string{"lazy: stargz"}
	p.require(stargz)
	gzipped := p.registry.Host + "/docker/ci:1"
	var zstd string
	p.onEmptyBuilder(stockDocker, func(runner *project) {
		runner.Docker("tag", runner.Output("imgkey", "resolve", p.at("lazy")), gzipped)
		runner.Docker("push", gzipped)
		p.configure("as-built")
		zstd = runner.Output("imgkey", "resolve", p.at("plain"))
		p.configure("as-built", stargz...)
	})
	p.lazyJob(p.registry.Host, job, "--no-push=false")
	p.require(stargz, "rich")
	p.miss(buildKit, p.at("lazy")) // Its layers fetch ahead what that job read.
	p.comparePods(p.Output("imgkey", "resolve", p.at("lazy")), gzipped, zstd)

	p.require(stargz, "tqdm")
	pulling := p.miss(buildKit, p.at("lazy"))
	p.require(stargz, "toml")
	lazy := p.miss(stargzBuildKit, p.at("lazy"))
	compare("one more requirement, on a builder with stargz / one that pulls", lazy.took, pulling.took, peak(lazy.megabytes))
}
