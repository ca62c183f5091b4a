//go:build testbed

package pulling_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const notMounted = "the files of this lazy image are not mounted"

// onEachStore runs a test with a published lazy image, on an engine with overlay2 and on one with containerd's store.
func onEachStore(t *testing.T, settings string, test func(*testing.T, *project, lazyRunner)) {
	t.Helper()
	stores := map[string]testbed.EngineKind{"overlay2": testbed.Docker26, "containerd": testbed.Docker26Containerd}
	for name, kind := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, settings, lazySteps)
			p.build()
			test(t, p, p.lazyRunner(kind))
		})
	}
}

func (r lazyRunner) pullLazily(flags ...string) string {
	r.t.Helper()
	return r.Imgkey(append([]string{"pull", "--lazy"}, flags...)...).Exits(0, "fetched as containers read").Stdout
}

// start starts a container that waits, and returns its ID.
func (r lazyRunner) start(image string) string {
	r.t.Helper()
	return r.Docker("run", "--detach", "--network=none", "--pull=never", image, "sleep", "600")
}

func (r lazyRunner) tryToStart(image string) testbed.Result {
	return r.Run("docker", "run", "--rm", "--network=none", "--pull=never", image, "true")
}

func (r lazyRunner) isRunning(container string) bool {
	return r.Docker("inspect", "--format={{.State.Running}}", container) == "true"
}

func TestAPinnedReferenceStartsLazily(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	pinned := p.build("--pin").Ref
	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	r.Imgkey("pull", pinned).Exits(2, "pull it by its tag")
	equal(t, "its file", shell(r.Machine, r.pullLazily(pinned), "cat /pin"), "1")
	equal(t, "it took the checkout's short name", r.Run("docker", "inspect", "ci").Code, 1)
	missing := pinned[:len(pinned)-8] + "00000000"
	p.Imgkey("resolve", missing).Exits(2, "nothing built here may take that name")
}

func TestAnyDockerCommandStartsALazyPull(t *testing.T) {
	t.Parallel()
	onEachStore(t, "lazy: true, local-tags: [app:dev]", func(t *testing.T, p *project, r lazyRunner) {
		t.Helper()
		name := r.pullLazily()
		equal(t, "the name the next time", r.pullLazily(), name)
		container := r.start(name)
		equal(t, "a step", r.Docker("exec", container, "sh", "-c", readOne), "/data3: OK")
		equal(t, "by its short name", shell(r.Machine, "ci", "cat /pin"), "1")
		testbed.Write(t, r.Home, testbed.Files{"compose.yaml": "services: {app: {image: 'app:dev', network_mode: none}}"})
		equal(t, "by compose", r.Docker("compose", "-f", r.Home+"/compose.yaml", "run", "--rm", "app", "cat", "/pin"), "1")
		equal(t, "the key's reference is in the engine", r.Run("docker", "inspect", p.Output("imgkey", "resolve")).Code, 1)

		// Nothing tells when a script is done, so its profile is shared as it goes.
		testbed.Eventually(t, "a profile was shared", func() bool { return p.profiles() > 0 })

		// The image is removed in the middle of a job, which goes on.
		r.Docker("rmi", "--force", name)
		r.Docker("exec", container, "sh", "-ec", readAll)
		r.Docker("rm", "--force", container)
		r.awaitNothingLeft()
	})
}

func TestAStubLeavesTheMachineInNoWay(t *testing.T) {
	t.Parallel()
	onEachStore(t, "lazy: true", func(t *testing.T, p *project, r lazyRunner) {
		t.Helper()
		published := p.Imgkey("resolve", "--json").Is("hit")
		name := r.pullLazily()
		container := r.start(name)
		r.Docker("commit", container, "committed")
		r.Docker("rm", "--force", container)
		r.Docker("tag", name, published.Ref)
		equal(t, "a push succeeds", r.Run("docker", "push", published.Ref).Code == 0, false)

		// As after a reboot: no server, and no mount.
		r.Sh("kill -KILL " + r.servers()[0] + "; umount --lazy " + r.engine.Mounts()[0])
		equal(t, "a push succeeds with no mount", r.Run("docker", "push", published.Ref).Code == 0, false)
		equal(t, "the published digest", p.Output("crane", "digest", published.Ref), published.Digest)
		for _, image := range []string{name, "committed"} {
			equal(t, "the start of "+image+" says why it fails", strings.Contains(r.tryToStart(image).Stderr, notMounted), true)
		}
		equal(t, "after the next pull", shell(r.Machine, r.pullLazily(), readOne), "/data3: OK")
	})
}

func TestTheNextPullMendsAKilledServer(t *testing.T) {
	t.Parallel()
	onEachStore(t, "lazy: true", func(t *testing.T, _ *project, r lazyRunner) {
		t.Helper()
		name := r.pullLazily()
		container := r.start(name)
		r.Docker("exec", container, "sh", "-c", "echo mine >/tmp/data")
		r.Sh("kill -KILL " + r.servers()[0])

		// With nobody to answer it, a read must fail and not wait.
		const timedOut = 124
		code := r.Run("timeout", "60", "docker", "exec", container, "cat", "/data5").Code
		equal(t, "a read fails", code != 0 && code != timedOut, true)

		equal(t, "the name", r.pullLazily(), name)
		equal(t, "the container that lost its files runs", r.isRunning(container), false)
		r.Docker("start", container)
		equal(t, "its own data", r.Docker("exec", container, "sh", "-ec", readAll+"; cat /tmp/data"), "mine")

		r.Docker("rm", "--force", container)
		r.Sh("kill -KILL " + r.servers()[0])
		testbed.Eventually(t, "the server died", func() bool { return len(r.servers()) == 0 })
		r.Imgkey("key").OK()
		r.awaitNothingLeft()
	})
}

