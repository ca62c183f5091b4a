package testbed

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

// distributionConfig takes the storage folder and the address.
const distributionConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {addr: %q, relativeurls: true}
`

// Registry is a running registry.
type Registry struct {
	Host    string // 127.0.0.1:PORT
	Storage string // the folder that holds its blobs
	dir     string // holds its storage, config and log
}

// StartRegistry starts an empty distribution registry that allows deletes. Each setting is one of the registry's
// own environment variables, such as REGISTRY_STORAGE_DELETE_ENABLED=false.
func StartRegistry(tb testing.TB, settings ...string) *Registry {
	tb.Helper()
	r := newRegistry(tb)
	r.serve(tb, "docker-registry", fmt.Sprintf(distributionConfig, r.Storage, r.Host), settings...)
	return r
}

// newRegistry chooses the address and the folder of a registry.
func newRegistry(tb testing.TB) *Registry {
	tb.Helper()
	dir := tb.TempDir()
	return &Registry{
		Host:    FreeAddress(),
		Storage: filepath.Join(dir, "data"),
		dir:     dir,
	}
}

func (r *Registry) configPath() string {
	return filepath.Join(r.dir, "config.yaml")
}

// serve runs a registry's program with a config until the test ends.
func (r *Registry) serve(tb testing.TB, program, config string, env ...string) {
	tb.Helper()
	Check(tb, replaceFile(r.configPath(), config))
	server, err := startDaemon(daemonSpec{
		argv:    []string{program, "serve", r.configPath()},
		env:     append([]string{"HOME=" + r.dir}, env...),
		logPath: filepath.Join(r.dir, "log"),
		ready:   func() bool { return accepts("tcp", r.Host) },
	})
	Check(tb, err)
	tb.Cleanup(server.stop)
}

// CollectGarbage runs the garbage collection of a distribution registry.
func (r *Registry) CollectGarbage(tb testing.TB) {
	tb.Helper()
	collect := exec.CommandContext(context.Background(), "docker-registry", "garbage-collect", r.configPath())
	if out, err := collect.CombinedOutput(); err != nil {
		tb.Fatalf("garbage-collect: %v\n%s", err, out)
	}
}
