//go:build testbed

package promises_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestTwoProjectsOfOneRepositoryAreKeptApart(t *testing.T) {
	p := newProject(t, nil)
	name := "ci" + strings.ToLower(rand.Text())
	built := map[string]testbed.Image{}
	for _, part := range []string{"api", "web"} {
		p.Commit(files{
			part + "/imgkey.yaml": "images: {" + name + ": {}}", part + "/.ci/docker/" + part: name,
			part + "/.ci/docker/Dockerfile": "FROM scratch\nCOPY " + part + " /\n",
		})
		built[part] = p.resolve("-C", part).Exits(0, "first build").Is("built")
		p.Imgkey("pull", "-C", part).OK()
	}
	id := func(ref string) string { return p.Docker("image", "inspect", "--format", "{{.Id}}", ref) }
	equal(t, "the short names", id(name)+id("web/"+name), id(built["api"].Ref)+id(built["web"].Ref))

	p.Commit(files{"api/.ci/docker/api": "2"})
	p.Imgkey("prune", "-C", "api", "--remote", "--keep-refs", "main", "--yes").Exits(0, "deleted 1", "leaving out 1")
	p.Imgkey("prune", "-C", "api", "--keep-refs", "main", "--yes").OK()
	p.resolve("-C", "web", "--no-build").Is("hit")
	p.resolve("-C", "web", "--no-build", "--offline").Is("hit")
}

func TestProjectsThatFlagsDescribeAreKeptApart(t *testing.T) {
	p := newProject(t, files{"a/Dockerfile": "FROM scratch\nENV A=1\n", "b/Dockerfile": "FROM scratch\nENV B=1\n"})
	other := p.resolve("--context", "a").Is("built")
	p.Commit(nil)
	p.Imgkey("prune", "--context", "b", "--remote", "--keep-refs", "main", "--yes").Exits(0, "deleted 0")
	equal(t, "the other's image exists", p.has(other.Ref), true)
}

func TestARenamedRepositoryClaimsItsImages(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nCOPY version /\n"})
	p.Git("remote", "add", "origin", "git@example.invalid:team/old.git")
	old := p.resolve().Is("built")
	p.Git("remote", "set-url", "origin", "https://example.invalid/team/new")
	p.Commit(files{".ci/docker/version": "two"})
	if listed := p.Output("imgkey", "ls", "--remote"); !strings.Contains(listed, "belongs to https://example.invalid/team/old") {
		t.Errorf("ls shows:\n%s", listed)
	}
	p.Imgkey("prune", "--remote", "--keep-refs", "main", "--yes").Exits(0, "deleted 0", "--claim 'https://example.invalid/team/old'")
	p.Imgkey("prune", "--remote", "--keep-refs", "main", "--yes", "--claim", "git@example.invalid:team/old.git").Exits(0, "deleted 1")
	equal(t, "the image exists", p.has(old.Ref), false)
}

func TestABranchsAliasIsImgkeysOwn(t *testing.T) {
	p := newProject(t, files{"imgkey.yaml": "images: {ci: {tags: ['{{.Branch}}']}}", ".ci/docker/Dockerfile": "FROM scratch\nCOPY version /\n"})
	built := p.resolve().Is("built")
	for _, branch := range []string{"topic", "fix/keep-last", "last", strings.Repeat("long/", 40) + "name"} {
		p.Git("checkout", "-q", "-b", branch)
		p.resolve().Exits(0, "tagging").Is("hit")
	}
	p.Output("crane", "copy", p.base, p.tag(strings.Replace(built.Digest, ":", "-", 1)))
	p.Commit(files{".ci/docker/version": "two"})
	p.Output("crane", "tag", built.Ref, "prod")
	p.Imgkey("prune", "--remote", "--tree-tags", "--keep-refs", "HEAD", "--yes").Exits(0, "deleted 0")

	p.Output("crane", "copy", p.base, p.tag("prod"))
	p.Output("crane", "mutate", p.base, "-a", "signs=it", "-t", p.tag(strings.Replace(built.Digest, ":", "-", 1)))
	p.Imgkey("prune", "--remote", "--keep-refs", "HEAD", "--yes").Exits(0, "deleted 1")
	equal(t, "the tags that are left", p.Output("crane", "ls", p.registry.Host+"/team/ci"), "prod")
}
