//go:build testbed

package pulling_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

// lazySteps makes an image of which a job can read a small part. Its files are random, so they do not compress.
const lazySteps = "RUN for n in 1 2 3 4 5 6 7 8; do head -c 3000000 /dev/urandom >/data$n; done; sha256sum /data? >/sums\nCOPY pin /\n"

func lazily(script string, flags ...string) []string {
	return slices.Concat([]string{"run", "--lazy", "--network=none", "--timeout=1s"}, flags, []string{"--", "sh", "-ec", script})
}

const (
	ranLazily = "ran on a lazy image"
	readOne   = "grep data3 /sums | sha256sum -c"
)

// leavesNothing checks that an engine has no stub, and the machine no mount of one.
func leavesNothing(t *testing.T, m *testbed.Machine) {
	t.Helper()
	equal(t, "stubs and containers", m.Docker("images", "--quiet", "localhost/imgkey-lazy")+m.Docker("ps", "--all", "--quiet"), "")
	if root := m.Docker("info", "--format", "{{.DockerRootDir}}"); regexp.MustCompile(root + `\S* fuse`).MatchString(testbed.Read(t, "/proc/self/mounts")) {
		t.Error("a mount is left")
	}
}

func TestALazyJob(t *testing.T) {
	p := newProject(t, "lazy: true", lazySteps+"ENV GREETING=hello\nUSER 7\n")
	ref := p.build().Ref
	for _, kind := range []testbed.EngineKind{testbed.Docker26, testbed.Docker26Containerd, testbed.Docker20} {
		m := p.runner(kind)
		got := m.Imgkey(lazily(readOne+"; echo $GREETING $(id -u) >/tmp/a; ln /tmp/a /tmp/b; cat /tmp/b; exit 5")...).Exits(5, ranLazily)
		equal(t, "the output", got.Stdout, "/data3: OK\nhello 7")
		if size := testbed.Must(strconv.Atoi(m.Sh("du -sm " + m.Cache + "/lazy | cut -f1"))); size > 14 {
			t.Errorf("it keeps %d MB of 26", size)
		}
		leavesNothing(t, m)

		p.requests()
		m.Imgkey(lazily(readOne)...).Exits(0, "fetched 0B")
		if kind != testbed.Docker20 { // It is an ordinary image too.
			m.Docker("pull", ref)
			equal(t, "a pulled image's files", shell(m, ref, readOne), "/data3: OK")
			equal(t, "what a job on it says", strings.Contains(m.Imgkey(lazily("true")...).OK().Stderr, "lazy"), false)
		}
	}
}

func TestALazyJobFetchesAheadByTheRecordOfTheKeyBefore(t *testing.T) {
	p := newProject(t, "lazy: true, layers: delta", "COPY pin /\n"+lazySteps)
	p.build()
	engine := testbed.StartEngine(t, testbed.Docker26)
	fresh := func() *testbed.Machine { return testbed.NewMachine(t).With(engine).In(p.Dir) }
	fresh().Imgkey(lazily(readOne, "--no-push")...).Exits(0, ranLazily)
	equal(t, "records after --no-push", strings.Count(p.Output("crane", "ls", p.registry.Host+"/team/ci"), "reads-"), 0)
	fresh().Imgkey(lazily(readOne)...).Exits(0, ranLazily)

	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	p.build()
	// The job reads nothing of the file, and waits until its parts have arrived all the same.
	m := fresh()
	m.Imgkey(lazily("while [ $(du -sk /cache/lazy | cut -f1) -lt 4500 ]; do sleep 0.1; [ $((n+=1)) -lt 300 ]; done", "--volume="+m.Cache+":/cache")...).Exits(0, ranLazily)

	// A delta's files, and then all of them.
	p.Commit(testbed.Files{".ci/docker/Dockerfile": testbed.Read(t, p.Dir, ".ci/docker/Dockerfile") + "RUN rm /bin/vi; echo 3 >/pin\n"})
	p.Imgkey("resolve").Exits(0, "on top of the previous image")
	equal(t, "the delta", m.Output("imgkey", lazily("sha256sum -cs /sums; test ! -e /bin/vi; cat /pin")...), "3")

	equal(t, "lazy images listed", strings.Count(m.Output("imgkey", "ls"), " lazy "), 2)
	m.Imgkey("verify").OK()
	m.Imgkey("verify", "--remote").OK()
	m.Sh("for file in " + m.Cache + "/lazy/*/" + strings.Repeat("?", 64) + "; do echo damage | dd of=$file conv=notrunc status=none; done")
	m.Imgkey("verify").Exits(1, "broken")
	m.Imgkey(lazily("sha256sum -cs /sums")...).Exits(0, ranLazily)
	m.Imgkey("prune", "--keep-commits=1", "--yes").OK()
	equal(t, "lazy images after a prune", strings.Count(m.Output("imgkey", "ls"), " lazy "), 1)
	if plan := m.Output("imgkey", "prune", "--remote", "--keep-commits=1", "--yes"); !regexp.MustCompile(`keep +\(reads\)`).MatchString(plan) {
		t.Errorf("the plan does not keep the records:\n%s", plan)
	}
	fresh().Imgkey(lazily(readOne)...).Exits(0, ranLazily)
}

