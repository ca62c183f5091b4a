//go:build testbed

package projects_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

var parentAndChild = testbed.Files{
	"imgkey.yaml": `images:
  base: {network: host, secrets: ["id=s,env=SECRET"], labels: {commit: "{{.Commit}}"}, contexts: {more: more}}
  ci: {network: host, context: child, contexts: {base: "image:base"}, args: {A: "1"}}`,
	".ci/docker/Dockerfile": "FROM BASE\nCOPY --from=more a /\nRUN --mount=type=secret,id=s wc -c </run/secrets/s >/size",
	"more/a":                "a ", "child/Dockerfile": "FROM base\nARG A\nCOPY pin /\nRUN echo $A >>/pin", "child/pin": "0",
}

// buildsAndPublishes holds for any builder.
func (p project) buildsAndPublishes() {
	p.t.Helper()
	p.Setenv("SECRET", "123")
	p.Imgkey("resolve", "--json", "--no-push", "ci").Is("built")
	p.Imgkey("resolve", "--json", "base").Is("hit")
	p.Commit(testbed.Files{"child/pin": "1"})
	p.Imgkey("resolve", "--json", "ci").Is("built")
	p.Imgkey("verify", "--rebuild", "ci").OK()
	p.Imgkey("export", "ci", "-o", p.Home+"/files").OK()
	p.In(p.Home+"/files").Run("cat", "a", "size", "pin").Prints("a 3 11")
	p.Imgkey("doctor").OK()
}

func TestABuildKitDaemonAndNoDocker(t *testing.T) {
	t.Parallel()
	p := newProject(t, parentAndChild)
	p.WithBuildctl()
	p.buildsAndPublishes()
	p.Keep()
	p.Imgkey("resolve", "--force").Exits(1, "there is no buildctl")
}

func TestPodman(t *testing.T) {
	t.Parallel()
	for name, rootless := range map[string]bool{"as root": false, "rootless": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, parentAndChild)
			p.WithPodman(rootless).Trust(p.registry)
			p.buildsAndPublishes()

			p.Imgkey("prune", "--keep-commits", "1", "--yes").Prints("delete ci")
			testbed.Equal(t, "what is left of ci", strings.Count(p.Sh("podman images"), "/team/ci "), 1)
			p.Sh("podman rmi --all --force")
			p.Imgkey("run", "ci", "--as-me", "--", "sh", "-c", "cat /pin; touch mine; exit 7").Exits(7).Prints("11")
			p.Sh("test -O mine")
			p.Imgkey("pull", "ci").Exits(0, "the engine has it already")
		})
	}
	m := newProject(t, parentAndChild)
	m.Setenv("IMGKEY_ENGINE", "podman")
	m.Keep()
	m.Imgkey("resolve").Exits(1, "install Podman")
}

// Podman reads a lazy image in parts by itself.
func TestPodmanReadsALazyImage(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"imgkey.yaml": "images: {ci: {lazy: true, network: none}}", ".ci/docker/Dockerfile": "FROM BASE\nRUN head -c 3000000 /dev/urandom >/a; ln /a /b; sha256sum /b >/sum",
	})
	ref := p.With(testbed.SharedEngine(t)).Output("imgkey", "resolve")
	m := p.other().WithPodman(false)
	m.Trust(p.registry)
	m.Sh(`printf '[storage.options.pull_options]\nenable_partial_images = "true"\n' >>"$CONTAINERS_STORAGE_CONF"`)
	m.Run("sh", "-c", "podman --log-level=debug pull "+ref).Exits(0, "Retrieved partial blob")
	m.Run("sh", "-c", "podman run --rm "+ref+" sha256sum -c /sum").Prints("/b: OK")
}
