//go:build testbed

// Package published_test holds what follows a publish to rules 9 to 15 of docs/how-it-works/architecture.md.
package published_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type files = testbed.Files

// project is a checkout on a machine with an engine, and its registry behind a proxy.
type project struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
	proxy    *testbed.Proxy
	base     string
}

// newProject commits files in which BASE stands for a small base image, and STAMP for a step that differs in each
// real build.
func newProject(t *testing.T, given files) project {
	t.Helper()
	t.Parallel()
	registry := testbed.StartRegistry(t)
	p := project{t: t, registry: registry, proxy: testbed.StartProxy(t, registry), base: registry.PushBusybox(t)}
	p.Machine = p.newMachine()
	p.commit(given)
	return p
}

func (p project) newMachine() *testbed.Machine {
	m := testbed.NewMachine(p.t).With(testbed.SharedEngine(p.t))
	m.Setenv("IMGKEY_REGISTRY", p.proxy.Host+"/team")
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return m
}

func (p project) write(given files) {
	p.t.Helper()
	stamp := "RUN cat /proc/sys/kernel/random/uuid >/stamp # " + p.registry.Host
	for name, content := range given {
		p.Write(files{name: strings.NewReplacer("BASE", p.base, "STAMP", stamp).Replace(content)})
	}
}

func (p project) commit(given files) {
	p.t.Helper()
	p.write(given)
	p.Commit(nil)
}

// elsewhere returns a clone on a machine with an empty cache.
func (p project) elsewhere() project {
	p.t.Helper()
	dir := p.Dir
	p.Machine = p.newMachine()
	p.Git("clone", "-q", dir, ".")
	return p
}

func (p project) resolve(args ...string) testbed.Result {
	p.t.Helper()
	return p.Imgkey(append([]string{"resolve", "--json"}, args...)...)
}

// file reads a file of the image that the registry has.
func (p project) file(ref, name string) string {
	p.t.Helper()
	return p.Sh("crane export " + ref + " - | tar -xO " + name)
}

func (p project) has(ref string) bool { return p.Run("crane", "digest", ref).Code == 0 }

func (p project) repo(name string) string { return p.proxy.Host + "/team/" + name }

// requests returns those since it was last called that match a pattern for "METHOD /path".
func (p project) requests(pattern string) []string {
	var matching []string
	for _, request := range p.proxy.Requests() {
		if regexp.MustCompile(pattern).MatchString(request) {
			matching = append(matching, request)
		}
	}
	return matching
}

// refuse has the proxy answer with a status the requests that match a pattern for "METHOD /path".
func (p project) refuse(pattern string, status int) {
	p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if regexp.MustCompile(pattern).MatchString(r.Method + " " + r.URL.Path) {
			w.WriteHeader(status)
			return
		}
		next.ServeHTTP(w, r)
	})
}

var (
	bundle = files{"imgkey.yaml": "images: {ci: {}}", ".ci/docker/Dockerfile": "FROM scratch\nCOPY v /", ".ci/docker/v": "1"}

	twoPlatforms = files{
		"imgkey.yaml":           "images: {ci: {platforms: [linux/amd64, linux/arm64]}}",
		".ci/docker/Dockerfile": "FROM scratch\nCOPY v /",
		".ci/docker/v":          "1",
	}

	family = files{
		"imgkey.yaml": `defaults: {network: host}
images:
  base: {context: base}
  app: {context: app, contexts: {base: "image:base"}, tags: [stable]}
  top: {context: top, contexts: {app: "image:app"}}`,
		"base/Dockerfile": "FROM BASE\nSTAMP",
		"app/Dockerfile":  "FROM base\nCOPY v /",
		"app/v":           "1",
		"top/Dockerfile":  "FROM app\nENV A=1",
	}
)
