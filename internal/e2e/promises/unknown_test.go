//go:build testbed

package promises_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestACheckoutThatGitRefusesIsNobodys(t *testing.T) {
	p := newProject(t, nil)
	p.Output("chown", "-R", "4242", ".")
	built := p.resolve().Exits(0, "no owner", "dubious ownership").Is("built")
	equal(t, "`last` exists", p.has(p.tag("last")), false)
	p.Write(files{".ci/docker/version": "two"})
	p.Imgkey("prune", "--remote", "--keep-last", "1", "--yes").Exits(1, "cannot tell whose")
	equal(t, "the image exists", p.has(built.Ref), true)
}

func TestOnlyTheDefaultBranchsOwnCommitMovesLast(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nCOPY version /\n"})
	for _, variables := range [][]string{
		{"BUILDKITE_BRANCH=main", "BUILDKITE_PULL_REQUEST=7"}, {"BRANCH_NAME=main", "CHANGE_ID=7"},
		{"CIRCLE_BRANCH=main", "CIRCLE_PULL_REQUEST=https://example.invalid/7"},
	} {
		p.Commit(files{".ci/docker/version": variables[0]})
		p.Output("env", append(variables, "imgkey", "resolve")...)
	}
	main := p.Git("rev-parse", "HEAD")
	p.Git("checkout", "-q", "--detach")
	p.Commit(files{".ci/docker/version": "someone's commit"})
	p.Output("env", "GITHUB_REF_NAME=main", "GITHUB_SHA="+main, "imgkey", "resolve")
	equal(t, "`last` exists", p.has(p.tag("last")), false)
}

func TestAFailingEngineIsNoMiss(t *testing.T) {
	p := newProject(t, nil)
	p.resolve("--offline").Is("built")
	for _, failing := range []string{"/_ping", "/images/"} {
		engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Api-Version", "1.45"); strings.Contains(r.URL.Path, failing) {
				http.Error(w, "out of order", http.StatusInternalServerError)
			}
		}))
		p.Setenv("DOCKER_HOST", strings.Replace(engine.URL, "http", "tcp", 1))
		p.resolve("--offline", "--no-build").Exits(1, "Docker engine")
		engine.Close()
	}
}

func TestAStoreThatCannotBeReadIsNotSetAside(t *testing.T) {
	t.Parallel()
	m := testbed.NewMachine(t)
	m.Write(files{".ci/docker/Dockerfile": "FROM scratch\nCOPY a /\n", ".ci/docker/a": "a"})
	m.Imgkey("resolve").OK()
	m.Sh(`cd "$IMGKEY_CACHE_DIR/store" && mv index.json kept && mkdir index.json`)
	m.Imgkey("resolve").Exits(1, "list of images")
	m.Sh(`cd "$IMGKEY_CACHE_DIR/store" && rmdir index.json && mv kept index.json`)
	m.Imgkey("resolve", "--json").Is("hit")
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	m := testbed.NewMachine(t)
	m.Sh(`mkdir "$IMGKEY_CACHE_DIR" && mount -t tmpfs -o size=2m none "$IMGKEY_CACHE_DIR"`)
	t.Cleanup(func() { m.Output("umount", m.Cache) })
	fill := func() { m.Sh(`cat /dev/zero >>"$IMGKEY_CACHE_DIR/filler" 2>/dev/null || true`) }
	m.Write(files{".ci/docker/Dockerfile": "FROM scratch\nCOPY a /\n"})
	for range 2 {
		m.Sh("head -c 100000 /dev/urandom >.ci/docker/a")
		m.Imgkey("resolve").OK()
	}
	fill()
	m.Imgkey("prune", "--keep-last", "1", "--yes").Exits(0, "deleted 1")

	m.Sh(`printf x | dd conv=notrunc status=none of="$(ls -S "$IMGKEY_CACHE_DIR"/store/blobs/sha256/* | head -1)" seek=100 bs=1`)
	fill()
	m.Imgkey("resolve", "--registry", testbed.StartRegistry(t).Host).Exits(1, "the disk is full")
}

func TestAClosedPipeLeavesNoLease(t *testing.T) {
	p := newProject(t, nil)
	p.Sh("imgkey resolve 2>&1 | head -0 || true")
	lacks(t, p.Output("crane", "ls", p.registry.Host+"/team/ci"), "lease-")
}

func TestASignalEndsTheKeying(t *testing.T) {
	t.Parallel()
	m := testbed.NewMachine(t)
	m.Write(files{".ci/docker/Dockerfile": "FROM scratch\nCOPY huge /\n"})
	m.Sh("truncate -s 4T .ci/docker/huge")
	keying := m.Start("imgkey", "key")
	m.Sh(fmt.Sprintf("until ls -l /proc/%d/fd | grep -q huge; do sleep 0.05; done; kill %[1]d", keying.Process.Pid))
	keying.Result().Exits(1, "interrupted")
}
