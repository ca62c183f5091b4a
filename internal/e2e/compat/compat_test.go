//go:build testbed

// Package compat_test holds this code to what the first release promised: its API, and all that it stored.
package compat_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const (
	released = "9a9e02d"
	module   = "github.com/imgkey/imgkey"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// developer returns a machine that can run go, in a folder.
func developer(t *testing.T, dir string) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t).In(dir)
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		m.Setenv(name, value)
	}
	return m
}

// release returns the released source, from git's history.
func release(t *testing.T) *testbed.Machine {
	t.Helper()
	dir := t.TempDir()
	developer(t, testbed.Root()).Sh("git archive " + released + " | tar -x -C " + dir)
	return developer(t, dir)
}

func TestTheAPIIsCompatible(t *testing.T) {
	t.Parallel()
	api := filepath.Join(t.TempDir(), "api")
	release(t).Output("apidiff", "-m", "-w", api, module)
	if broken := developer(t, testbed.Root()).Output("apidiff", "-m", "-incompatible", api, module); broken != "" {
		t.Errorf("a program written against %s would break:\n%s", released, broken)
	}

	// The same check must see a name that is gone.
	damaged := release(t)
	damaged.Sh("sed -i 's/ErrMiss     = fault/errMiss     = fault/' resolve/resolver.go && rm -r cmd")
	if broken := damaged.Output("apidiff", "-m", "-incompatible", api, module); !strings.Contains(broken, "ErrMiss: removed") {
		t.Errorf("apidiff says %q of a removed name", broken)
	}
}

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	old := filepath.Join(t.TempDir(), "imgkey")
	release(t).Output("go", "build", "-o", old, "./cmd/imgkey")
	registry, upstream, m := testbed.StartRegistry(t), testbed.NewMachine(t), testbed.NewMachine(t).With(testbed.SharedEngine(t))
	upstream.Commit(testbed.Files{"lib": "source"})
	m.Setenv("IMGKEY_REGISTRY", registry.Host+"/team")
	m.Write(testbed.Files{
		"imgkey.yaml": "sources: {lib: {git: " + upstream.Dir + ", ref: main}}\nimages:\n" +
			"  ci: {layers: delta, tags: ['{{.Commit}}'], contexts: {lib: 'source:lib'}}\n" +
			"  both: {context: both, platforms: [linux/amd64, linux/arm64]}\n",
		".ci/docker/Dockerfile": "FROM " + registry.PushBusybox(t) + "\nCOPY --from=lib lib /\nCOPY version /\n",
		".ci/docker/version":    "1", "both/Dockerfile": "FROM scratch\nCOPY a /\n", "both/a": "a",
	})
	m.Output(old, "lock")
	m.Commit(nil)
	first := m.Run(old, "resolve", "--json", "ci").Is("built")
	m.Run(old, "resolve", "--json", "--no-push", "both").Is("built")
	lock := testbed.Read(t, m.Dir, "imgkey.lock")

	for _, command := range []string{"key --json", "plan --json", "explain ci --raw", "resolve --json ci", "resolve --json --offline --no-build", "ls --json", "ls --remote --json"} {
		// A plan has gained a field, which no reader of JSON minds.
		now := regexp.MustCompile(`,\n +"reason": .*`).ReplaceAllString(m.Output("imgkey", strings.Fields(command)...), "")
		if before := m.Output(old, strings.Fields(command)...); now != before {
			t.Errorf("`%s` gave\n%s\nand now gives\n%s", command, before, now)
		}
	}
	m.Imgkey("verify").Exits(0, "none broken")
	m.Imgkey("verify", "--remote").Exits(0, "none broken")
	m.Imgkey("lock").OK()
	if now := testbed.Read(t, m.Dir, "imgkey.lock"); now != lock {
		t.Errorf("the lock became:\n%s", now)
	}

	// The release filed a pulled image under the key of the checkout that asked.
	m.Commit(testbed.Files{".ci/docker/version": "2"})
	m.Output(old, "pull", first.Ref)
	second := m.Imgkey("resolve", "--json", "ci").Exits(0, "version changed", "on top of the previous image").Is("built")
	if got := m.Docker("run", "--rm", "--network", "none", second.Ref, "cat", "/version"); got != "2" {
		t.Errorf("the new key's image holds version %q", got)
	}
	m.Imgkey("resolve", "--json", "both").Exits(0, "taking a copy").Is("hit")
	m.Imgkey("prune", "--remote", "--keep-refs", "main", "--yes").Exits(0, "deleted 1")
	m.Run("crane", "manifest", first.Ref).Exits(1)
}
