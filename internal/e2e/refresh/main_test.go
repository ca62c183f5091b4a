//go:build testbed

// Package refresh_test covers what keeps images fresh and safe to change: tests, refreshes, rollbacks and tiers.
package refresh_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// project has an image `base`, which installs the package that a server offers, and its child `ci`.
type project struct {
	*testbed.Machine
	t        *testing.T
	registry *testbed.Registry
	proxy    *testbed.Proxy
	version  *atomic.Int32
}

func newProject(t *testing.T) project {
	t.Helper()
	p := project{Machine: testbed.NewMachine(t).With(testbed.SharedEngine(t)), t: t, registry: testbed.StartRegistry(t), version: new(atomic.Int32)}
	p.proxy = testbed.StartProxy(t, p.registry)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "Package: openssl\nStatus: install ok installed\nVersion: 3.%d\n", p.version.Load())
	}))
	t.Cleanup(upstream.Close)
	p.Commit(testbed.Files{
		"imgkey.yaml": `images:
  base: {network: host, tags: [stable], test: "echo checking; ! grep -q 3.13 /var/lib/dpkg/status"}
  ci: {network: none, context: child, contexts: {base: "image:base"}, layers: delta}`,
		".ci/docker/Dockerfile": "FROM " + p.registry.PushBusybox(t) + "\nRUN mkdir -p /var/lib/dpkg; wget -qO /var/lib/dpkg/status " + upstream.URL,
		"child/Dockerfile":      "FROM base\nCOPY files /", "child/files/pin": "1",
	})
	p.Setenv("IMGKEY_REGISTRY", p.proxy.Host+"/main")
	p.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return p
}

// configure commits further settings of an image.
func (p project) configure(image, settings string) {
	p.t.Helper()
	start := "  " + image + ": {"
	p.Commit(testbed.Files{"imgkey.yaml": strings.Replace(testbed.Read(p.t, p.Dir, "imgkey.yaml"), start, start+settings+", ", 1)})
}

// digests returns what the tags of the images name.
func (p project) digests() string {
	p.t.Helper()
	var all []string
	for _, image := range p.Imgkey("plan", "--json").Images() {
		all = append(all, image.Digest, p.Output("crane", "digest", p.registry.Host+"/main/"+image.Name+":last"))
	}
	return strings.Join(append(all, p.Output("crane", "digest", p.registry.Host+"/main/base:stable")), "\n")
}
