//go:build bench

package bench_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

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

// onFreshBuild times a publish from a BuildKit daemon that has built the image and never exported it,
// since BuildKit keeps the work of one export for the next.
func (p *project) onFreshBuild(publish func() time.Duration) time.Duration {
	p.Docker("buildx", "prune", "--all", "--force")
	p.buildx("--output=type=cacheonly")
	return publish()
}

func (p *project) buildKitsOwnPush(part string) time.Duration {
	return p.onFreshBuild(func() time.Duration {
		return timed(func() { p.buildx(zstdPush + p.registry.Host + "/" + part + "/ci:1") })
	})
}

// exportTime reads from a build's log how long BuildKit took to export and push. That wanders by far more than
// what imgkey adds to it.
func exportTime(log string) time.Duration {
	return testbed.Must(time.ParseDuration(regexp.MustCompile(`(?s)pushing manifest.*? DONE (\S+)`).FindStringSubmatch(log)[1]))
}

func BenchmarkPublishFromTheEngine(b *testing.B) {
	p := newProject(b)
	m, engine, gzipped := p.buildInEngine()
	peer := timed(func() { m.Docker("push", gzipped) })
	inPlace, megabytes, result := measured(m, "resolve", p.at("plain"))
	compare("publish from the engine / docker push", inPlace, peer, peak(megabytes),
		fmt.Sprintf("%.0f MB / %.0f MB", p.megabytes(result.Stdout), p.megabytes(gzipped)))
	ours, megabytes, _ := measuredUnder(engine.Hidden(), m, "resolve", p.at("saved"))
	compare("the same through the engine's API, as for a user who is not root", ours, peer, peak(megabytes))
	compare("its floor: docker save to nowhere / docker push", timed(func() { m.Sh("docker save " + gzipped + " >/dev/null") }), peer)

	p.configure("delta")
	ours, megabytes, _ = measured(m, "resolve", p.at("delta"))
	compare("publish with layers: delta, packed afresh / docker push", ours, peer, peak(megabytes))
	ours, megabytes, _ = measuredUnder(engine.Hidden(), m, "resolve", p.at("saved-delta"))
	compare("the same through the engine's API", ours, peer, peak(megabytes))

	engine.Stop()
	p.StartBuildKit()
	compare("publish from the engine / BuildKit's own zstd push", inPlace, p.buildKitsOwnPush("buildkit"))
}

func BenchmarkPublishFromBuildKit(b *testing.B) {
	p := newProject(b)
	p.StartBuildKit()
	var megabytes int
	var result testbed.Result
	publish := func(part string, flags ...string) time.Duration {
		return p.onFreshBuild(func() (took time.Duration) {
			// With the cache of an earlier round, it would mount that round's image.
			took, megabytes, result = measured(p.Machine, append([]string{"resolve", p.at(part), "--cache-dir", b.TempDir()}, flags...)...)
			return took
		})
	}
	var ours, peers, added []time.Duration
	for round := range 3 {
		turns := []func(){
			func() { ours = append(ours, publish(fmt.Sprint("plain", round))) },
			func() { peers = append(peers, p.buildKitsOwnPush(fmt.Sprint("buildkit", round))) },
		}
		turns[round%2]()
		turns[1-round%2]()
		added = append(added, ours[round]-exportTime(result.Stderr))
	}
	compare("publish from buildkitd / BuildKit's own zstd push", median(ours), median(peers), peak(megabytes), fmt.Sprint(ours, " / ", peers))
	fmt.Printf("  of which outside BuildKit's export and push: %v\n", added)
	compare("the same with --no-builder-push", publish("exported", "--no-builder-push"), median(peers), peak(megabytes))
	p.configure("delta")
	compare("the same with layers: delta, packed afresh", publish("delta"), median(peers), peak(megabytes))
}

// With containerd's store it is the end of the build that compresses, so that is timed too.
func BenchmarkPublishFromContainerdsStore(b *testing.B) {
	p := newProject(b)
	onFreshEngine := func(publish func()) time.Duration {
		engine := testbed.StartEngine(b, testbed.Docker26Containerd)
		defer engine.Stop()
		p.With(engine)
		p.buildx("--output=type=cacheonly")
		return timed(publish)
	}
	peer := onFreshEngine(func() {
		p.buildx("--tag", p.registry.Host+"/docker/ci:1")
		p.Docker("push", p.registry.Host+"/docker/ci:1")
	})
	var megabytes int
	ours := onFreshEngine(func() { _, megabytes, _ = measured(p.Machine, "resolve", p.at("plain")) })
	compare("export and publish with containerd's store / docker build, push", ours, peer, peak(megabytes))
}
