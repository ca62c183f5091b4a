//go:build interop

package interop_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAnImagesWholeLifeInZot(t *testing.T) {
	t.Parallel()
	zot := testbed.StartZot(t).Host
	p := newProject(t, zot+"/main")
	p.configure("ci", "lazy: true")
	testbed.Equal(t, "the first run", p.Imgkey("resolve", "--json").Statuses(), "base=built ci=built")
	first := p.Output("imgkey", "resolve", "--pin")

	runner := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26)).In(p.Dir)
	runner.Setenv("IMGKEY_REGISTRY", zot+"/main")
	runner.Imgkey("run", "--lazy", "ci", "--network=none", "--", "cat", "/pin").Exits(0, "on a lazy image").Prints("1")
	runner.Imgkey("pull").OK()

	p.minorVersion.Store(1)
	p.Imgkey("resolve", "--max-age=1ms").Exits(0, "deb openssl 3.0 → 3.1")
	p.Imgkey("rollback", "base").OK()
	testbed.Equal(t, "after the rollback", p.Output("imgkey", "resolve", "--pin"), first)
	p.Imgkey("verify", "--remote").OK()

	p.Commit(testbed.Files{"child/files/pin": "2"})
	p.Imgkey("resolve").Exits(0, "on top of the previous image")
	p.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK()
	tags := p.Output("crane", "ls", zot+"/main/ci")
	testbed.Equal(t, "the keys after a prune", strings.Count("\n"+tags, "\nkey-"), 1)
	p.Imgkey("verify", "--remote").OK()
}

func TestReferrersTravelThroughTheirAPI(t *testing.T) {
	t.Parallel()
	release := testbed.StartZot(t).Host
	p := newProject(t, testbed.StartZot(t).Host)
	p.StartBuildKit()
	p.configure("base", "provenance: true")
	image := p.Imgkey("resolve", "--json", "--pin", "base").Is("built")
	p.Setenv("COSIGN_PASSWORD", "")
	p.Output("cosign", "generate-key-pair", "--output-key-prefix", p.Home+"/key")
	p.Output("cosign", "sign", "--yes", "--key", p.Home+"/key.key",
		"--use-signing-config=false", "--tlog-upload=false", image.Ref)

	promoted := p.Imgkey("promote", "--json", "--to", release, "base").Is("hit")
	p.Output("cosign", "verify", "--key", p.Home+"/key.pub", "--insecure-ignore-tlog", promoted.Ref)
	referrers := "http://" + release + "/v2/base/referrers/" + image.Digest
	p.Run("busybox", "wget", "-qO-", referrers).Prints("sigstore.bundle", "https://slsa.dev/provenance")

	p.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nENV A=1"})
	p.Imgkey("prune", "--remote", "--registry", release, "--keep-commits=1", "--yes").OK()
	left := p.Sh("busybox wget -qO- " + referrers + " | jq '.manifests | length'")
	testbed.Equal(t, "the referrers after a prune", left, "0")
}

func TestZotTakesAnImageThatHadDockersMediaTypes(t *testing.T) {
	t.Parallel()
	p := newProject(t, testbed.StartZot(t).Host)
	p.Commit(testbed.Files{"imgkey.yaml": "images: {ci: {network: host, compression: gzip}}"})
	p.Imgkey("resolve", "--json", "--tree-tag").Exits(0, "it gets OCI's").Is("built")
	p.Imgkey("verify", "--remote").OK()
}
