//go:build testbed

package keys_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// calculate returns the way to use the action on the image plain, with more inputs.
func calculate(t *testing.T, m *testbed.Machine, registry *testbed.Registry) func(with) step {
	t.Helper()
	m.Setenv("IMGKEY_REGISTRY", "")
	return func(more with) step {
		t.Helper()
		inputs := with{"docker-image-name": "plain", "docker-registry": registry.Host, "wait-minutes": "0"}
		maps.Copy(inputs, more)
		return use(t, m, ".", inputs)
	}
}

func (s step) is(t *testing.T, status, ref string) step {
	t.Helper()
	s.OK()
	equal(t, "status and docker-image", s.outputs["status"]+" "+s.outputs["docker-image"], status+" "+ref)
	return s
}

func TestTheActionPublishesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	m.Setenv("IMGKEY_KEY_MODE", "git-tree")
	action, ref := calculate(t, m, registry), registry.Host+"/repo/plain:"+m.Git("rev-parse", "HEAD:.ci/docker")

	built := action(nil).is(t, "built", ref)
	holds(t, built.Stderr, "::group::", "::endgroup::")
	holds(t, built.summary, ref, "built")
	equal(t, "the key", built.outputs["key"], keyOf(m, "plain"))
	equal(t, "published without push", isPublished(m, ref), false)
	m.Docker("image", "inspect", ref)

	digest := action(with{"push": "true"}).is(t, "hit", ref).outputs["digest"]
	equal(t, "the digest", m.Output("crane", "digest", ref), digest)
	action(with{"push": "true", "always-rebuild": "false"}).is(t, "hit", ref)
	equal(t, "runs of the script", runs(t, m, "plain"), 1)

	action(with{"push": "true", "always-rebuild": "true"}).is(t, "built", ref)
	equal(t, "without force-push, the digest", m.Output("crane", "digest", ref), digest)
	m.Write(files{"requirements.txt": "newer"})
	action(with{"push": "true", "always-rebuild": "true", "force-push": "true"}).is(t, "built", ref)
	equal(t, "with force-push, the file", fileIn(m, ref, "requirements.txt"), "newer")

	m.Docker("rmi", ref)
	action(with{"pull": "true"}).is(t, "hit", ref)
	m.Docker("image", "inspect", ref)
	pinned := ref + "@" + m.Output("crane", "digest", ref)
	action(with{"pull": "true", "pin": "true"}).is(t, "hit", pinned)
	m.Docker("image", "inspect", pinned)
}

func TestTheActionKeysByContentAndSetsTheTreeTag(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	action := calculate(t, m, registry)
	treeRef := registry.Host + "/repo/plain:" + m.Git("rev-parse", "HEAD:.ci/docker")
	action(with{"push": "true", "tree-tag": "false"}).OK()
	equal(t, "the tree-hash tag, when it is turned off", isPublished(m, treeRef), false)
	for _, requirement := range []string{"torch", "jax"} {
		m.Commit(files{"requirements.txt": requirement})
		ref := action(with{"push": "true"}).outputs["docker-image"]
		equal(t, "the file", fileIn(m, ref, "requirements.txt"), requirement)
		equal(t, "the file under the tree-hash tag", fileIn(m, treeRef, "requirements.txt"), requirement)
	}
	m.Commit(files{"tools/unseen": ""})
	differ(t, "with more inputs, the key", keyOf(m, "plain"), action(with{"inputs": "tools"}).outputs["key"])
}

func TestTheActionsInputsNameTheImage(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	m.Setenv("IMGKEY_KEY_MODE", "git-tree")
	m.Commit(files{"tools/image/make": habits})
	action, base := calculate(t, m, registry), registry.PushBusybox(t)
	tree, other := m.Git("rev-parse", "HEAD:.ci/docker"), m.Git("rev-parse", "HEAD:tools/image")
	for _, c := range []struct {
		inputs with
		ref    string
	}{
		{with{"docker-image-name": "plain:cuda"}, "repo/plain:cuda-" + tree},
		{with{"custom-tag-prefix": "rocm", "ci-docker-hash": tree}, "repo/plain:rocm-" + tree},
		{with{"repo-name": "another"}, "another/plain:" + tree},
		{with{"docker-build-dir": "tools/image", "docker-build-script": "./make"}, "repo/plain:" + other},
		{with{"working-directory": "tools", "docker-build-dir": "image", "docker-build-script": "make", "repo-name": "tools"}, "tools/plain:" + other},
		{with{"docker-image-name": registry.Host + "/repo/plain:v1"}, "repo/plain:v1"},
	} {
		m.Output("crane", "copy", base, registry.Host+"/"+c.ref)
		action(c.inputs).is(t, "hit", registry.Host+"/"+c.ref)
	}
	action(with{"use-custom-docker-registry": "false"}).is(t, "skipped", "plain")
	action(with{"docker-build-dir": "absent", "docker-image-name": base, "pull": "true"}).is(t, "skipped", base)
	m.Docker("image", "inspect", base)
	action(with{"ci-docker-hash": other}).Exits(1, "ci-docker-hash", tree)
	action(with{"push": "ture"}).Exits(2, "true or false")
	action(with{"docker-image-name": "hanging", "docker-build-timeout-minutes": "0.002"}).Exits(1, "time limit", "attempt 3 of 3")

	m.Setenv("IMGKEY_KEY_MODE", "content")
	m.Commit(files{"imgkey.yaml": "registry: " + registry.Host + "/own\nimages: {plain: {context: tools}}", "tools/Dockerfile": scratch + "COPY image /\n"})
	built := action(with{"docker-registry": "", "push": "true", "tree-tag": "true"}).is(t, "built", keyed(m).Ref)
	equal(t, "the tree-hash tag", m.Output("crane", "digest", registry.Host+"/own/plain:"+m.Git("rev-parse", "HEAD:tools")), built.outputs["digest"])
}

