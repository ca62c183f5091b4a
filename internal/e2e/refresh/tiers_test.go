//go:build testbed

package refresh_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAPullRequestReadsMainsRegistryAndWritesItsOwn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Imgkey("resolve").OK()
	p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			t.Errorf("main's registry is sent %s %s", r.Method, r.URL)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	own := testbed.StartRegistry(t).Host + "/fork"
	m := testbed.NewMachine(t).With(testbed.StartEngine(t, testbed.Docker26))
	m.Git("clone", "--quiet", p.Dir, ".")
	m.Git("remote", "set-url", "origin", "https://example.invalid/fork")
	for name, value := range map[string]string{"IMGKEY_REGISTRY": own, "IMGKEY_READ_FROM": p.proxy.Host + "/main", "GITHUB_EVENT_NAME": "pull_request"} {
		m.Setenv(name, value)
	}
	testbed.Equal(t, "with no change", m.Output("imgkey", "resolve"), p.Output("imgkey", "resolve", "--no-push"))
	m.Imgkey("run", "ci", "--network=none", "--", "cat", "/pin").Prints("1")

	m.Commit(testbed.Files{"child/files/pin": "2"})
	result := m.Imgkey("resolve", "--json").Exits(0, "files/pin changed", "on top of the previous image")
	testbed.Equal(t, "with a changed child", result.Statuses(), "base=hit ci=built")
	m.Imgkey("verify", "--remote").OK()
	m.Imgkey("prune", "--remote", "--keep-commits=1", "--yes").OK()

	p.proxy.Inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	m.Imgkey("resolve", "base", "--timeout=1s").Exits(4, "502")
}

func TestSignaturesAndAttestationsStayWithTheirImage(t *testing.T) {
	t.Parallel()
	p, release := newProject(t), testbed.StartRegistry(t).Host+"/release"
	p.StartBuildKit()
	// It stands in for Syft, by BuildKit's protocol for scanners.
	scanner := p.registry.Host + "/scanner"
	p.Write(testbed.Files{"scanner/Dockerfile": "FROM " + p.registry.PushBusybox(t) + "\nCOPY scan /\nENTRYPOINT [\"/scan\"]", "scanner/scan": "#!/bin/sh\n" +
		`echo '{"_type":"https://in-toto.io/Statement/v0.1","predicateType":"https://spdx.dev/Document","predicate":{"spdxVersion":"SPDX-2.3"}}' ` +
		`>"$BUILDKIT_SCAN_DESTINATION/$(basename "$BUILDKIT_SCAN_SOURCE").spdx.json"`})
	p.Docker("buildx", "build", "--push", "--provenance=false", "--tag", scanner, "scanner")
	p.configure("base", "provenance: true, sbom: generator="+scanner)
	image := p.Imgkey("resolve", "--json", "--pin", "base").Is("built")

	p.Setenv("COSIGN_PASSWORD", "")
	p.Output("cosign", "generate-key-pair", "--output-key-prefix", p.Home+"/key")
	for _, bundle := range []string{"true", "false"} {
		p.Output("cosign", "sign", "--yes", "--key", p.Home+"/key.key", "--use-signing-config=false", "--tlog-upload=false", "--new-bundle-format="+bundle, image.Ref)
	}
	promoted := p.Imgkey("promote", "--json", "--to", release, "base").Is("hit")
	p.Imgkey("promote", "--to", release).Exits(3, "ci: ").Prints(promoted.Ref)
	testbed.Equal(t, "the digest", p.Output("crane", "digest", release+"/base:stable"), image.Digest)
	index := release + "/base:" + strings.Replace(image.Digest, ":", "-", 1)
	p.Run("crane", "manifest", index).Prints("sigstore.bundle", "https://spdx.dev/Document", "https://slsa.dev/provenance")
	p.Output("cosign", "verify", "--key", p.Home+"/key.pub", "--insecure-ignore-tlog", "--new-bundle-format=false", promoted.Ref)
	subjects := p.Sh(`repo=` + release + `/base; for m in $(crane manifest ` + index + ` | jq -r '.manifests[] | select(.annotations["imgkey.attestation"]).digest'); do
		crane blob $repo@$(crane manifest $repo@$m | jq -r '.layers[0].digest') | jq -r '"sha256:" + .subject[].digest.sha256'; done`)
	testbed.Equal(t, "what the attestations describe", subjects, image.Digest+"\n"+image.Digest)

	p.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nENV A=1"})
	p.Imgkey("prune", "--remote", "--registry", release, "--keep-commits=1", "--yes").OK()
	testbed.Equal(t, "the tags after a prune", p.Output("crane", "ls", release+"/base"), "")
}
