//go:build testbed

package keys_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// habits does for each name one of the things that real build scripts do. It notes each run beside the checkout.
const habits = `#!/bin/bash
set -eu
NAME=$1
shift
echo "$NAME" >>"$HOME/runs"
cp ../../requirements.txt .
cp -r ../../examples/ ./examples
case "$NAME" in
  plain | plain:*) ;;
  messy) cp ../../other.txt pin.txt; mktemp left.XXXX ;;
  checked)
    docker build -t "tmp.$$" .
    docker image inspect "tmp.$$" >/dev/null
    docker tag "tmp.$$" "$2"
    exec docker rmi "tmp.$$" ;;
  pushing) docker build "$@" .; docker push "$2"; exec docker rmi "$2" ;;
  idle) exit 0 ;;
  flaky) [ "$(grep -c flaky "$HOME/runs")" = 2 ] ;;
  failing) docker build "$@" .; exit 7 ;;
  hanging) sleep 600 ;;
  editing) echo more >>../../requirements.txt ;;
  regretting) docker build "$@" .; docker push "$2"; exit 7 ;;
  *) exit 1 ;;
esac
docker build --build-arg "NAME=$NAME" "$@" .
`

// scripted returns a machine with an engine, a registry and a committed project that habits builds.
func scripted(t *testing.T) (*testbed.Machine, *testbed.Registry) {
	t.Helper()
	registry := testbed.StartRegistry(t)
	m := project(t, files{
		"build.sh": habits, "pin.txt": "own\n", "README.md": "", "../../requirements.txt": "numpy\n", "../../examples/a": "", "../../other.txt": "other\n",
		"Dockerfile": scratch + "ARG NAME\nLABEL name=$NAME test=" + t.Name() + "\nCOPY requirements.txt pin.txt examples /\n",
	}).With(testbed.SharedEngine(t))
	m.Write(files{"../home/runs": ""})
	m.Setenv("IMGKEY_RETRY_DELAY", "1ms")
	m.Setenv("IMGKEY_REGISTRY", registry.Host+"/repo")
	m.Commit(nil)
	return m, registry
}

func runs(t *testing.T, m *testbed.Machine, name string) int {
	t.Helper()
	return strings.Count(testbed.Read(t, m.Home, "runs"), name+"\n")
}

func isPublished(m *testbed.Machine, ref string) bool { return m.Run("crane", "digest", ref).Code == 0 }

func fileIn(m *testbed.Machine, ref, name string) string {
	return m.Sh("crane export " + ref + " - | tar -xO " + name)
}

func TestAScriptBuildsOnceWhateverItsHabits(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	fresh := shallowClone(t, m)
	for name, pin := range map[string]string{"plain:cuda": "own", "messy": "other", "checked": "own", "pushing": "own", "editing": "own", "flaky": "own"} {
		built := m.Imgkey("resolve", "--json", name).Is("built")
		equal(t, name+": the checkout", m.Git("status", "--porcelain"), "")
		equal(t, name+": the published pin", fileIn(m, built.Ref, "pin.txt"), pin)
		ran := runs(t, m, name)
		equal(t, name+": the next run", m.Imgkey("resolve", "--json", name).Is("hit").Digest, built.Digest)
		equal(t, name+": on another machine", fresh.Imgkey("resolve", "--json", name, "--registry", registry.Host+"/repo").Is("hit").Ref, built.Ref)
		equal(t, name+": runs of the script", runs(t, m, name), ran)
	}
	holds(t, keyed(m, "plain:cuda").Ref, "/repo/plain:cuda-key-")
}

func TestAScriptThatGoesWrongPublishesNothing(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	for _, c := range []struct {
		name, flags string
		code, runs  int
		says        string
	}{
		{"idle", "", 1, 1, "left no image"},
		{"failing", "--build-attempts 2", 1, 2, "exit status 7"},
		{"hanging", "--build-timeout 1s --build-attempts 1", 1, 1, "time limit"},
		{"plian", "", 2, 1, "does not know the image"},
		{"plain", "--no-build", 3, 0, "not allowed"},

		{"plain", "--context elsewhere", 2, 0, "no folder elsewhere"},
		{"plain", "--script .ci/docker/README.md", 1, 0, "chmod +x"},
		{"regretting", "--build-attempts 1", 1, 1, "`inputs`"},
	} {
		ref := keyed(m, c.name).Ref
		m.Imgkey(append([]string{"resolve", c.name}, strings.Fields(c.flags)...)...).Exits(c.code, c.says)
		equal(t, c.name+": runs of the script", runs(t, m, c.name), c.runs)
		equal(t, c.name+": published", isPublished(m, ref), false)
		equal(t, c.name+": the folder", m.Git("status", "--porcelain", ".ci"), "")
	}
	equal(t, "images in the engine", m.Docker("images", "-q", registry.Host+"/repo/*"), "")
}