func TestAPublishedImageIsMadeLazyWithNoBuild(t *testing.T) {
	p := newProject(t, "tags: [stable]", lazySteps)
	before := p.build()
	m := p.runner(testbed.Docker26)
	m.Imgkey(lazily(readOne)...).Exits(0, "pulling it whole, because its layers have no tables", "lazy: true")
	m.Docker("image", "prune", "--all", "--force")

	p.Commit(testbed.Files{"imgkey.yaml": strings.Replace(testbed.Read(t, p.Dir, "imgkey.yaml"), "tags:", "lazy: true, tags:", 1)})
	noEngine := testbed.NewMachine(t).In(p.Dir)
	equal(t, "the digest with --no-push", noEngine.Imgkey("resolve", "--json", "--no-push").Is("hit").Digest, before.Digest)
	after := noEngine.Imgkey("resolve", "--json", "--pin").Is("hit")
	for _, tag := range []string{"stable", "last"} {
		equal(t, tag, p.Output("crane", "digest", p.registry.Host+"/team/ci:"+tag), after.Digest)
	}
	equal(t, "the config", p.Output("crane", "config", after.Ref), p.Output("crane", "config", before.Ref+"@"+before.Digest))
	equal(t, "the digest at the next hit", noEngine.Imgkey("resolve", "--json").Is("hit").Digest, after.Digest)
	m.Imgkey(lazily(readOne)...).Exits(0, ranLazily)
}

// onRanges applies a fault to the requests for parts of blobs, from when the job has said that it is running.
func onRanges(started string, fault testbed.Fault) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, err := os.Stat(started); err == nil && strings.Contains(r.URL.Path, "/blobs/") {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func spoil(change func(body []byte) []byte) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(change(answer.Body.Bytes()))
	}
}

func TestALazyJobAndAFailingRegistry(t *testing.T) {
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	engine := testbed.StartEngine(t, testbed.Docker26)
	flip := spoil(func(body []byte) []byte { body[len(body)/2] ^= 1; return body })
	ignoreRange := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Range")
		next.ServeHTTP(w, r)
	}
	status := func(code int) testbed.Fault {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
	}
	twice := func(fault testbed.Fault) testbed.Fault {
		var count atomic.Int32
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if count.Add(1) <= 2 {
				fault(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		}
	}
	for name, c := range map[string]struct {
		fault testbed.Fault
		code  int
		says  string
	}{
		"a flipped byte":        {twice(flip), 0, ranLazily},
		"always a flipped byte": {flip, 4, "keeps sending a corrupt part"},
		"a cut":                 {twice(spoil(func(body []byte) []byte { return body[:len(body)/2] })), 0, ranLazily},
		"429":                   {twice(status(http.StatusTooManyRequests)), 0, ranLazily},
		"an expired token":      {twice(status(http.StatusUnauthorized)), 0, ranLazily},
		"no ranges any more":    {ignoreRange, 0, ranLazily},
		"a registry that dies":  {func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }, 4, "the job was stopped"},
	} {
		m := testbed.NewMachine(t).With(engine).In(p.Dir)
		p.proxy.Inject(onRanges(m.Home+"/started", c.fault))
		// A job that ignores errors must not get to say that all is well.
		got := m.Imgkey(lazily("touch /out/started; "+readOne+" || sleep 60", "--no-push", "--volume="+m.Home+":/out")...)
		if got.Code != c.code || !strings.Contains(got.Stderr, c.says) || strings.HasSuffix(got.Stdout, "OK") != (c.code == 0) {
			t.Errorf("%s: exit %d, %q\n%s", name, got.Code, got.Stdout, got.Stderr)
		}
		leavesNothing(t, m)
	}

	p.proxy.Inject(ignoreRange)
	testbed.NewMachine(t).With(engine).In(p.Dir).Imgkey(lazily(readOne)...).Exits(0, "pulling it whole, because the registry does not serve ranges")
}

