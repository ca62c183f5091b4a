//go:build testbed

package projects_test

import (
	"regexp"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// The images need no engine, and so no emulation.
var twoPlatforms = testbed.Files{
	"imgkey.yaml":           "images: {ci: {platforms: [linux/amd64, linux/arm64], layers: delta, tags: [stable]}}",
	".ci/docker/Dockerfile": "FROM scratch\nARG TARGETARCH\nCOPY $TARGETARCH /arch",
	".ci/docker/amd64":      "amd64", ".ci/docker/arm64": "arm64",
}

func (p project) pullsBoth(ref string) {
	p.t.Helper()
	for _, arch := range []string{"amd64", "arm64"} {
		testbed.Equal(p.t, ref, p.Sh("crane export --platform linux/"+arch+" "+ref+" - | tar -xO arch"), arch)
	}
}

func TestEachPlatformOnItsOwnMachine(t *testing.T) {
	t.Parallel()
	part := func(m *testbed.Machine, arch string, flags ...string) *testbed.Process {
		return m.Start("imgkey", append([]string{"resolve", "--json", "--only-platform", "linux/" + arch}, flags...)...)
	}
	for _, order := range [][2]string{{"amd64", "arm64"}, {"arm64", "amd64"}} {
		p := newProject(t, twoPlatforms)
		first := part(p.other(), order[0]).Result().Exits(0, "no index yet").Is("built")
		p.Imgkey("plan", "--by-platform", "--matrix").Prints(`"platform":"linux/`+order[1]+`"}]}`, `"include":[{"image":"ci"`)
		p.Imgkey("resolve", "--no-build").Exits(3)
		p.Imgkey("prune", "--remote", "--keep-commits", "1", "--yes").OK()
		testbed.Equal(t, "the same part again", part(p.other(), order[0]).Result().Is("hit").Digest, first.Digest)

		last := part(p.other(), order[1]).Result().Is("built")
		testbed.Equal(t, "the whole", p.Imgkey("resolve", "--json", "--no-build").Is("hit").Digest, last.Digest)
		p.pullsBoth(last.Ref)
		p.pullsBoth(p.registry.Host + "/team/ci:stable")
		p.Imgkey("verify", "--remote").OK()
	}

	p := newProject(t, twoPlatforms)
	a, b := p.other(), p.other()
	for _, process := range []*testbed.Process{part(a, "amd64"), part(b, "arm64")} {
		process.Result().Is("built")
	}
	p.pullsBoth(p.Output("imgkey", "resolve", "--no-build"))

	// A plain resolve builds only what is missing.
	p.Commit(testbed.Files{".ci/docker/Dockerfile": twoPlatforms[".ci/docker/Dockerfile"] + "\nENV A=1"})
	arm := p.Output("crane", "config", part(p.Machine, "arm64").Result().Is("built").Ref)
	whole := p.Imgkey("resolve", "--json").Is("built")
	p.pullsBoth(whole.Ref)
	p.Run("crane", "config", "--platform=linux/arm64", whole.Ref).Prints(regexp.MustCompile(`"rootfs".*\]`).FindString(arm))
	p.Imgkey("resolve", "--only-platform", "linux/s390x").Exits(2, "add that to its")
}
