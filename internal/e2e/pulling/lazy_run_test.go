//go:build testbed

package pulling_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// lazySteps makes an image of which a job can read a small part. Its files are random, so they do not compress.
const lazySteps = `RUN for n in 1 2 3 4 5 6 7 8; do head -c 3000000 /dev/urandom >/data$n; done; sha256sum /data? >/sums
COPY pin /
`

const (
	ranLazily = "ran on a lazy image"
	readOne   = "grep data3 /sums | sha256sum -c"
	readAll   = "sha256sum -cs /sums"
	// awaitOne reads nothing of the image's data, and waits until one file's worth has arrived all the same.
	awaitOne = "while [ $(du -sk /cache/lazy | cut -f1) -lt 4500 ]; do sleep 0.1; [ $((n+=1)) -lt 300 ]; done"
)

// lazily returns the arguments of a lazy job.
func lazily(script string, flags ...string) []string {
	own := []string{"run", "--lazy", "--network=none", "--timeout=1s"}
	return slices.Concat(own, flags, []string{"--", "sh", "-ec", script})
}

// lazyRunner is a machine with an empty cache, whose engine lacks the project's image.
type lazyRunner struct {
	*testbed.Machine
	t      *testing.T
	engine *testbed.Engine
}

func (p *project) lazyRunner(kind testbed.EngineKind) lazyRunner {
	p.t.Helper()
	m := testbed.NewMachine(p.t).In(p.Dir)
	engine := testbed.StartEngine(p.t, kind)
	return lazyRunner{Machine: m.With(engine), t: p.t, engine: engine}
}

// withEmptyCache returns another runner that has the same engine.
func (r lazyRunner) withEmptyCache() lazyRunner {
	r.Machine = testbed.NewMachine(r.t).With(r.engine).In(r.Dir)
	r.t.Cleanup(func() { r.Imgkey("prune", "--max-size=1B", "--yes") })
	return r
}

// servers returns the process IDs of the runner's servers, which have files of its cache open.
func (r lazyRunner) servers() []string {
	const script = `for pid in $(pgrep -f 'imgkey serve-lazy-imag[e]'); do
		ls -l /proc/$pid/fd | grep -q " $0/lazy/\| $0/locks/lazy" && echo $pid
	done`
	return strings.Fields(r.Run("sh", "-c", script, r.Cache).Stdout)
}

// awaitNothingLeft waits until the runner has no server, no mount and no stub.
func (r lazyRunner) awaitNothingLeft() {
	r.t.Helper()
	testbed.Eventually(r.t, "the server ended", func() bool { return len(r.servers()) == 0 })
	equal(r.t, "the mounts", len(r.engine.Mounts()), 0)
	equal(r.t, "the images", r.Docker("images", "--all", "--format={{.Repository}}"), "")
}

func TestALazyJob(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps+"ENV GREETING=hello\nUSER 7\n")
	ref := p.build().Ref
	for _, kind := range []testbed.EngineKind{testbed.Docker26, testbed.Docker26Containerd, testbed.Docker20} {
		r := p.lazyRunner(kind)
		const script = readOne + "; echo $GREETING $(id -u) >/tmp/a; ln /tmp/a /tmp/b; cat /tmp/b; exit 5"
		equal(t, "the output", r.Imgkey(lazily(script)...).Exits(5, ranLazily).Stdout, "/data3: OK\nhello 7")
		if size := testbed.Must(strconv.Atoi(r.Sh("du -sm " + r.Cache + "/lazy | cut -f1"))); size > 14 {
			t.Errorf("it keeps %d MB of 26", size)
		}
		r.Imgkey(lazily(readOne)...).Exits(0, "fetched 0B")
		equal(t, "the servers of two jobs", len(r.servers()), 1)

		container := r.Imgkey(lazily("sleep 60", "--detach")...).Exits(0, ranLazily).Stdout
		r.Docker("exec", container, "sh", "-ec", readAll)
		r.Docker("rm", "--force", container)

		if kind != testbed.Docker20 { // It is an ordinary image too.
			r.Docker("pull", ref)
			equal(t, "a pulled image's files", shell(r.Machine, ref, readOne), "/data3: OK")
			equal(t, "a job on it is lazy", strings.Contains(r.Imgkey(lazily("true")...).OK().Stderr, "lazy"), false)
		}
	}
}

func (p *project) profiles() int {
	return strings.Count(p.Output("crane", "ls", p.registry.Host+"/team/ci"), "reads-")
}

