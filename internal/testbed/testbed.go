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
	"testing"
)

// shared is what the tests of one package have in common. Main sets it up.
var shared struct {
	dir    string
	binary string
}

// Main is the body of a TestMain. It builds imgkey, runs the tests, and stops the engine if a test asked for it.
func Main(m *testing.M) int {
	// Servers keep their sockets here. A test's own folder could be too long for a socket's path of 108 bytes.
	shared.dir = Must(os.MkdirTemp("", "ik"))
	defer os.RemoveAll(shared.dir)

	shared.binary = filepath.Join(shared.dir, "bin", "imgkey")
	if err := buildImgkey(shared.binary); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}

	defer stopSharedEngine()
	return m.Run()
}

// buildImgkey writes imgkey to path. `go build` would link it again for each package of tests, whereas `go run` keeps
// the linked program in the build cache. With -exec it runs `cp PROGRAM path` in the program's place.
func buildImgkey(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	build := exec.CommandContext(context.Background(), "go", "run", "-exec", "cp", "./cmd/imgkey", path)
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building imgkey: %w\n%s", err, out)
	}
	return nil
}

// Binary is the imgkey that Main built.
func Binary() string {
	return shared.binary
}

// Root is the root of imgkey's source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Pages returns the paths of the README and of the manual.
func Pages() []string {
	return slices.Concat(
		[]string{Root() + "/README.md"},
		Must(filepath.Glob(Root()+"/docs/*.md")),
		Must(filepath.Glob(Root()+"/docs/*/*.md")),
	)
}

// Tools is the folder that .ci/install-testbed filled. Tests may keep what is slow to make there between runs.
func Tools(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("IMGKEY_TESTBED")
	if dir == "" {
		tb.Fatal("IMGKEY_TESTBED is not set: run these tests with `make test`")
	}
	return dir
}

// InteropProgram returns the path of a program that .ci/install-interop has installed. It is on no PATH.
func InteropProgram(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(Tools(tb), "interop", "bin", name)
	if _, err := os.Stat(path); err != nil {
		tb.Fatalf("%v: run these tests with `make interop`", err)
	}
	return path
}
