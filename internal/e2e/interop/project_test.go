//go:build interop

package interop_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const projectConfig = `images:
  base: {network: host, tags: [stable], test: "grep -q openssl /var/lib/dpkg/status"}
  ci: {network: none, context: child, contexts: {base: "image:base"}, layers: delta}
`

// baseDockerfile takes the base image, and the URL of the package list.
const baseDockerfile = `FROM %s
RUN mkdir -p /var/lib/dpkg; wget -qO /var/lib/dpkg/status %s
`

// project has an image `base`, which installs the package that a server offers, and its child `ci`.
type project struct {
	*testbed.Machine
	t            *testing.T
	minorVersion *atomic.Int32 // of the package that the server offers
}

// newProject commits a project that publishes to registry, which is HOST or HOST/PATH.
func newProject(t *testing.T, registry string) project {
	t.Helper()
	p := project{
		Machine:      testbed.NewMachine(t).With(testbed.SharedEngine(t)),
		t:            t,
		minorVersion: new(atomic.Int32),
	}
	packages := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "Package: openssl\nStatus: install ok installed\nVersion: 3.%d\n", p.minorVersion.Load())
	}))
	t.Cleanup(packages.Close)

	busybox := testbed.StartRegistry(t).PushBusybox(t)
	p.Commit(testbed.Files{
		"imgkey.yaml":           projectConfig,
		".ci/docker/Dockerfile": fmt.Sprintf(baseDockerfile, busybox, packages.URL),
		"child/Dockerfile":      "FROM base\nCOPY files /",
		"child/files/pin":       "1",
	})
	p.Setenv("IMGKEY_REGISTRY", registry)
	p.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return p
}

// configure commits further settings of an image.
func (p project) configure(image, settings string) {
	p.t.Helper()
	config := testbed.Read(p.t, p.Dir, "imgkey.yaml")
	start := "  " + image + ": {"
	p.Commit(testbed.Files{"imgkey.yaml": strings.Replace(config, start, start+settings+", ", 1)})
}
