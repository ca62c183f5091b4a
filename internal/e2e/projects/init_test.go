//go:build testbed

package projects_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// initialized runs init, and commits what it wrote. It returns what init said, and the config.
func (p project) initialized() (said testbed.Result, config string) {
	p.t.Helper()
	said = p.Imgkey("init").OK()
	p.Commit(nil)
	return said, testbed.Read(p.t, p.Dir, "imgkey.yaml")
}

func (p project) wantChanges(edits map[string]string) {
	p.t.Helper()
	for file, images := range edits {
		edited := testbed.Files{file: testbed.Read(p.t, p.Dir, file) + "\nENV EDITED=1"}
		testbed.Equal(p.t, "an edit to "+file, p.changedBy(edited), images)
	}
}

func TestInitTakesEachBuildFromTheEvidence(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		".github/workflows/images.yml": `jobs:
  base:
    strategy: {matrix: {python: ["3.10", "3.11"]}}
    steps:
      - uses: docker/build-push-action@v6
        with:
          context: shared
          file: base.Dockerfile
          tags: acme/py:${{ matrix.python }}
          build-args: PYTHON=${{ matrix.python }}`,
		"Makefile":                 "test:\n\tdocker build -f tools/Dockerfile-test --target test .\n",
		"base.Dockerfile":          "FROM BASE\nARG PYTHON\nRUN echo $PYTHON\nCOPY . /shared",
		"tools/Dockerfile-test":    "FROM acme/py:3.11 AS test\nCOPY src /\nFROM test\nCOPY README.md /",
		"vendor/theirs/Dockerfile": "FROM BASE",
		"shared/a":                 "",
		"src":                      "",
		"README.md":                "",
	})
	p.Imgkey("key").Exits(2, "imgkey init", "base.Dockerfile, tools/Dockerfile-test")
	said, _ := p.initialized()
	testbed.Equal(t, "what it warns of", said.Stderr, "")
	p.wantChanges(map[string]string{"shared/a": "ci-base-3-10 ci-base-3-11 ci-test", "src": "ci-test", "README.md": ""})
}

func TestInitGuessesAContextAndSaysSo(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"docker/Dockerfile.dev":   "FROM BASE\nCOPY . /src",
		"docker/entrypoint":       "",
		"services/api/Dockerfile": "FROM BASE\nCOPY . /src",
		"services/api/main":       "",
		"ci/Containerfile":        "FROM BASE\nCOPY install requirements.txt /",
		"ci/install":              "",
		"requirements.txt":        "",
	})
	said, config := p.initialized()
	testbed.Equal(t, "the guesses that it says", strings.Count(said.Stderr, "is a guess"), 3)
	testbed.Equal(t, "the guesses that it writes", strings.Count(config, "# The context is a guess"), 3)
	p.wantChanges(map[string]string{"services/api/main": "ci-api ci-dev", "requirements.txt": "ci ci-dev"})
	p.With(testbed.SharedEngine(t)).Imgkey("resolve", "--json", "ci").Is("built")
}

func TestInitFindsTheParentsInAFolderOfDockerfiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"docker/base/Dockerfile":   "FROM ubuntu:24.04\nCOPY own /",
		"docker/base/own":          "",
		"docker/ubuntu/Dockerfile": "FROM ubuntu",
		"docker/Dockerfile.test":   "FROM acme/base\nCOPY --from=ubuntu /a /\nCOPY src /",
		"src":                      "",
	})
	said, _ := p.initialized()
	said.Exits(0, "FROM acme/base is taken to mean docker/base/Dockerfile")
	p.wantChanges(map[string]string{"docker/base/own": "ci-base ci-test", "docker/ubuntu/Dockerfile": "ci-ubuntu"})
}

func TestInitWritesNothingThatKeyRefuses(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"compose.yaml":     "services: {app: {build: app}, remote: {build: 'https://example.invalid/a.git'}}",
		"app/Dockerfile":   "FROM BASE",
		"gpu/Dockerfile":   "ARG ROOT\nFROM ${ROOT}",
		"child/Dockerfile": "FROM acme/gpu",
		"lint/Dockerfile":  "FROM BASE",
	})
	said, config := p.initialized()
	said.Exits(0, "remote is skipped", "ci-gpu is written as a comment", "ci-child is written as a comment")
	testbed.Equal(t, "the images", len(p.keys()), 2)

	filled := strings.NewReplacer("  # ci-", "  ci-", "  #   ", "    ", "FILL-IN", "ubuntu").Replace(config)
	p.Write(testbed.Files{"imgkey.yaml": filled})
	p.Imgkey("plan", "--graph").Prints("ci-gpu miss └─ ci-child miss")
}
