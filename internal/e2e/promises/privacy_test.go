//go:build testbed

package promises_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// wholeRoot copies the checkout, with enough in it that a delta is worth making.
func wholeRoot(t *testing.T) project {
	t.Helper()
	return newProject(t, files{
		"imgkey.yaml": "images: {ci: {context: ., exclude: .git, layers: delta}}", "Dockerfile": "FROM scratch\nCOPY . /src\n",
		".gitignore": ".env\ndist\n", "data": strings.Repeat("ballast ", 50_000),
	})
}

func TestWhatOnlyOneMachineHadIsNotInherited(t *testing.T) {
	for name, private := range map[string]files{"ignored": {".env": "PRIVATE"}, "untracked": {"notes": "PRIVATE"}, "edited": {".ci/docker/version": "PRIVATE"}} {
		t.Run(name, func(t *testing.T) {
			p := wholeRoot(t)
			clean := p.resolve().Is("built")
			runner := p.elsewhere()
			runner.Setenv("CI", "true")
			p.Write(private)
			p.resolve().Exits(0, "on top of the previous image").Is("built")
			equal(t, "`last`", p.Output("crane", "digest", p.tag("last")), clean.Digest)

			runner.Commit(files{"code": "2"})
			lacks(t, testbed.LayerBytes(t, runner.resolve().Exits(0, "on top of").Is("built").Ref), "PRIVATE")
		})
	}
}

func TestWhatCIGeneratesGetsDeltas(t *testing.T) {
	p := wholeRoot(t)
	p.Setenv("CI", "true")
	p.Write(files{"dist/app-1.0.whl": "first", ".env": "PRIVATE"})
	p.resolve().Is("built")
	p.Sh("mv dist/app-1.0.whl dist/app-1.1.whl")
	p.resolve().Exits(0, "on top of the previous image")

	p.Sh("rm .env")
	lacks(t, testbed.LayerBytes(t, p.resolve().Exits(0, "from CI that this one does not").Is("built").Ref), "PRIVATE")
}

func TestAnArgIsRecordedOnlyIfTheImageShowsIt(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE AS fetch\nARG PAT\nRUN touch /got\nFROM BASE\nARG FLAVOUR\nRUN true\nCOPY --from=fetch /got /\n"})
	built := p.resolve("--build-arg", "PAT=not-for-readers", "--build-arg", "FLAVOUR=mint").Is("built")
	lacks(t, p.Output("crane", "manifest", built.Ref)+testbed.Read(t, p.Cache, "index.db"), "not-for-readers")
	said := p.resolve("--no-build", "--build-arg", "PAT=not-for-readers", "--build-arg", "FLAVOUR=lime").Exits(3, "arg FLAVOUR mint → lime").Stderr
	lacks(t, said, "PAT")
	p.resolve("--no-build", "--build-arg", "PAT=other", "--build-arg", "FLAVOUR=mint").Exits(3, "arg PAT changed")
}

func TestNoNameBecomesACommand(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nCOPY . /c\n"})
	p.resolve().OK()
	p.Commit(files{".ci/docker/a\n::error::b": "", ".ci/docker/::error::c": "", ".ci/docker/##[error]d": "", ".ci/docker/\x1b[2Je": ""})
	p.Setenv("GITHUB_ACTIONS", "true")
	for _, command := range []string{"explain --against last", "explain", "explain --json", "plan --since HEAD~", "resolve"} {
		if said := p.Sh("imgkey " + command + " 2>&1"); regexp.MustCompile(`(?m)^\s*::error|##\[|\x1b`).MatchString(said) || !strings.Contains(said, "error") {
			t.Errorf("`%s` prints:\n%q", command, said)
		}
	}
}
