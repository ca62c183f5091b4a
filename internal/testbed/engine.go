package testbed

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// EngineKind is a version and set-up of Docker.
type EngineKind int

// The engines that the test bed can start.
const (
	Docker26           EngineKind = iota // with overlay2
	Docker26Containerd                   // with containerd's image store
	Docker20                             // has no zstd, heredocs or named contexts
)

// Engine is a running Docker engine. It has no bridge: builds and containers use the host's network or none.
type Engine struct {
	Host   string // for DOCKER_HOST
	dir    string
	daemon *daemon
}

// SharedEngine is the engine that the tests of a package share: the one at DOCKER_HOST, or else their own.
func SharedEngine(tb testing.TB) *Engine {
	tb.Helper()
	Tools(tb)
	engine, err := shared.engine()
	Check(tb, err)
	return engine
}

// StartEngine starts an empty engine for one test.
func StartEngine(tb testing.TB, kind EngineKind) *Engine {
	tb.Helper()
	Tools(tb)
	engine, err := startEngine(kind)
	Check(tb, err)
	tb.Cleanup(engine.Stop)
	return engine
}

func startEngine(kind EngineKind) (*Engine, error) {
	dir := Must(os.MkdirTemp(shared.dir, "e"))
	bin := filepath.Join(os.Getenv("IMGKEY_TESTBED"), "bin")
	dockerd, config := filepath.Join(bin, "dockerd"), "{}"
	switch kind {
	case Docker20:
		bin, dockerd = "/usr/bin", "/usr/sbin/dockerd"
	case Docker26Containerd:
		config = `{"features": {"containerd-snapshotter": true}}`
	case Docker26:
	}
	if err := os.WriteFile(dir+"/daemon.json", []byte(config), 0o600); err != nil {
		return nil, err
	}
	engine := &Engine{Host: "unix://" + dir + "/sock", dir: dir}
	argv := []string{
		dockerd, "--config-file", dir + "/daemon.json", "--data-root", dir + "/data", "--exec-root", dir + "/x",
		"--pidfile", dir + "/pid", "-H", engine.Host,
		"--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none",
	}
	var err error
	engine.daemon, err = startDaemon(dir+"/log", []string{"PATH=" + bin + ":/usr/sbin:/usr/bin:/sbin:/bin"}, argv, func() bool {
		return accepts("unix", dir+"/sock") &&
			exec.CommandContext(context.Background(), "docker", "-H", engine.Host, "version").Run() == nil
	})
	if err != nil {
		return nil, err
	}
	return engine, nil
}

// Hidden returns the start of a command line that runs a program which cannot read the engine's own folder,
// as one that is not root cannot.
func (e *Engine) Hidden() []string {
	return []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs none "$0" && exec "$@"`, e.dir + "/data"}
}

// Stop stops the engine and deletes its images. It may be called twice.
func (e *Engine) Stop() {
	e.daemon.halt()
	// The engine leaves the host's network namespace mounted here once a container has used it.
	_ = syscall.Unmount(e.dir+"/x/netns/default", 0)
	os.RemoveAll(e.dir)
}

// StartBuildKit starts a BuildKit daemon with an empty cache, and makes it the machine's buildx builder.
func (m *Machine) StartBuildKit() {
	m.tb.Helper()
	address := m.startBuildKit()
	name := filepath.Base(filepath.Dir(address))
	m.Docker("buildx", "create", "--name", name, "--driver", "remote", address)
	m.Setenv("BUILDX_BUILDER", name)
}

func (m *Machine) startBuildKit() string {
	m.tb.Helper()
	dir := Must(os.MkdirTemp(shared.dir, "b"))
	argv := []string{
		filepath.Join(Tools(m.tb), "bin", "buildkitd"), "--root", dir + "/data", "--addr", "unix://" + dir + "/sock",
		"--otel-socket-path", dir + "/otel", "--oci-worker-net", "host", "--containerd-worker=false",
		"--allow-insecure-entitlement", "network.host",
	}
	d, err := startDaemon(dir+"/log", os.Environ(), argv, func() bool { return accepts("unix", dir+"/sock") })
	Check(m.tb, err)
	m.tb.Cleanup(func() {
		d.halt()
		os.RemoveAll(dir)
	})
	return "unix://" + dir + "/sock"
}