func TestWhereALazyStartCannotBeItPulls(t *testing.T) {
	p := newProject(t, "lazy: true", "COPY pin /\n")
	p.build()
	engine := testbed.StartEngine(t, testbed.Docker26)
	m := testbed.NewMachine(t).With(engine).In(p.Dir)
	within := func(script string) []string {
		return []string{"unshare", "--mount", "sh", "-c", script + ` && exec "$@"`, "sh"}
	}
	for why, wrapper := range map[string][]string{
		"out of this process's sight": engine.Hidden(),
		"does not see":                within("true"),
		"FUSE cannot be mounted":      within("mount --bind /dev/null /dev/fuse"),
		"takes root":                  {"unshare", "--map-user=1000"},
	} {
		got := m.Run(wrapper[0], slices.Concat(wrapper[1:], []string{"imgkey"}, lazily("cat /pin"))...).Exits(0, "pulling it whole", why)
		equal(t, why, got.Stdout, "1")
		leavesNothing(t, m)
		m.Docker("image", "prune", "--all", "--force")
	}
	m.Imgkey(lazily("true", "-d")...).Exits(0, "-d does not go with a lazy start")
}

func TestSignalsAndKillsOfALazyJob(t *testing.T) {
	p := newProject(t, "lazy: true", "COPY pin /\n")
	p.build()
	m := p.runner(testbed.Docker26)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		ready := "ready" + strconv.Itoa(int(signal))
		process := m.Start("imgkey", lazily("trap 'cat /pin; exit 9' TERM; touch "+ready+"; while sleep 0.1; do :; done")...)
		for m.Run("test", "-e", ready).Code != 0 {
			time.Sleep(20 * time.Millisecond)
		}
		m.Imgkey("prune", "--max-size=1B", "--yes").OK()
		testbed.Check(t, process.Process.Signal(signal))
		if result := process.Result(); signal == syscall.SIGTERM {
			equal(t, "what it reads as it ends", result.Exits(9).Stdout, "1")
		} else {
			// With nobody to answer it, a read must fail and not wait.
			equal(t, "it waits", m.Run("sh", "-c", "timeout 20 docker exec $(docker ps --quiet) cat /pin").Code == 124, false)
			m.Imgkey("key").OK()
		}
		leavesNothing(t, m)
	}
}

func TestALazyContainerSeesTheTreeOfAPulledOne(t *testing.T) {
	p := newProject(t, "lazy: true", "")
	m, client := p.runner(testbed.Docker26), registry.New(registry.Options{Log: ui.New(nil, ui.Quiet)})
	busybox := testbed.Must(testbed.Must(remote.Image(testbed.Must(name.ParseReference(p.base)))).Layers())
	// The job waits while the engine exports its container.
	treeOf := func(run ...string) map[string]string {
		process := m.Command(run[0], append(run[1:], "sh", "-c", "stat -c '%n %Y %s' $(find /large -type f | sort); echo; cat")...)
		stdin, stdout := testbed.Must(process.StdinPipe()), bufio.NewScanner(testbed.Must(process.StdoutPipe()))
		testbed.Check(t, process.Start())
		var times []string
		for stdout.Scan() && stdout.Text() != "" {
			times = append(times, stdout.Text())
		}
		tree := describe(t, bytes.NewReader(testbed.Must(m.Command("docker", "export", "job").Output())))
		tree["times"], tree["lazy"] = strings.Join(times, ","), strconv.FormatBool(m.Docker("images", "--quiet", "localhost/imgkey-lazy") != "")
		testbed.Check(t, errors.Join(stdin.Close(), process.Wait()))
		return tree
	}
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 1))
		large := []testbed.TarEntry{testbed.Folder("large")}
		for n := range 3 {
			content := make([]byte, random.IntN(1<<(17+4*n)))
			for range 50 * n {
				content[random.IntN(len(content))] = byte(random.Uint32())
			}
			large = append(large, testbed.File(fmt.Sprint("large/", n), string(content)))
		}
		built := testbed.Must(mutate.AppendLayers(testbed.ImageOf(randomLayer(random, false), large, randomLayer(random, true), randomLayer(random, true)), busybox...))
		options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd, Lazy: true}
		image, ref := testbed.Must(pack.AsBuilt(t.Context(), built, options)), cache.Ref{Repo: p.proxy.Host + "/team/ci", Tag: fmt.Sprint("seed", seed)}
		testbed.Check(t, errors.Join(client.Put(t.Context(), ref.Repo, image), client.Tag(t.Context(), ref, image)))

		flags := []string{"--network=none", "--name=job"}
		got := treeOf(slices.Concat([]string{"imgkey", "run", "--lazy", ref.String()}, flags, []string{"--"})...)
		want := treeOf(slices.Concat([]string{"imgkey", "run", ref.String()}, flags, []string{"--"})...)
		want["lazy"] = "true"
		if diff := cmp.Diff(want, got); diff != "" || want["t"] == "" {
			t.Fatalf("seed %d (-pulled +lazy):\n%.3000s", seed, diff)
		}
	}
}