func TestALazyJobFetchesAheadByTheProfileOfTheKeyBefore(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true, layers: delta", "COPY pin /\n"+lazySteps)
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	r.Imgkey(lazily(readOne, "--no-push")...).Exits(0, ranLazily)
	equal(t, "profiles after --no-push", p.profiles(), 0)
	r.Imgkey(lazily(readOne)...).Exits(0, ranLazily)

	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	p.build()
	r = r.withEmptyCache()
	r.Imgkey(lazily(awaitOne, "--volume="+r.Cache+":/cache")...).Exits(0, ranLazily)

	dockerfile := testbed.Read(t, p.Dir, ".ci/docker/Dockerfile")
	p.Commit(testbed.Files{".ci/docker/Dockerfile": dockerfile + "RUN rm /bin/vi; echo 3 >/pin\n"})
	p.Imgkey("resolve").Exits(0, "on top of the previous image")
	equal(t, "the delta", r.Output("imgkey", lazily(readAll+"; test ! -e /bin/vi; cat /pin")...), "3")

	equal(t, "mounted images", strings.Count(r.Output("imgkey", "ls"), "lazy (mounted)"), 2)
	r.Imgkey("prune", "--keep-commits=1", "--yes").OK()
	equal(t, "mounted images after a prune", strings.Count(r.Output("imgkey", "ls"), "lazy (mounted)"), 1)
	equal(t, "servers after a prune", len(r.servers()), 1)

	before := p.profiles()
	r.Imgkey("verify", "--remote").OK()
	r.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK()
	equal(t, "profiles after a prune", p.profiles(), before)
}

func TestTheProfilesOfAnImageAreBounded(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", "COPY pin /\n")
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	for n := range 19 {
		r.Imgkey(lazily(fmt.Sprintf("true %c", 'g'+n))...).Exits(0, ranLazily)
		r.Imgkey("prune", "--max-size=1B", "--yes").OK()
	}
	equal(t, "the profiles", p.profiles(), 16)
}

func TestVerifyFindsDamageToWhatWasFetched(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	for _, files := range []string{strings.Repeat("?", 64), "about.json"} {
		r.Imgkey(lazily(readAll)...).Exits(0, ranLazily)
		r.Imgkey("verify").OK()
		r.Sh("for file in " + r.Cache + "/lazy/*/" + files + "; do echo damage | dd of=$file conv=notrunc; done")
		r.Imgkey("verify").Exits(1).Prints("damaged")
		r.Imgkey("verify", "--repair")
		r.awaitNothingLeft()
		r.Imgkey("verify").OK()
	}
}

func TestAPublishedImageIsMadeLazyWithNoBuild(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: false, tags: [stable]", lazySteps)
	before := p.build()
	r := p.lazyRunner(testbed.Docker26)
	r.Imgkey(lazily(readOne)...).Exits(0, "pulling it whole, because its layers have no tables", "lazy: true")
	r.Docker("image", "prune", "--all", "--force")

	config := testbed.Read(t, p.Dir, "imgkey.yaml")
	noEngine := testbed.NewMachine(t).In(p.Dir)
	digest := before.Digest
	for _, format := range []string{"true", "stargz"} {
		p.Commit(testbed.Files{"imgkey.yaml": strings.Replace(config, "lazy: false", "lazy: "+format, 1)})
		equal(t, "the digest with --no-push", noEngine.Imgkey("resolve", "--json", "--no-push").Is("hit").Digest, digest)
		after := noEngine.Imgkey("resolve", "--json", "--pin").Is("hit")
		equal(t, "the digest has changed", after.Digest != digest, true)
		digest = after.Digest

		for _, tag := range []string{"stable", "last"} {
			equal(t, tag, p.Output("crane", "digest", p.registry.Host+"/team/ci:"+tag), digest)
		}
		original := p.Output("crane", "config", before.Ref+"@"+before.Digest)
		equal(t, "the config", p.Output("crane", "config", after.Ref), original)
		equal(t, "the digest at the next hit", noEngine.Imgkey("resolve", "--json").Is("hit").Digest, digest)
		r.Imgkey(lazily(readAll)...).Exits(0, ranLazily)
	}
}

func TestALazyJobGetsItsSignals(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", "COPY pin /\n")
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	job := r.Start("imgkey", lazily("trap 'cat /pin; exit 9' TERM; touch ready; while sleep 0.1; do :; done")...)
	testbed.Eventually(t, "the job ran", func() bool { return r.Run("test", "-e", "ready").Code == 0 })
	r.Imgkey("prune", "--max-size=1B", "--yes").OK().Prints("a container uses it")
	testbed.Check(t, job.Process.Signal(syscall.SIGTERM))
	equal(t, "what it reads as it ends", job.Result().Exits(9).Stdout, "1")
}

func TestWhereALazyStartCannotBeItPulls(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", "COPY pin /\n")
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	within := func(script string) []string {
		return []string{"unshare", "--mount", "sh", "-c", script + ` && exec "$@"`, "sh"}
	}
	for why, wrapper := range map[string][]string{
		"out of this process's sight": r.engine.Hidden(),
		"does not see":                within("true"),
		"FUSE cannot be mounted":      within("mount --bind /dev/null /dev/fuse"),
		"takes root: pass --sudo":     {"unshare", "--map-user=1000"},
	} {
		args := slices.Concat(wrapper[1:], []string{"imgkey"}, lazily("cat /pin"))
		equal(t, why, r.Run(wrapper[0], args...).Exits(0, "pulling it whole", why).Stdout, "1")
		r.Imgkey("prune", "--max-size=1B", "--yes").OK()
		r.Docker("rmi", "ci", r.Output("imgkey", "resolve"))
		r.awaitNothingLeft()
	}
}
