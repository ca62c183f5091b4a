//go:build testbed

package compat_test

import (
	"fmt"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// twoPlatforms is an image that is assembled with no engine, and so needs no emulation.
var twoPlatforms = testbed.Files{
	"imgkey.yaml":           "images: {ci: {platforms: [linux/amd64, linux/arm64], network: none, tags: [stable]}}",
	".ci/docker/Dockerfile": "FROM scratch\nARG TARGETARCH\nCOPY $TARGETARCH /arch\n",
	".ci/docker/amd64":      "amd64",
	".ci/docker/arm64":      "arm64",
}

// stampedPlatforms is a Dockerfile for twoPlatforms of which each build differs. It takes the base.
const stampedPlatforms = `
FROM --platform=linux/amd64 %s AS stamp
RUN cat /proc/sys/kernel/random/uuid >/stamp

FROM scratch
ARG TARGETARCH
COPY $TARGETARCH /arch
COPY --from=stamp /stamp /
`

func TestAPartByTheReleaseIsJoined(t *testing.T) {
	t.Parallel()
	p := newProject(t, secondRelease)
	p.Commit(twoPlatforms)
	arm := p.Old("resolve", "--json", "--only-platform=linux/arm64").Exits(0, "no index yet").Is("built")
	armConfig := p.Output("crane", "config", arm.Ref)

	p.knowsAllThatIsStored()
	answersTheSame(t, p.Machine, p.old, "plan --by-platform --json")
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK()

	other := p.otherMachine()
	again := other.Imgkey("resolve", "--json", "--only-platform=linux/arm64").Is("hit")
	testbed.Equal(t, "the digest of the release's part", again.Digest, arm.Digest)
	whole := other.Imgkey("resolve", "--json", "--only-platform=linux/amd64").Is("built")

	p.tagsAre(whole.Digest, "stable", "last")
	p.hasBothPlatforms(whole.Ref)
	joinedConfig := p.Output("crane", "config", "--platform=linux/arm64", whole.Ref)
	testbed.Equal(t, "the config of the release's part in the index", joinedConfig, armConfig)
	p.Imgkey("verify", "--remote").Exits(0, "none broken")
}

func TestARefreshInPartsByTheReleaseRollsBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, secondRelease)
	p.With(testbed.SharedEngine(t))
	p.Write(twoPlatforms)
	p.Commit(testbed.Files{".ci/docker/Dockerfile": fmt.Sprintf(stampedPlatforms, p.registry.PushBusybox(t))})
	p.Old("resolve", "--only-platform=linux/arm64").OK()
	original := p.Old("resolve", "--json", "--only-platform=linux/amd64").Is("built")

	p.Old("resolve", "--force", "--only-platform=linux/arm64").OK()
	refreshed := p.Old("resolve", "--json", "--force", "--only-platform=linux/amd64").Is("built")

	p.rollsBack(refreshed, original)
	p.hasBothPlatforms(original.Ref)
}

func (p project) hasBothPlatforms(ref string) {
	p.t.Helper()
	for _, arch := range []string{"amd64", "arm64"} {
		got := p.Sh("crane export --platform linux/" + arch + " " + ref + " - | tar -xO arch")
		testbed.Equal(p.t, "the file /arch of "+ref, got, arch)
	}
}