func TestGitTreeModeIsTheTreeHashStep(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	m.Setenv("IMGKEY_KEY_MODE", "git-tree")
	ref := registry.Host + "/repo/plain:cuda-" + m.Git("rev-parse", "HEAD:.ci/docker")
	for _, dirt := range []string{"README.md", "untracked", "pin.txt"} {
		m.Write(inFolder(files{dirt: "edited"}))
		m.Imgkey("resolve", "plain:cuda").Exits(2, dirt, "--no-push")
		m.Sh("git checkout -q .; git clean -qf")
	}
	equal(t, "the reference", m.Output("imgkey", "resolve", "plain:cuda"), ref)
	manifest := m.Output("/usr/bin/docker", "manifest", "inspect", "--insecure", ref)
	holds(t, manifest, "application/vnd.docker.distribution.manifest.v2+json", "tar.gzip")
	lacks(t, manifest, "vnd.oci")

	// An image of the old step is found as it is, and a whole reference builds under the name that it holds.
	m.Commit(inFolder(files{"README.md": "edited"}))
	m.Output("crane", "copy", registry.PushBusybox(t), keyed(m, "checked").Ref)
	m.Imgkey("resolve", "--json", "checked").Is("hit")
	whole := keyed(m, "plain:rocm").Ref
	equal(t, "a whole reference", m.Imgkey("resolve", "--json", whole).Is("built").Ref, whole)
	equal(t, "runs under its name and prefix", runs(t, m, "plain:rocm"), 1)
}

func TestTreeTagServesJobsThatStillLookForIt(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	treeRef := func() string { return registry.Host + "/repo/plain:" + m.Git("rev-parse", "HEAD:.ci/docker") }
	first := m.Imgkey("resolve", "--json", "plain").Is("built")
	equal(t, "set unasked", isPublished(m, treeRef()), false)
	m.Imgkey("resolve", "--json", "plain", "--tree-tag").Is("hit")
	equal(t, "after a hit", m.Output("crane", "digest", treeRef()), first.Digest)

	m.Commit(files{"requirements.txt": "torch\n"})
	second := m.Imgkey("resolve", "--json", "plain", "--tree-tag").Is("built")
	equal(t, "after a build", m.Output("crane", "digest", treeRef()), second.Digest)

	m.Write(inFolder(files{"pin.txt": "uncommitted"}))
	m.Imgkey("resolve", "plain", "--tree-tag").Exits(0, "tree-hash tag is not set")
	equal(t, "after a build of an edited folder", m.Output("crane", "digest", treeRef()), second.Digest)

	m.Sh("git checkout -q .; echo private >requirements.txt")
	m.Imgkey("resolve", "plain", "--tree-tag").Exits(0, "tree-hash tag is not set")
	m.Sh("git checkout -q .; git revert --no-edit HEAD")
	m.Imgkey("resolve", "--json", "plain", "--tree-tag").Is("hit")
	equal(t, "after a hit on the main line", m.Output("crane", "digest", treeRef()), first.Digest)
}

func TestABranchNeverChangesWhatTheTreeTagGivesMain(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	treeRef := func() string { return registry.Host + "/repo/plain:" + m.Git("rev-parse", "HEAD:.ci/docker") }
	resolve := func(branch string, flags ...string) string {
		m.Git("checkout", "-q", branch)
		return m.Imgkey(append([]string{"resolve", "--json", "plain", "--tree-tag"}, flags...)...).Images()[0].Digest
	}
	m.Git("checkout", "-qb", "topic")
	m.Commit(files{"requirements.txt": "torch\n"})
	resolve("topic")
	equal(t, "set before main has an image", isPublished(m, treeRef()), false)
	mains := resolve("main")
	resolve("topic")
	topics := resolve("topic", "--force")
	equal(t, "after the branch's hit and refresh", m.Output("crane", "digest", treeRef()), mains)

	m.Sh("git checkout -q main; git merge -q topic")
	resolve("main")
	equal(t, "after the merge", m.Output("crane", "digest", treeRef()), topics)

	m.Git("checkout", "-qb", "folder")
	m.Commit(inFolder(files{"pin.txt": "new"}))
	own := resolve("folder")
	equal(t, "the tag of a folder that only the branch has", m.Output("crane", "digest", treeRef()), own)
}
