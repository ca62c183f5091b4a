//go:build testbed

package misses_test

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestABuildThatDoesNotFinishSavesItsMounts(t *testing.T) {
	p := newTeam(t, buildctl, "build-cache: all", "FROM BASE\n"+counting)
	p.commit("fails")
	p.runner().Imgkey("resolve").Exits(1, "the build failed")
	p.next("a").has(t, "seen", "fails")
	testbed.Equal(t, "build caches, once a build has finished", len(p.cacheTags()), 1)

	p.commit("hangs")
	p.runner().Imgkey("resolve", "--build-timeout", "8s").Exits(1, "time limit")
	p.next("b").has(t, "seen", "a fails hangs")

	p.Commit(files{".ci/docker/Dockerfile": strings.Replace(testbed.Read(t, p.Dir, ".ci/docker/Dockerfile"), "echo hanging", "touch /c/stopped; echo hanging", 1)})
	p.commit("hangs")
	m := p.runner()
	log := m.Home + "/log"
	stopped := m.Start("sh", "-c", "exec imgkey resolve 2>"+log)
	for said := []byte{}; !strings.Contains(string(said), " hanging\n"); time.Sleep(50 * time.Millisecond) {
		said, _ = os.ReadFile(log)
	}
	testbed.Check(t, stopped.Process.Signal(syscall.SIGTERM))
	stopped.Result()
	p.next("c").has(t, "seen", "a b fails hangs stopped")
}

func TestOnlyWhatChangedMoves(t *testing.T) {
	const step = `USER 7:7
RUN --mount=type=cache,id=work,target=/c,uid=7,gid=7,sharing=locked --mount=source=v,target=/script cd /c && . /script
`
	p := newTeam(t, buildctl, "build-cache: all, cache-mount-size: 5MB", "FROM BASE\nRUN mkdir -m 777 /out\n"+step+"COPY later /\n")
	p.Write(files{".ci/docker/later": ""})
	var uploaded atomic.Int64
	p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		uploaded.Add(max(0, r.ContentLength))
		next.ServeHTTP(w, r)
	})
	const big = "head -c 2000000 /dev/urandom >"
	const list = "find . ! -name . | sort | xargs >/out/list; cat small link >/out/small"
	p.next(big + "one; " + big + "two; mkdir -p gone/deep 'a b'; echo 1 >small; ln -s small link; ln small 'a b/hard'; touch -d 2001-01-01 two")

	uploaded.Store(0)
	p.next("touch one; rm -r gone; echo 22 >small").says(t, "restored 4MB", 1)
	if n := uploaded.Load(); n > 100_000 {
		t.Errorf("%d bytes went up for an edit of two", n)
	}
	p.next(list+"; "+big+"three").has(t, "out/list", "./a b ./a b/hard ./link ./one ./small ./two\n").has(t, "out/small", "22\n22\n")
	overLimit := p.next(list).has(t, "out/list", "./a b ./a b/hard ./link ./one ./small ./three\n")

	p.Commit(files{".ci/docker/later": "an edit after the step"})
	p.build(p.runner()).says(t, "the cache mount", 0).reuses(t, overLimit, "out/list")
	p.next(list+" # again").reuses(t, overLimit, "out/list")
}

func TestMainTakesABranchsCacheOnlyByAMerge(t *testing.T) {
	p := newTeam(t, buildctl, "build-cache: all", "FROM BASE\n"+stamp("stamp")+"COPY own /\n"+stamp("own")+counting)
	p.Write(files{".ci/docker/own": "main"})
	kept := p.runner()
	p.commit("a")
	main := p.build(kept)

	p.Git("checkout", "-qb", "topic")
	p.Write(files{".ci/docker/own": "topic"})
	p.commit("topic1")
	topic := p.build(kept).reuses(t, main, "stamp").has(t, "seen", "a")
	p.next("topic2").reuses(t, topic, "stamp", "own").has(t, "seen", "a topic1")

	p.Git("checkout", "-q", "main")
	p.Write(files{".ci/docker/v": "private"})
	p.build(kept)
	p.commit("b")
	p.build(kept).has(t, "seen", "a")

	p.Git("checkout", "-q", "topic")
	p.next("topic3").has(t, "seen", "a b")
	p.Sh("git checkout -q main && git merge -q -X theirs topic -m merge")
	p.Imgkey("resolve", "--json").Is("hit")
	p.next("c").reuses(t, topic, "own").has(t, "seen", "a b topic3")
}

func TestARebuildUsesNoCacheAndSpoilsNone(t *testing.T) {
	p := newTeam(t, buildctl, "build-cache: all", "FROM BASE\n"+stamp("stamp")+counting)
	m := p.runner()
	p.commit("a")
	first := p.build(m)
	differences := m.Imgkey("verify", "--rebuild", "ci").Exits(1).Prints("stamp").Stdout
	if strings.Contains(differences, "seen") {
		t.Errorf("the rebuild's cache mount was not empty:\n%s", differences)
	}
	p.commit("b")
	p.build(m).reuses(t, first, "stamp").has(t, "seen", "a")
}

func TestPruneLsAndVerifyKnowCaches(t *testing.T) {
	p := newTeam(t, buildctl, "build-cache: all", "FROM BASE\n"+counting)
	m := p.runner()
	for _, v := range []string{"a", "b", "c"} {
		p.commit(v)
		p.build(m)
	}
	p.commit("fails")
	m.Imgkey("resolve").Exits(1)
	p.Imgkey("ls", "--remote", "--json").OK().Prints(`"buildCache":`, "(build cache)")
	p.Imgkey("prune", "--remote", "--keep-last", "9", "--yes").OK().Prints("no build starts from it")
	testbed.Equal(t, "caches: the last image's and the failed build's", len(p.cacheTags()), 2)
	p.registry.CollectGarbage(t)
	p.Imgkey("verify", "--remote").OK()
	p.next("d").has(t, "seen", "a b c fails")

	tag := p.proxy.Host + "/team/ci:" + p.cacheTags()[0]
	child := p.Sh("crane manifest " + tag + " | jq -r '.manifests[0].digest'")
	p.Output("crane", "delete", p.proxy.Host+"/team/ci@"+child)
	p.Imgkey("verify", "--remote").Exits(1).Prints(tag, "is missing")
	p.Imgkey("verify", "--remote", "--repair")
	p.Imgkey("verify", "--remote").OK()
}

func TestTheMainLineMayHaveSeveralBranches(t *testing.T) {
	p := newTeam(t, buildctl, "", stamped)
	p.Commit(files{"imgkey.yaml": "main-branches: [main, 'night*']\nimages: {ci: {network: none, tags: ['{{.Branch}}']}}"})
	p.Git("checkout", "-qb", "nightly")
	p.commit("tonight")

	// As actions/checkout does for a commit's hash.
	m := p.runner().In(t.TempDir())
	m.Setenv("CI", "true")
	m.Sh("git init -q . && git remote add origin " + p.Dir + " && git fetch -q --depth=1 origin " + p.Git("rev-parse", "HEAD") + " && git checkout -q FETCH_HEAD")
	digest := m.Imgkey("resolve", "--json").Is("built").Digest
	for _, tag := range []string{"last", "nightly"} {
		testbed.Equal(t, tag, p.Output("crane", "digest", p.proxy.Host+"/team/ci:"+tag), digest)
	}
}
