//go:build testbed

package sources

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/imgkey/imgkey/internal/testbed"
)

const password = "not-a-real-password"

// gitServer serves the repositories beside a project, to those who know the password.
type gitServer struct {
	url  string // with the credentials
	sent atomic.Int64
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (p project) serveGit() *gitServer {
	s := &gitServer{}
	backend := &cgi.Handler{
		Path:   p.Git("--exec-path") + "/git-http-backend",
		Env:    []string{"GIT_PROJECT_ROOT=" + filepath.Dir(p.Dir), "GIT_HTTP_EXPORT_ALL=1"},
		Stderr: io.Discard,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(countingWriter{w, &s.sent}, r)
	}))
	p.t.Cleanup(server.Close)
	s.url = "http://robot:" + password + "@" + server.Listener.Addr().String()
	return s
}

const noiseSize = 300_000

// noise does not compress, so that fetching it shows.
func noise() string {
	content := make([]byte, noiseSize)
	rand.Read(content)
	return string(content)
}

func TestLockFetchesOnlyTheFilesThatItReads(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	server := p.serveGit()
	lib, first := p.upstream("lib", testbed.Files{"version.txt": "1.0", "big": noise(), "pins/big": noise()})
	lib.Commit(testbed.Files{"pins/other.txt": first[:9], "big": noise()})
	p.config("sources:", "  lib: {git: '"+server.url+"/lib', ref: main}",
		"  other: {git: '"+server.url+"/lib', ref-from: {source: lib, files: [pins/other.txt]}}", usesLib)
	equal(t, "the pin", p.lock().Sources["other"], pin{first[:9], first, "1.0+" + first[:7]})
	if sent := server.sent.Load(); sent > noiseSize/4 {
		t.Errorf("the server sent %d bytes", sent)
	}
}

func TestSourcesAreFetchedOnceAndOnlyOnAMiss(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.With(testbed.SharedEngine(t))
	server, registry := p.serveGit(), testbed.StartRegistry(t)
	p.Setenv("IMGKEY_REGISTRY", registry.Host)
	inner, _ := p.upstream("inner", testbed.Files{"inner.txt": "pinned"})
	lib, _ := p.upstream("lib", testbed.Files{"big": noise()})
	lib.Git("submodule", "add", "-q", "../inner", "third_party/inner")
	lib.Commit(testbed.Files{"big": noise(), "lib.txt": "pinned\n", "run.sh": "#!/bin/sh", ".dockerignore": "lib.txt"})
	p.Write(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nARG V\nLABEL v=$V\nCOPY --from=lib / /src\n"})
	configure := func(url string) {
		p.config("sources: {lib: {git: '"+url+"/lib', ref: main}}",
			`images: {fetched: {contexts: {lib: "source:lib"}, matrix: {v: [a, b]}, variant: "{{.Matrix.v}}", args: {V: "{{.Matrix.v}}"}}}`)
	}
	configure(server.url)
	locking := p.Imgkey("lock", "--verbose").OK()
	lib.Commit(testbed.Files{"lib.txt": "moved on"})
	inner.Commit(testbed.Files{"inner.txt": "moved on"})
	p.Git("config", "--global", "core.autocrlf", "true")

	server.sent.Store(0)
	p.Imgkey("plan").OK()
	p.resolve("--no-build").Exits(3)
	equal(t, "the bytes fetched without a build", server.sent.Load(), 0)
	building := p.resolve("--jobs", "2", "--verbose")
	equal(t, "the first run", statuses(building.Images()), "fetched:a=built fetched:b=built")
	equal(t, "the versions of the large file that were fetched", server.sent.Swap(0)/noiseSize, 1)
	files := p.files("fetched:b")
	equal(t, "the files", p.In(files).Sh("find . -type f | LC_ALL=C sort | xargs"), "./src/.gitmodules ./src/big ./src/lib.txt ./src/run.sh ./src/third_party/inner/inner.txt")
	equal(t, "the contents", testbed.Read(t, files, "src/lib.txt")+testbed.Read(t, files, "src/third_party/inner/inner.txt"), "pinned\npinned")
	equal(t, "the script's mode", testbed.Must(os.Stat(files+"/src/run.sh")).Mode(), 0o755)

	p.Sh("echo edited | tee $IMGKEY_CACHE_DIR/sources/*/*/lib.txt")
	p.resolve("fetched:a", "--force").Exits(0, "has been changed")
	equal(t, "the file after an edit in the cache", testbed.Read(t, p.files("fetched:a"), "src/lib.txt"), "pinned\n")
	equal(t, "the files of the cache with the password", p.Run("grep", "-rl", password, p.Cache).Stdout, "")

	// Another password gives the same keys. It is a wrong one, which shows that a hit fetches nothing.
	configure(strings.Replace(server.url, password, password+"-2", 1))
	testbed.Check(t, os.RemoveAll(p.Cache))
	equal(t, "a fresh machine", statuses(p.resolve().Images()), "fetched:a=hit fetched:b=hit")
	for _, text := range []string{
		locking.Stdout, locking.Stderr, building.Stderr, testbed.Read(t, p.Dir, "imgkey.lock"), p.Output("imgkey", "explain", "--raw", "fetched:a"),
		p.Imgkey("lock", "--update", "--verbose").Exits(1).Stderr, p.resolve("--force", "fetched:a").Exits(1).Stderr,
		string(testbed.Must(crane.Manifest(building.Images()[0].Ref))),
	} {
		if strings.Contains(text, password) {
			t.Errorf("the password is in:\n%s", text)
		}
	}
}

func TestATokenInAURLsQueryReachesNoLog(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.config("sources: {lib: {git: '"+p.serveGit().url+"/absent?token="+password+"', ref: main}}", usesLib)
	if said := p.Imgkey("lock").Exits(1, "/absent").Stderr; strings.Contains(said, password) {
		t.Error(said)
	}
}

func TestBuildsUseTheLockedBase(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.With(testbed.SharedEngine(t))
	base := testbed.StartRegistry(t).PushBusybox(t)
	p.Write(testbed.Files{".ci/docker/Dockerfile": "FROM " + base + "\nRUN echo \"${EDITION:-first}\" > /edition\n"})
	p.config("images: {locked: {network: none}}")
	equal(t, "the pin", p.lock().Bases[base], testbed.Must(crane.Digest(base)))

	image := testbed.Must(crane.Pull(base))
	config := testbed.Must(image.ConfigFile()).Config
	config.Env = append(config.Env, "EDITION=second")
	testbed.Check(t, crane.Push(testbed.Must(mutate.Config(image, config)), base))
	edition := func() string {
		return p.Docker("run", "--rm", "--network", "none", p.resolve().Is("built").Ref, "cat", "/edition")
	}
	equal(t, "the base, once its tag has moved", edition(), "first")
	p.Imgkey("lock", "--check").Exits(1)
	equal(t, "the pin", p.lock("--update", "locked").Bases[base], testbed.Must(crane.Digest(base)))
	equal(t, "the base, once its pin has moved", edition(), "second")

	p.Write(testbed.Files{".ci/docker/Dockerfile": "FROM " + base + "-absent"})
	p.Imgkey("lock").Exits(2, "is not in its registry")
}