func TestNoInputOfTheActionIsRunOrObeyed(t *testing.T) {
	t.Parallel()
	m, registry := scripted(t)
	action := calculate(t, m, registry)
	action(with{"push": "true"}).OK()
	touch := "touch " + m.Home + "/ran"
	// The leading ! and the spaces keep it from being a host or a URL.
	text := "!a b $(" + touch + ") `" + touch + "`\"; " + touch + "; '; " + touch + " #\n::error::forged\nkey=forged\n<script>"
	check := func(name string, s step) {
		t.Helper()
		if _, err := os.Stat(m.Home + "/ran"); err == nil {
			t.Fatalf("%s was run", name)
		}
		outsideBuilds, _, _ := strings.Cut(s.Stderr, "::stop-commands::")
		lacks(t, "\n"+s.Stdout+"\n"+outsideBuilds, "\n::error::", "panic")
		lacks(t, s.outputs["key"]+s.summary, "forged")
	}
	for name := range readAction(t, ".").Inputs {
		check(name, action(with{name: text}))
	}
	check("a name that passes through", action(with{"docker-image-name": text, "use-custom-docker-registry": "false"}).is(t, "skipped", text))
	check("a name to pull", action(with{"docker-image-name": text, "use-custom-docker-registry": "false", "pull": "true"}))
	check("a URL with a checksum", action(with{"imgkey-url": text, "imgkey-sha256": text}))
}

func TestTheActionFindsItsBinary(t *testing.T) {
	t.Parallel()
	m := testbed.NewMachine(t)
	passes := with{"docker-image-name": "as-it-is"}
	equal(t, "with one on PATH, what is added", use(t, m, ".", passes).is(t, "skipped", "as-it-is").path, "")

	m.Setenv("PATH", "/usr/bin:/bin")
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(testbed.Binary()))))
	defer server.Close()
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(testbed.Read(t, testbed.Binary()))))
	use(t, m, ".", with{"docker-image-name": "as-it-is", "imgkey-url": server.URL + "/imgkey", "imgkey-sha256": sum}).is(t, "skipped", "as-it-is")
	for wrong, says := range map[string]string{"": "needs imgkey-sha256", strings.Repeat("0", 64): sum} {
		refused := use(t, m, "setup", with{"imgkey-url": server.URL + "/imgkey", "imgkey-sha256": wrong})
		refused.Exits(1, says)
		equal(t, "what a refused download adds", refused.path, "")
	}

	// The machine has a home of its own, so it is lent this one's Go and caches.
	asked := m.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE")
	asked.Env = nil
	places := strings.Fields(string(testbed.Must(asked.Output())))
	for name, value := range (with{"PATH": places[0] + "/bin:/usr/bin:/bin", "GOCACHE": places[1], "GOMODCACHE": places[2], "GOPROXY": "off"}) {
		m.Setenv(name, value)
	}
	built := use(t, m, "setup", nil)
	built.OK()
	holds(t, m.Output(built.path+"/imgkey", "--help"), "resolve")
}

func TestActionlintAcceptsAUseOfEveryInputAndOutput(t *testing.T) {
	t.Parallel()
	m, action := testbed.NewMachine(t), readAction(t, ".")
	workflow := "on: push\njobs:\n  image:\n    runs-on: ubuntu-latest\n    steps:\n      - uses: ./setup\n      - uses: ./\n        id: image\n        with:\n"
	for name := range action.Inputs {
		workflow += "          " + name + ": x\n"
	}
	workflow += "    outputs:\n"
	for name := range action.Outputs {
		workflow += "      " + name + ": ${{ steps.image.outputs." + name + " }}\n"
	}
	m.Sh("cp -r " + testbed.Root() + "/{action.yml,setup} .")
	m.Commit(files{".github/workflows/use.yml": workflow})
	equal(t, "actionlint's findings", m.Output("actionlint"), "")
	equal(t, "shellcheck's findings", m.Output("shellcheck", "setup/find-imgkey"), "")
	m.Write(files{".github/workflows/use.yml": strings.Replace(workflow, " pull:", " pulll:", 1)})
	holds(t, m.Run("actionlint").Exits(1).Stdout, "pulll")
}

func TestTheActionRunsAJobAndRefreshes(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	m := project(t, files{"Dockerfile": "FROM " + registry.PushBusybox(t) + "\nRUN cat /proc/sys/kernel/random/uuid >/made\n"}).With(testbed.SharedEngine(t))
	m.Commit(files{"imgkey.yaml": "images: {plain: {lazy: true, network: none}}"})
	calculate(t, m, registry)(with{"push": "true"}).OK()
	refreshed := calculate(t, m, registry)(with{"push": "true", "max-age": "1ms"})
	holds(t, refreshed.summary, "the refresh changed", "/: 0 added, 0 removed, 1 changed")

	runner := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26)).In(m.Dir)
	job := calculate(t, runner, registry)(with{"run": "wc -c </made\nexit 6", "run-flags": "--network none"})
	job.Exits(6, "ran on a lazy image").Prints("37")
}
