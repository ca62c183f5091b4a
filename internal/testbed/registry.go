package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Registry is a running distribution registry.
type Registry struct {
	Host    string // 127.0.0.1:PORT
	Storage string // the folder that holds its blobs
	config  string
}

// StartRegistry starts an empty registry that allows deletes. Each setting is one of the registry's own
// environment variables, such as REGISTRY_STORAGE_DELETE_ENABLED=false.
func StartRegistry(tb testing.TB, settings ...string) *Registry {
	tb.Helper()
	dir := tb.TempDir()
	r := &Registry{Host: FreeAddress(), Storage: filepath.Join(dir, "data"), config: filepath.Join(dir, "config.yml")}
	Write(tb, dir, Files{"config.yml": fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {addr: %q, relativeurls: true}
`, r.Storage, r.Host)})
	env := append([]string{"HOME=" + dir}, settings...)
	d, err := startDaemon(filepath.Join(dir, "log"), env, []string{"docker-registry", "serve", r.config},
		func() bool { return accepts("tcp", r.Host) })
	Check(tb, err)
	tb.Cleanup(d.halt)
	return r
}

// CollectGarbage runs the registry's own garbage collection.
func (r *Registry) CollectGarbage(tb testing.TB) {
	tb.Helper()
	if out, err := exec.CommandContext(context.Background(), "docker-registry", "garbage-collect", r.config).CombinedOutput(); err != nil {
		tb.Fatalf("garbage-collect: %v\n%s", err, out)
	}
}

// DeletesMeetATagWrite makes the first delete of each manifest find the registry's storage as it is while another
// tag is being written: with an empty file for that tag.
func (r *Registry) DeletesMeetATagWrite(tb testing.TB) Fault {
	tb.Helper()
	var met sync.Map
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		repo, _, isManifest := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2/"), "/manifests/")
		if _, again := met.LoadOrStore(request.Method+request.URL.Path, true); request.Method == http.MethodDelete && isManifest && !again {
			tag := filepath.Join(r.Storage, "docker/registry/v2/repositories", repo, "_manifests/tags", rand.Text())
			Write(tb, tag, Files{"current/link": ""})
			defer os.RemoveAll(tag)
		}
		next.ServeHTTP(w, request)
	}
}