func TestALazyImageAfterTheEngineRestarts(t *testing.T) {
	t.Parallel()
	onEachStore(t, "lazy: true", func(t *testing.T, _ *project, r lazyRunner) {
		t.Helper()
		name := r.pullLazily()
		r.engine.Restart(t)
		if started := r.tryToStart(name); started.Code != 0 && !strings.Contains(started.Stderr, "No such image") {
			equal(t, "a start says why it fails", strings.Contains(started.Stderr, notMounted), true)
		}
		equal(t, "after the next pull", shell(r.Machine, r.pullLazily(), readOne), "/data3: OK")
	})
}

func TestAPlainPullCompletesALazyOne(t *testing.T) {
	t.Parallel()
	onEachStore(t, "lazy: stargz", func(t *testing.T, _ *project, r lazyRunner) {
		t.Helper()
		name := r.pullLazily()
		container := r.start(name)
		r.Docker("exec", container, "sh", "-ec", readAll)

		pulled := r.Imgkey("pull").OK()
		if !regexp.MustCompile(`fetched [0-9.]+k?B of`).MatchString(pulled.Stderr) {
			t.Errorf("it fetches again what the job has:\n%s", pulled.Stderr)
		}
		r.Docker("exec", container, "cat", "/pin")
		r.Docker("rm", "--force", container)
		testbed.Eventually(t, "the server ended", func() bool { return len(r.servers()) == 0 })
		for _, image := range []string{name, "ci", pulled.Stdout} {
			shell(r.Machine, image, readAll)
		}
		equal(t, "a lazy pull of what the engine has", r.Output("imgkey", "pull", "--lazy"), pulled.Stdout)
		r.Imgkey("verify").OK()
	})
}

func TestALazyImageFollowsARefreshAndARollback(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	sums := func() string {
		r.pullLazily()
		return shell(r.Machine, "ci", readOne+" >/dev/null; cat /sums")
	}
	first := sums()
	p.build("--force")
	equal(t, "it is the first build after a refresh", sums() == first, false)
	p.Imgkey("rollback").OK()
	equal(t, "after a rollback", sums(), first)

	r.Imgkey("prune", "--keep-commits=1", "--yes").OK().Prints("another build of its key")
	equal(t, "the servers after a prune", len(r.servers()), 1)
	r.Imgkey("prune", "--max-size=1B", "--yes").OK()
	r.awaitNothingLeft()
}

func TestAnIdleServerEnds(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", "COPY pin /\n")
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	container := r.Imgkey(lazily("sleep 600", "--detach", "--lazy-idle=1s")...).OK().Stdout
	r.Docker("exec", container, "sleep", "4")
	r.Imgkey("ls").Prints("lazy (mounted)")
	r.Docker("rm", "--force", container)
	r.awaitNothingLeft()
	equal(t, "ls says that it is mounted", strings.Contains(r.Output("imgkey", "ls"), "mounted"), false)
}

func TestALazyJobOnAFullDisk(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	r.Sh("mkdir " + r.Cache + " && mount -t tmpfs -o size=8m tmpfs " + r.Cache)
	t.Cleanup(func() { r.Sh("umount --lazy " + r.Cache) })
	r.Imgkey(lazily(readAll)...).Exits(0, ranLazily)
}

func TestARunnerThatIsNotRoot(t *testing.T) {
	t.Parallel()
	sudo := testbed.SystemSudo
	if os.Getenv("IMGKEY_TEST_DOCKER") != "" { // That is `make interop`, which has the other sudo.
		sudo = testbed.InteropProgram(t, "sudo-rs")
	}
	onEachStore(t, "lazy: true", func(t *testing.T, p *project, r lazyRunner) {
		t.Helper()
		asRoot := lazyRunner{Machine: r.In(r.Dir), t: t, engine: r.engine}
		r.Setenv("A_SECRET", "hunter2")
		r.AsUser(sudo, testbed.Binary()+" serve-lazy-image")

		r.Imgkey("doctor").Prints("pass --sudo")
		name := r.pullLazily("--sudo")
		equal(t, "a job", shell(r.Machine, name, readOne), "/data3: OK")
		r.Imgkey(lazily(readAll, "--as-me")...).Exits(0, ranLazily) // The server is there, so it needs no sudo.

		server := "/proc/" + asRoot.servers()[0]
		equal(t, "the server's user", asRoot.Sh("awk '/^Uid/ {print $3}' "+server+"/status"), testbed.UserID)
		equal(t, "what it was started with", asRoot.Run("grep", "hunter2", server+"/cmdline", server+"/environ").Code, 1)
		equal(t, "root's files in the cache", asRoot.Sh("find "+r.Cache+" -uid 0"), "")

		r.Imgkey("prune", "--max-size=1B", "--yes").OK()
		asRoot.awaitNothingLeft()

		refused := p.lazyRunner(testbed.Docker26)
		refused.AsUser(sudo, "/usr/bin/true")
		refused.Imgkey("pull", "--lazy", "--sudo").Exits(0, "pulling it whole, because its server did not start", "sudo")
	})
}
