//go:build testbed

package refresh_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestARefreshAndTheWayBack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Imgkey("resolve").Exits(0, "checking")
	first := p.digests()
	p.Imgkey("rollback", "base").Exits(1, "nothing to go back to")
	testbed.Equal(t, "young images", p.Imgkey("resolve", "--json", "--max-age=7d").Statuses(), "base=hit ci=hit")
	testbed.Equal(t, "the plan for old ones", p.Imgkey("plan", "--json", "--max-age=1ms", "base").Statuses(), "base=miss ci=miss")

	p.version.Store(13)
	p.Imgkey("resolve", "--max-age=1ms").Exits(1, "its test failed", "localhost/imgkey-failed/base:latest")
	testbed.Equal(t, "after a failing test", p.digests(), first)
	p.Run("docker", "run", "--rm", "--network=none", "localhost/imgkey-failed/base", "cat", "/var/lib/dpkg/status").Prints("3.13")
	p.Imgkey("prune", "--keep-commits=1").Prints("it failed its test")

	// Two machines at once.
	p.version.Store(1)
	other := p.In(p.Dir)
	other.Setenv("IMGKEY_CACHE_DIR", t.TempDir())
	var logs string
	for _, m := range []*testbed.Machine{p.Machine, other} {
		m.Setenv("GITHUB_STEP_SUMMARY", p.Home+"/summary")
		m.Setenv("IMGKEY_LEASE_TIMEOUT", "6s")
	}
	for _, process := range []*testbed.Process{p.Start("imgkey", "resolve", "--max-age=1ms", "base"), other.Start("imgkey", "resolve", "--max-age=1ms", "base")} {
		logs += process.Result().OK().Stderr
	}
	testbed.Equal(t, "builds", strings.Count(logs, ": built in"), 2)
	for where, text := range map[string]string{"the log": logs, "the summary": testbed.Read(t, p.Home, "summary")} {
		testbed.Equal(t, "the package in "+where, strings.Contains(text, "deb openssl 3.0 → 3.1"), true)
	}
	p.Imgkey("verify", "--remote").OK()
	testbed.Equal(t, "the rows of replaced images", strings.Count(p.Output("imgkey", "ls", "--remote"), "no, replaced"), 2)
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").Prints("kept for a rollback")

	// A rollback is killed at each of its writes in turn.
	for survives := int32(0); ; survives++ {
		var writes atomic.Int32
		started := make(chan *testbed.Process, 1)
		p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if next.ServeHTTP(w, r); r.Method == http.MethodPut && !strings.Contains(r.URL.Path, "/note-") && writes.Add(1) > survives {
				_ = (<-started).Process.Kill()
			}
		})
		process := p.Start("imgkey", "rollback", "base")
		started <- process
		code := process.Result().Code
		p.proxy.Inject(nil)
		if p.Imgkey("verify", "--remote", "--json").Prints(`"place"`); code == 0 {
			break
		}
	}
	testbed.Equal(t, "after a rollback", p.digests(), first)
	p.Imgkey("rollback", "base").Exits(0, "it was rolled back")
	p.Imgkey("run", "ci", "--network=none", "--", "cat", "/var/lib/dpkg/status").Prints("3.0")
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--keep-replaced=0", "--yes").Prints("delete base", "delete ci")
	testbed.Equal(t, "after a prune", p.digests(), first)

	p.Imgkey("resolve", "--force", "base").OK()
	p.Imgkey("rollback", "ci").Exits(0, "`imgkey rollback base` makes them agree")
	p.Imgkey("rollback", "base").OK()
	testbed.Equal(t, "after a rollback of the child, and then of its parent", p.digests(), first)
}

func TestAnImageThatWasNeverTestedIsTestedBeforeItIsPublished(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.version.Store(13)
	config := testbed.Read(t, p.Dir, "imgkey.yaml")
	p.Write(testbed.Files{"imgkey.yaml": strings.Replace(config, "! grep", "grep", 1)})
	p.Imgkey("resolve", "--no-push", "base").OK()
	p.Write(testbed.Files{"imgkey.yaml": config})
	p.Imgkey("resolve", "base").Exits(1, "taking a copy", "its test failed")
	p.StartBuildKit()
	p.Imgkey("resolve", "base", "--force").Exits(1, "its test failed")
	p.Imgkey("resolve", "base", "--no-build").Exits(3)
}

func TestDiff(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const env = "child/files/opt/conda/"
	for _, settings := range []string{"layers: delta", "layers: as-built", "lazy: true"} {
		config := regexp.MustCompile(`(layers|lazy): [\w-]+`).ReplaceAllString(testbed.Read(t, p.Dir, "imgkey.yaml"), settings)
		p.Sh("rm -rf " + env)
		p.Commit(testbed.Files{"imgkey.yaml": config, "child/files/pin": settings, env + "conda-meta/zlib-ng-2.1-h0.json": "{}"})
		p.Imgkey("resolve").OK()
		p.Sh("rm -r " + env)
		p.Commit(testbed.Files{env + "conda-meta/zlib-ng-2.2-h0.json": "{}", env + "lib/site-packages/tqdm-4.6.dist-info/RECORD": "12345"})
		p.Imgkey("resolve").OK()

		m := testbed.NewMachine(t).In(p.Dir)
		p.proxy.Requests()
		m.Imgkey("diff", "--registry", p.proxy.Host+"/main", "ci", "HEAD~", "HEAD").Prints(
			"package conda zlib-ng 2.1-h0 → 2.2-h0", "package pip tqdm added: 4.6", "files /opt/conda/lib: 1 added, 0 removed, 0 changed, +5B", "input file files/opt")
		if blobs := len(slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`/blobs/\S+`).FindAllString(strings.Join(p.proxy.Requests(), " "), -1))))); blobs > 4 && settings != "lazy: true" {
			t.Errorf("with %s it reads %d blobs", settings, blobs)
		}
	}
	p.Imgkey("diff", "ci", "ci").Exits(0, "nothing differs")
	p.Imgkey("diff", "ci", p.registry.Host+"/main/ci:none").Exits(3, "there is no image")
}
