package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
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

// programs returns the engine's dockerd, and the folder of the programs that it starts.
func (k EngineKind) programs(tools string) (dockerd, binDir string) {
	if k == Docker20 {
		return "/usr/sbin/dockerd", "/usr/bin" // Debian 12's own.
	}
	binDir = filepath.Join(tools, "bin")
	if os.Getenv("IMGKEY_TEST_DOCKER") == "29" { // `make interop` runs some tests again with that in place of 26.
		interop := filepath.Join(tools, "interop", "bin")
		return filepath.Join(interop, "dockerd"), interop + ":" + binDir
	}
	return filepath.Join(binDir, "dockerd"), binDir
}

// config returns the engine's daemon.json.
func (k EngineKind) config() string {
	return fmt.Sprintf(`{"features": {"containerd-snapshotter": %t}}`, k == Docker26Containerd)
}

// Engine is a running Docker engine. It has no bridge: builds and containers use the host's network or none.
type Engine struct {
	Host   string // for DOCKER_HOST
	dir    string
	spec   daemonSpec
	daemon *daemon // nil if the test bed did not start it
}

// sharedEngine is set by the first call of SharedEngine.
var sharedEngine struct {
	once   sync.Once
	engine *Engine
	err    error
}

// SharedEngine is the engine that the tests of a package share: the one at DOCKER_HOST, or else their own.
func SharedEngine(tb testing.TB) *Engine {
	tb.Helper()
	tools := Tools(tb)
	sharedEngine.once.Do(func() {
		if host := os.Getenv("DOCKER_HOST"); host != "" {
			sharedEngine.engine = &Engine{Host: host}
			return
		}
		sharedEngine.engine, sharedEngine.err = startEngine(tools, Docker26)
	})
	Check(tb, sharedEngine.err)
	return sharedEngine.engine
}

// stopSharedEngine stops the shared engine, if the test bed has started one.
func stopSharedEngine() {
	engine := sharedEngine.engine
	if engine != nil && engine.daemon != nil {
		engine.Stop()
	}
}

// StartEngine starts an empty engine for one test.
func StartEngine(tb testing.TB, kind EngineKind) *Engine {
	tb.Helper()
	engine, err := startEngine(Tools(tb), kind)
	Check(tb, err)
	tb.Cleanup(engine.Stop)
	return engine
}

func startEngine(tools string, kind EngineKind) (*Engine, error) {
	dir := Must(os.MkdirTemp(shared.dir, "e"))
	configPath := dir + "/daemon.json"
	if err := os.WriteFile(configPath, []byte(kind.config()), 0o600); err != nil {
		return nil, err
	}

	if err := shareMounts(dir + "/data"); err != nil {
		return nil, err
	}
	socket := dir + "/sock"
	host := "unix://" + socket
	dockerd, binDir := kind.programs(tools)
	spec := daemonSpec{
		argv: []string{
			dockerd,
			"--config-file", configPath,
			"--data-root", dir + "/data",
			"--exec-root", dir + "/x",
			"--pidfile", dir + "/pid",
			"-H", host,
			// It must leave the machine's network alone.
			"--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none",
		},
		env:     []string{"PATH=" + binDir + ":/usr/sbin:/usr/bin:/sbin:/bin"},
		logPath: dir + "/log",
		ready:   func() bool { return accepts("unix", socket) && engineAnswers(host) },
	}
	server, err := startDaemon(spec)
	if err != nil {
		return nil, err
	}
	return &Engine{Host: host, dir: dir, spec: spec, daemon: server}, nil
}

// Restart stops the engine, and starts it again with the images that it has.
func (e *Engine) Restart(tb testing.TB) {
	tb.Helper()
	e.daemon.stop()
	server, err := startDaemon(e.spec)
	Check(tb, err)
	e.daemon = server
}

// Mounts returns the folders of the engine's that have a lazy image's files mounted on them.
func (e *Engine) Mounts() []string {
	return mountsBelow(e.dir, "fuse.imgkey")
}

func engineAnswers(host string) bool {
	return exec.CommandContext(context.Background(), "docker", "-H", host, "version").Run() == nil
}

// Hidden returns the start of a command line that hides the engine's own folder from the program that follows.
// That is how a user who is not root sees it.
func (e *Engine) Hidden() []string {
	return []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs none "$0" && exec "$@"`, e.dir + "/data"}
}

// Stop stops the engine and deletes its images. It may be called twice.
func (e *Engine) Stop() {
	e.daemon.stop()
	removeWithMounts(e.dir)
}
