//go:build testbed

package projects_test

import (
	"regexp"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

var baked = testbed.Files{
	"docker-bake.hcl": `
variable "STAMP" { default = "none" }
function "tag" {
  params = [name]
  result = ["acme/dev:${name}"]
}
group "default" { targets = ["base"] }
target "_common" {
  dockerfile = "docker/Dockerfile"
  network    = "none"
  labels     = { "a.b" = "{{text}} $${x}" }
}
target "base" {
  inherits = ["_common"]
  target   = "base"
  tags     = tag("base")
}
target "app" {
  name        = "app-${flavour}"
  matrix      = { flavour = ["one", "two"] }
  inherits    = ["_common"]
  target      = "app"
  contexts    = { parent = "target:base" }
  args        = { FLAVOUR = flavour, GIT_COMMIT = STAMP }
  annotations = ["manifest:c.d=e"]
  extra-hosts = { mirror = "127.0.0.9" }
  ulimits     = ["nofile=900:900"]
  tags        = tag(flavour)
}
target "files" {
  inherits = ["base"]
  output   = ["type=local,dest=out"]
}`,
	"docker/Dockerfile": `FROM BASE AS base
COPY base.sh /
FROM parent AS app
ARG FLAVOUR GIT_COMMIT
COPY $FLAVOUR.sh /
RUN echo $GIT_COMMIT $(ulimit -n) $(grep -c mirror /etc/hosts) >/stamp`,
	"base.sh": "1", "one.sh": "1", "two.sh": "1",
}

func TestABakeFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, baked)
	p.With(testbed.SharedEngine(t))
	p.Imgkey("plan", "--graph").Exits(0, "taking the images from docker-bake.hcl").Prints("base miss ├─ app-one miss └─ app-two miss")
	testbed.Equal(t, "an edit to a child's script", p.changedBy(testbed.Files{"one.sh": "2"}), "app-one")
	testbed.Equal(t, "an edit to the parent's", p.changedBy(testbed.Files{"base.sh": "2"}), "app-one app-two base")

	testbed.Equal(t, "the first machine", p.Imgkey("resolve", "--json").Statuses(), "app-one=built app-two=built base=built")
	testbed.Equal(t, "the second", p.other().Imgkey("resolve", "--json", "--bake", "docker-bake.hcl").Statuses(), "app-one=hit app-two=hit base=hit")
	p.Run("crane", "manifest", p.Output("imgkey", "resolve", "app-one")).Prints(`"c.d":"e"`)
	p.Docker("buildx", "bake", "--load", "app-one")
	p.sameAs("app-one", "acme/dev:one")

	p.Setenv("STAMP", "abc")
	p.Imgkey("resolve", "--no-build", "app-one").Exits(3, "unkeyed-args: [GIT_COMMIT]")
	p.Commit(testbed.Files{"imgkey.yaml": "bake: docker-bake.hcl\nunkeyed-args: GIT_COMMIT\nimages: {app-one: {tags: [stable]}}"})
	p.Imgkey("explain", "app-one").Prints("unkeyed GIT_COMMIT")
	p.Imgkey("run", "app-one", "--build", "--network=none", "--", "cat", "/stamp").Prints("abc 900 1")
	p.Setenv("STAMP", "def")
	p.Imgkey("resolve", "--json", "app-one").Is("hit")
	p.Output("crane", "digest", p.registry.Host+"/team/app-one:stable")
}

func TestAComposeFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"ci/compose.yaml": `services:
  root:
    image: ${REPO}:root
    build: {context: .., dockerfile: ci/root.dockerfile, network: none, secrets: [token]}
  dev.tools:
    network_mode: none
    build:
      network: none
      args: {REPO: "${REPO}"}
      ulimits: {nofile: 800}
      dockerfile_inline: |
        ARG REPO
        FROM $${REPO}:root
        RUN ulimit -n >/limit
  arm:
    platform: linux/${ARCH}
    build: {dockerfile_inline: "FROM scratch\nCOPY .env /"}
  database: {image: not-built}
secrets: {token: {file: ./token}}`,
		"ci/.env": "REPO=acme/composed\nARCH=arm64\n", "ci/root.dockerfile": "FROM BASE\nCOPY script /\nRUN --mount=type=secret,id=token wc -c </run/secrets/token >/size",
		"script": "1", "imgkey.yaml": "compose: ci/compose.yaml", ".gitignore": "token",
	})
	p.With(testbed.SharedEngine(t))
	testbed.Equal(t, "an edit to the parent's script", p.changedBy(testbed.Files{"script": "2"}), "dev.tools root")
	p.Imgkey("explain", "arm").Prints("platform linux/arm64")
	p.Imgkey("resolve", "root").Exits(2, "token")
	p.Write(testbed.Files{"ci/token": "12345"})
	p.Imgkey("resolve").OK()
	// conda-forge's buildx does not know its own version, so compose will not call it. This is what it would run.
	for _, service := range []string{"root", "dev.tools"} {
		p.In(p.Dir + "/ci").Sh("docker compose build --print " + service + " | docker buildx bake --allow=fs.read=.. --file=-")
	}
	p.sameAs("dev.tools", "ci-dev.tools")

	m := p.other().With(testbed.StartEngine(t, testbed.Docker26))
	m.Imgkey("pull", "dev.tools").OK()
	m.In(m.Dir+"/ci").Run("docker", "compose", "run", "--rm", "dev.tools", "cat", "/limit", "/size").Prints("800 5")
	m.Commit(testbed.Files{"script": "2"})
	m.Imgkey("prune", "--keep-commits", "1", "--yes").OK()
	testbed.Equal(t, "the engine's images after a prune", m.Docker("images", "--quiet"), "")
}

