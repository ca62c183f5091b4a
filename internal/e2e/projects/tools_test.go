//go:build testbed

package projects_test

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const showsArg = "FROM scratch\nARG V\nENV V=$V\n"

func TestAServicesSecretsAndTags(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"compose.yaml": `services:
  base:
    image: acme/base
    build: {network: none, tags: [acme/more], secrets: [{source: a, target: b}]}
  child:
    build: {network: none, dockerfile_inline: "FROM acme/base\nRUN wc -l </seen >/lines"}
secrets: {a: {environment: TOKEN}}`,
		"Dockerfile": "FROM BASE\nRUN --mount=type=secret,id=b,required cp /run/secrets/b /seen",
		".gitignore": ".env",
	})
	p.Write(testbed.Files{".env": "TOKEN=\"one\ntwo\nthree==\n\"\nZ=1\n"})
	p.With(testbed.SharedEngine(t))
	p.Imgkey("plan", "--graph").Prints("base miss └─ child miss")
	p.Imgkey("run", "child", "--build", "--network=none", "--", "cat", "/lines").Prints("3")
}

func TestComposeNeedsNoDocker(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"compose.yaml": "services: {app: {build: .}}", "Dockerfile": showsArg})
	want := p.keys()["app"]
	p.Sh("rm -r ~/.docker")
	p.Keep("bin/docker-compose")
	testbed.Equal(t, "the key with compose alone", p.keys("--at=HEAD")["app"], want)
	p.Keep()
	p.Imgkey("key").Exits(1, "install docker-compose")

	p.Write(testbed.Files{"compose.yaml": "services: {db: {image: db}}"})
	p.Imgkey("key").Exits(0, "taking the images from Dockerfile")
}

func TestATargetAddsToAService(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"compose.yaml":    "services: {a.b: {platform: linux/arm64, build: {args: {V: '$${literal}'}}}}",
		"docker-bake.hcl": `target "other" { inherits = ["a_b"] }`,
		"Dockerfile":      showsArg,
	})
	for _, name := range []string{"a.b", "other"} {
		p.Imgkey("explain", "--raw", "--at=HEAD", name).Prints("platform linux/arm64", "${literal}")
	}
}

func TestWhatABakeFileSaysOfItsOutput(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"Dockerfile": "FROM scratch\nCOPY Dockerfile /", "docker-bake.hcl": `
target "zstd" { output = ["type=image,compression=zstd,oci-mediatypes=true,push=true,annotation.a=b"] }
target "dated" { output = ["type=registry,rewrite-timestamp=true"] }
target "here" { platforms = ["local"] }
target "nowhere" { platforms = ["linux/amd46"] }`})
	p.Run("crane", "manifest", p.Output("imgkey", "resolve", "zstd")).Prints("tar+zstd", `"a":"b"`)
	p.Imgkey("key", "dated").Exits(2, "rewrite-timestamp=true in its `output`")
	p.Imgkey("explain", "here").Prints("platform linux/" + runtime.GOARCH)
	p.Imgkey("key", "nowhere").Exits(2, `"linux/amd46" is not a platform`)
}

func TestBakesVariableNamesItsFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		"Dockerfile":      showsArg,
		"docker-bake.hcl": `target "s" { args = { V = "dev" } }`,
		"ci.hcl":          `target "s" { args = { V = "ci" } }`,
	})
	p.Setenv("BUILDX_BAKE_FILE", "docker-bake.hcl:ci.hcl")
	p.Imgkey("explain", "--raw").Prints("arg V =ci")
}

func TestADevContainersContextIsItsDockerfilesFolder(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{
		".devcontainer/devcontainer.json": `{"build": {"dockerfile": "../docker/Dockerfile"}}`,
		".devcontainer/a":                 "",
		"docker/Dockerfile":               "FROM scratch\nCOPY a /",
		"docker/a":                        "",
	})
	p.wantChanges(map[string]string{"docker/a": "devcontainer", ".devcontainer/a": ""})
}

func TestFilesThatIncludeEachOtherAreRefused(t *testing.T) {
	t.Parallel()
	files := testbed.Files{}
	for n := range 8 {
		files[fmt.Sprintf("c%d.yaml", n)] = "include: [c0.yaml, c1.yaml, c2.yaml, c3.yaml, c4.yaml, c5.yaml, c6.yaml, c7.yaml]"
	}
	p := newProject(t, files)
	p.Imgkey("key", "--compose=c0.yaml").Exits(2, "cycle")
	p.Imgkey("key", "--compose=c0.yaml", "--at=HEAD").Exits(2, "cycle")
}

func TestASignalEndsTheReadingOfAFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"compose.yaml": "include: [pipe.yaml]"})
	p.Sh("mkfifo pipe.yaml") // compose waits on it for ever.
	key := p.Start("imgkey", "key")
	testbed.Eventually(t, "compose started", func() bool {
		return p.Run("pgrep", "--parent", fmt.Sprint(key.Process.Pid), "docker-compose").Code == 0
	})
	testbed.Check(t, key.Process.Signal(syscall.SIGTERM))
	key.Result().Exits(1, "interrupted")
}

func TestAStepThatNamesGitGetsAdviceThatCanBeFollowed(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.Files{"Dockerfile": "FROM BASE\nRUN --mount=source=.git,target=/g true"})
	p.Imgkey("explain").Exits(0, "as a build arg instead")
}
