package testbed

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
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
	r.serve(tb, "docker-registry", settings...)
	return r
}

// serve runs a registry's program on its config until the test ends.
func (r *Registry) serve(tb testing.TB, program string, env ...string) {
	tb.Helper()
	dir := filepath.Dir(r.config)
	d, err := startDaemon(filepath.Join(dir, "log"), append([]string{"HOME=" + dir}, env...), []string{program, "serve", r.config},
		func() bool { return accepts("tcp", r.Host) })
	Check(tb, err)
	tb.Cleanup(d.halt)
}

// CollectGarbage runs the registry's own garbage collection.
func (r *Registry) CollectGarbage(tb testing.TB) {
	tb.Helper()
	if out, err := exec.CommandContext(context.Background(), "docker-registry", "garbage-collect", r.config).CombinedOutput(); err != nil {
		tb.Fatalf("garbage-collect: %v\n%s", err, out)
	}
}
