//go:build testbed

package published_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestATagOfTheSameShapeIsNotOurs(t *testing.T) {
	p := newProject(t, bundle)
	p.commit(files{"imgkey.yaml": "images: {ci: {tags: ['{{.Commit}}']}}"})
	first := p.resolve().Is("built")
	p.commit(nil)
	p.resolve().Is("hit")
	ours := p.Git("log", "-2", "--format=%h", "--abbrev=7")

	refreshed := p.resolve("--force").Is("built")
	p.Output("crane", "tag", refreshed.Ref, "1234567")
	p.Imgkey("rollback").OK()
	for _, tag := range strings.Fields(ours) {
		testbed.Equal(t, tag, p.Output("crane", "digest", p.repo("ci")+":"+tag), first.Digest)
	}
	p.commit(files{".ci/docker/v": "2"})
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--keep-replaced=0", "--yes").Exits(0, "deleted 1").Prints("someone else's tag 1234567")
	testbed.Equal(t, "their tag", p.Output("crane", "digest", p.repo("ci")+":1234567"), refreshed.Digest)
}

func TestTwoProjectsOutsideGit(t *testing.T) {
	p := newProject(t, nil)
	var refs []string
	machines := []*testbed.Machine{p.newMachine(), p.newMachine()}
	for i, m := range machines {
		m.Write(bundle)
		m.Write(files{".ci/docker/v": fmt.Sprint(i)})
		refs = append(refs, m.Output("imgkey", "resolve"))
	}
	machines[0].Write(files{".ci/docker/v": "later"})
	machines[0].Imgkey("prune", "--remote", "--older-than=1ms", "--yes").Exits(0, "deleted 1", "--claim 'none'")
	testbed.Equal(t, "its own old image exists", p.has(refs[0]), false)
	testbed.Equal(t, "the other's exists", p.has(refs[1]), true)
}

func TestWhateverElseARepositoryHolds(t *testing.T) {
	p := newProject(t, bundle)
	p.resolve().Is("built")
	p.StartBuildKit()
	for _, asManifest := range []string{"true", "false"} {
		p.Docker("buildx", "build", ".ci/docker", "--cache-to",
			"type=registry,image-manifest="+asManifest+",ref="+p.repo("ci")+":buildcache-"+asManifest)
	}
	testbed.Equal(t, "the rows", len(p.Imgkey("ls", "--remote", "--json").Images()), 1)
	p.Imgkey("verify", "--remote").Exits(0, "1 checked")
	p.commit(files{".ci/docker/v": "2"})
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").Exits(0, "deleted 1")
	testbed.Equal(t, "the tags", p.Output("crane", "ls", p.repo("ci")), "buildcache-false\nbuildcache-true")
}

func TestAnImageOfDiscardedEditsIsPruned(t *testing.T) {
	p := newProject(t, files{"imgkey.yaml": "images: {ci: {}}", ".ci/docker/Dockerfile": "FROM BASE\nCOPY v /", ".ci/docker/v": "1"})
	p.write(files{".ci/docker/v": "BASE"})
	p.Imgkey("run", "--build", "--network=none", "--", "true").OK()
	p.Git("checkout", "--", ".")
	p.Imgkey("prune", "--keep-refs=main", "--yes").Prints("delete ci")
}

func TestTwoNamesOfOneKeyKeepTheirOwnLabels(t *testing.T) {
	p := newProject(t, files{
		"imgkey.yaml": `images:
  ci: {matrix: {role: [web, worker]}, variant: "{{.Matrix.role}}", labels: {role: "{{.Matrix.role}}"}}
  same: {labels: {role: web}}
  plain: {}`,
		".ci/docker/Dockerfile": "FROM BASE",
	})
	for _, c := range []struct{ name, status, role string }{
		{"ci:web", "built", "web"}, {"ci:worker", "built", "worker"}, {"same", "hit", "web"}, {"plain", "built", "null"},
	} {
		ref := p.resolve(c.name).Is(c.status).Ref
		testbed.Equal(t, c.name, p.Sh("crane config "+ref+" | jq -r .config.Labels.role"), c.role)
	}
}

func TestANameThatPullSetIsNoBase(t *testing.T) {
	p := newProject(t, nil)
	upstream := p.registry.Host + "/node:20"
	p.Output("crane", "copy", p.base, upstream)
	p.commit(files{
		"imgkey.yaml": "images: {ci: {context: ., local-tags: ['" + upstream + "']}}",
		"Dockerfile":  "FROM " + upstream + "\nCOPY old /",
		"old":         "x",
	})
	p.resolve().Is("built")
	p.Imgkey("pull").OK()
	p.commit(files{"Dockerfile": "FROM " + upstream + "\nCOPY Dockerfile /"})

	p.resolve("--offline").Exits(2, "`imgkey pull` brought", "rmi "+upstream)
	ref := p.elsewhere().resolve().Is("built").Ref // Its index knows nothing of the pull.
	p.Run("sh", "-c", "crane export "+ref+" - | tar -t old").Exits(2, "Not found")
}
