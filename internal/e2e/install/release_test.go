//go:build testbed && release

package install_test

import (
	"crypto/sha256"
	"debug/elf"
	"debug/macho"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(string(testbed.Must(exec.CommandContext(t.Context(), "go", "env", name).Output())))
}

// released returns a machine whose folder is a repository of the present sources, tagged v0.1.0.
// It has this machine's Go caches, and no way to download anything.
func released(t *testing.T) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t)
	m.Output("bash", "-c", `git -C "$0" -c safe.directory="$0" ls-files -z --cached --others --exclude-standard | tar -C "$0" --null -T - --ignore-failed-read -c | tar -x`, testbed.Root())
	m.Commit(nil)
	m.Git("tag", "v0.1.0")
	m.Setenv("GOCACHE", goEnv(t, "GOCACHE"))
	m.Setenv("GOMODCACHE", goEnv(t, "GOMODCACHE"))
	m.Setenv("GOPROXY", "off")
	return m
}

// doesTheMainJob runs a binary in a project of its own, and returns its version.
func doesTheMainJob(t *testing.T, binary string) string {
	t.Helper()
	m := testbed.NewMachine(t)
	m.Setenv("IMGKEY_REGISTRY", testbed.StartRegistry(t).Host)
	m.Write(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY a /\n", ".ci/docker/a": "1"})
	m.Run(binary, "resolve", "--json").Is("built")
	m.Run(binary, "resolve", "--json").Is("hit")
	m.In(t.TempDir()).Run(binary, "init", "--recipe", "torch").OK()
	return m.Output(binary, "--version")
}

func TestGoInstallFromAGitURL(t *testing.T) {
	m := released(t)
	m.Git("config", "--global", "url.file://"+m.Dir+".insteadOf", "https://github.com/imgkey/imgkey")
	// The module cache is the test's own, so that this made-up version stays out of the real one.
	// The real one serves the dependencies.
	m.Setenv("GOMODCACHE", t.TempDir())
	m.Setenv("GOFLAGS", "-modcacherw -trimpath")
	m.Setenv("GOPROXY", "file://"+goEnv(t, "GOMODCACHE")+"/cache/download")
	m.Setenv("GOPRIVATE", "github.com/imgkey")
	m.Setenv("GOSUMDB", "off")
	m.Setenv("GOBIN", m.Home+"/bin")
	m.In(m.Home).Output("go", "install", "github.com/imgkey/imgkey/cmd/imgkey@v0.1.0")
	if version := doesTheMainJob(t, m.Home+"/bin/imgkey"); version != "imgkey version v0.1.0" {
		t.Errorf("got %q", version)
	}
}

func TestSnapshot(t *testing.T) {
	m := released(t)
	m.Git("remote", "add", "origin", "https://git.invalid/imgkey/imgkey") // With none, goreleaser ignores the tag.
	m.Output("goreleaser", "release", "--snapshot", "--clean")
	checksums := testbed.Read(t, m.Dir, "dist/checksums.txt")
	for _, platform := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"} {
		binary := testbed.Must(filepath.Glob(m.Dir + "/dist/imgkey_" + platform + "*/imgkey"))[0]
		if line := fmt.Sprintf("%x  imgkey_%s\n", sha256.Sum256([]byte(testbed.Read(t, binary))), platform); !strings.Contains(checksums, line) {
			t.Errorf("the checksums lack %q:\n%s", line, checksums)
		}
		if strings.HasPrefix(platform, "darwin") {
			testbed.Check(t, testbed.Must(macho.Open(binary)).Close())
			continue
		}
		file := testbed.Must(elf.Open(binary))
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", binary)
		}
		file.Close()
		if platform == "linux_"+runtime.GOARCH && !strings.Contains(doesTheMainJob(t, binary), "0.1.0-SNAPSHOT") {
			t.Error("the binary does not know its version")
		}
	}
}
