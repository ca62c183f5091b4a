//go:build testbed

package projects_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const copiesA = "FROM scratch\nCOPY a /"

func TestCommitsFromBeforeTheConfigKeepTheirImages(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"Dockerfile": "FROM scratch\nCOPY absent /", "a": "1"})
	p.Git("branch", "unbuildable")
	p.Commit(testbed.Files{"Dockerfile": copiesA})
	old := p.Output("imgkey", "resolve")
	p.Commit(testbed.Files{"README": ""})
	p.Git("branch", "release")
	p.Commit(testbed.Files{"imgkey.yaml": "registry: " + p.registry.Host + "/team\nimages: {ci: {context: .}}", "a": "2"})
	p.Imgkey("resolve").OK()

	p.Imgkey("prune", "--remote", "--yes", "--keep-refs=*").OK()
	testbed.Equal(t, "the branch's image", p.Output("imgkey", "resolve", "--no-build", "--at=release"), old)
	p.Imgkey("plan", "--since=release").Prints("a changed")
	p.Imgkey("plan", "--since=unbuildable").Prints("new")
	p.Setenv("IMGKEY_REGISTRY", "")
	p.Imgkey("diff", "ci", "release", "HEAD").Prints("file a changed")
}

func TestSettingsAloneApplyToTheFilesThatAreFound(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"Dockerfile": "FROM scratch\nCOPY . /", ".dockerignore": "*.yaml"})
	found := p.keys()["ci"]
	p.Write(testbed.Files{"imgkey.yaml": "images: {ci: {lazy: true}}"})
	testbed.Equal(t, "the Dockerfile's key", p.keys()["ci"], found)

	p.Write(testbed.Files{"imgkey.yaml": "", "compose.yaml": "services: {app: {build: {context: ., target: ''}}, lost: {build: nowhere}}"})
	found = p.keys("app")["app"]
	p.Write(testbed.Files{"imgkey.yaml": "images: {app: {lazy: true}, apb: {lazy: true}}"})
	testbed.Equal(t, "the service's key", p.keys("app")["app"], found)
	p.Imgkey("key", "apb").Exits(2, "not among the project's services", `did you mean "app"?`)
	p.Imgkey("key", "lost").Exits(2, "correct the context of lost")
}

func TestARevisionAloneIsOneOfTheOtherSidesImage(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"imgkey.yaml": "images: {one: {context: .}, two: {context: .}}", "Dockerfile": copiesA, "a": "1"})
	p.Imgkey("resolve", "one").OK()
	p.Commit(testbed.Files{"a": "2"})
	p.Imgkey("resolve", "one").OK()
	p.Imgkey("diff", "HEAD~", "one").Prints("file a changed")
}

func TestAnEngineThatIsDownIsNamed(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"Dockerfile": "FROM BASE\nCOPY a /", "a": "of the engine that is down"})
	down := p.In(p.Dir)
	p.With(testbed.SharedEngine(t)).Imgkey("resolve", "--no-push").OK()
	for _, command := range []string{"ls", "verify", "prune --keep-last=1"} {
		down.Imgkey(strings.Fields(command)...).Exits(0, "the engine's images are left out")
	}
	down.Write(testbed.Files{"a": "2"})
	down.Imgkey("resolve").Exits(1, "no Docker engine answers")
}
