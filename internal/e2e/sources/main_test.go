//go:build testbed

// Package sources tests pinned sources, matrices and images that build on images, with real git and real builders.
package sources

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const bundle = "FROM scratch\nARG V\nLABEL v=$V\nCOPY data /data\n"

type project struct {
	*testbed.Machine
	t *testing.T
}

func newProject(t *testing.T) project {
	t.Helper()
	p := project{testbed.NewMachine(t), t}
	p.Setenv("IMGKEY_LEASE_TIMEOUT", "1500ms")
	p.Commit(testbed.Files{".ci/docker/Dockerfile": bundle, ".ci/docker/data": "first"})
	return p
}

func (p project) config(lines ...string) {
	p.Write(testbed.Files{"imgkey.yaml": strings.Join(lines, "\n") + "\n"})
}

// upstream makes a repository beside the project, which allows what the large hosts do.
func (p project) upstream(name string, files testbed.Files) (_ *testbed.Machine, commit string) {
	parent := filepath.Dir(p.Dir)
	testbed.Write(p.t, parent, testbed.Files{name + "/": ""})
	m := p.In(filepath.Join(parent, name))
	commit = m.Commit(files)
	m.Git("config", "uploadpack.allowFilter", "true")
	return m, commit
}

type pin struct{ Ref, Commit, Version string }

type lock struct {
	Hour    string
	Bases   map[string]string
	Sources map[string]pin
}

// lock runs the command, and reads the file.
func (p project) lock(args ...string) (l lock) {
	p.t.Helper()
	p.Imgkey(append([]string{"lock"}, args...)...).OK()
	testbed.Check(p.t, yaml.Unmarshal([]byte(testbed.Read(p.t, p.Dir, "imgkey.lock")), &l))
	return l
}

func (p project) resolve(args ...string) testbed.Result {
	p.t.Helper()
	return p.Imgkey(append([]string{"resolve", "--json"}, args...)...)
}

// files exports an image, and returns the folder.
func (p project) files(image string) string {
	p.t.Helper()
	dir := filepath.Join(p.t.TempDir(), "files")
	p.Imgkey("export", image, "-o", dir).OK()
	return dir
}

func statuses(images []testbed.Image) string {
	var words []string
	for _, image := range images {
		words = append(words, image.Name+"="+image.Status)
	}
	return strings.Join(words, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