func TestADevContainer(t *testing.T) {
	t.Parallel()
	const settings = "\ufeff// Comments and commas.\r\n{\"build\": {\"dockerfile\": \"Dockerfile\", \"context\": \"..\", \"options\": [\"--network\", \"none\"],\r\n" +
		`"args": {"WHO": "${localEnv:UNSET:me}"},},`
	p := newProject(t, testbed.Files{".devcontainer/devcontainer.json": settings + "}", ".devcontainer/Dockerfile": "FROM BASE\nARG WHO\nCOPY a /\nRUN echo $WHO >/who", "a": "1"})
	p.With(testbed.SharedEngine(t)).Imgkey("resolve", "--json").Is("built")

	// This is the build that their tool runs, given --cache-from.
	m := p.other().With(testbed.StartEngine(t, testbed.Docker26))
	m.Imgkey("pull").OK()
	log := m.Run("docker", "build", "--network=none", "--build-arg=WHO=me", "--cache-from=devcontainer", "--progress=plain", "-f", ".devcontainer/Dockerfile", ".").OK().Stderr
	if !regexp.MustCompile(`RUN echo.*\n.*CACHED`).MatchString(log) {
		t.Errorf("it builds again:\n%s", log)
	}
	p.Write(testbed.Files{".devcontainer/devcontainer.json": settings + `"features": {"node": {}}}`})
	p.Imgkey("key").Exits(2, "(node), which imgkey cannot honour")
	p.Write(testbed.Files{".devcontainer/devcontainer.json": settings + "\n]"})
	p.Imgkey("key").Exits(2, "devcontainer.json: line 4")
}

func TestWhatIsWrongWithTheirFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"Dockerfile": "FROM scratch\nCOPY . /", "docker-bake.hcl": `
target "good" {}
target "broken" { target = "none" }
target "lacking" { dockerfile-inline = "FROM scratch\nCOPY fetched /" }
target "remote" { context = "https://example.invalid/a.git" }`})
	p.Imgkey("key").Exits(2, `broken: Dockerfile has no stage "none"`, "remote: the target remote has the context").Prints("good", "lacking")
	p.Imgkey("resolve").Exits(2, "fetched is not in the context").Prints("/team/good:")
	p.other().Imgkey("resolve", "--json", "good").Is("hit")

	p.Write(testbed.Files{"docker-bake.hcl": "\ntarget \"a\" { x = "})
	p.Imgkey("key").Exits(2, "docker-bake.hcl:2")
	p.Imgkey("key", "--bake", "none.hcl").Exits(2, "there is no file")
	p.Keep()
	p.Sh("rm -r ~/.docker")
	p.Imgkey("key").Exits(1, "install docker-buildx")
	p.Sh("rm docker-bake.hcl")
	p.Imgkey("resolve", "--json").Exits(0, "taking the images from Dockerfile").Is("built")
}

func TestABrokenComposeFileIsNotPassedOver(t *testing.T) {
	t.Parallel()
	const tabbed = "services:\n\tapp:\n\t\tbuild: .\n"
	p := newProject(t, testbed.Files{"Dockerfile": "FROM scratch\nCOPY Dockerfile /", "compose.yaml": tabbed})
	p.Imgkey("key").Exits(2, "compose.yaml", "L2")
	p.Write(testbed.Files{"compose.yaml": "include: [part.yaml]", "part.yaml": tabbed})
	p.Imgkey("key").Exits(2, "L2")
	p.Write(testbed.Files{"part.yaml": "services: {db: {image: db}}"})
	p.Imgkey("key").Exits(0, "taking the images from Dockerfile")
}

func TestComposeFilesThatBuildOnEachOther(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"compose.yaml": `name: ${NAME:-app}
include: [more/compose.yaml]
services:
  base: {build: {dockerfile_inline: "FROM scratch\nENV A=1"}, extends: {file: shared.yaml, service: arm}}
  child: {build: {dockerfile_inline: "FROM app-base"}, platform: linux/arm64}`,
		"shared.yaml":       "services: {arm: {extends: deeper}, deeper: {platform: linux/arm64}}",
		"more/compose.yaml": `services: {included: {platform: linux/s390x, build: {dockerfile_inline: "FROM scratch\nENV A=1"}}}`,
	})
	p.Imgkey("plan", "--graph").Prints("base miss └─ child miss included miss")
	p.Imgkey("explain", "base", "--at", "HEAD").Prints("platform linux/arm64")
	p.Imgkey("explain", "included").Prints("platform linux/s390x")
	p.Write(testbed.Files{".env": "COMPOSE_PROJECT_NAME=other"})
	p.Imgkey("explain", "child").Prints("base app-base")
}
