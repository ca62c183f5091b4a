// Package testbed runs the real programs that imgkey's tests and benchmarks talk to: Docker engines, BuildKit,
// a registry and git. Each server is private, on loopback or a socket, and is stopped by process id.
package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// shared is what the tests of one package have in common. Main sets it up.
var shared struct {
	dir    string
	binary string
	engine func() (*Engine, error)
}

// Main is the body of a TestMain. It builds imgkey, runs the tests, and stops the engine if a test asked for it.
func Main(m *testing.M) int {
	// Not under the tests' own folders: socket paths end at 108 bytes.
	dir, err := os.MkdirTemp("", "ik")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	shared.dir, shared.binary = dir, filepath.Join(dir, "bin", "imgkey")

	build := exec.CommandContext(context.Background(), "go", "build", "-o", shared.binary, "./cmd/imgkey")
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building imgkey: %v\n%s", err, out)
		return 1
	}

	var own *Engine
	shared.engine = sync.OnceValues(func() (*Engine, error) {
		if host := os.Getenv("DOCKER_HOST"); host != "" {
			return &Engine{Host: host}, nil
		}
		var err error
		own, err = startEngine(Docker26)
		return own, err
	})
	code := m.Run()
	if own != nil {
		own.Stop()
	}
	return code
}

// Root is the root of imgkey's source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Binary is the imgkey that Main built.
func Binary() string { return shared.binary }

// Tools is the folder that .ci/install-testbed filled. Tests may keep base images there between runs.
func Tools(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("IMGKEY_TESTBED")
	if dir == "" {
		tb.Fatal("IMGKEY_TESTBED is not set: run these tests with `make test`")
	}
	return dir
}

// Check stops the test at an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Must unwraps the result of a set-up step that has no business failing.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Pages returns the paths of the README and of the manual.
func Pages() []string {
	return slices.Concat([]string{Root() + "/README.md"}, Must(filepath.Glob(Root()+"/docs/*.md")), Must(filepath.Glob(Root()+"/docs/*/*.md")))
}
