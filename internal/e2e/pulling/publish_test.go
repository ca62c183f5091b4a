//go:build testbed

package pulling_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/internal/testbed"
)

const twoLayers = "RUN head -c 300000 /dev/urandom >/big\nCOPY pin /pin\n"

func TestABaseIsMountedAndKnownLayersAreSkipped(t *testing.T) {
	p := newProject(t, "", twoLayers)
	base := p.layers(p.base)[0]
	first := p.layers(p.build().Ref)
	equal(t, "mounts of the base's layer", p.requests("POST", "mount=sha256%3A"+base.Digest.Hex), 1)
	equal(t, "the base's layer", first[0].Digest, base.Digest)
	equal(t, "the type of a new layer", first[1].MediaType, types.OCILayerZStd)

	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	p.proxy.Requests()
	p.build()
	equal(t, "uploads, of which only the changed layer and the config are due", p.requests("PATCH"), 2)
}

func TestEveryClientAcceptsWhatIsPublished(t *testing.T) {
	old, containerd := testbed.StartEngine(t, testbed.Docker20), testbed.StartEngine(t, testbed.Docker26Containerd)
	for _, settings := range []string{"compression: gzip", "compression: gzip, layers: delta", "compression: zstd", "layers: delta"} {
		t.Run(settings, func(t *testing.T) {
			p := newProject(t, settings, twoLayers+"LABEL settings='"+settings+"'\n")
			p.build()
			p.Commit(testbed.Files{".ci/docker/pin": "2"})
			ref := p.build().Ref
			p.Output("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+ref, "oci:"+p.Home+"/copy")
			p.Output("crane", "validate", "--remote", ref, "--fast")
			for _, engine := range []*testbed.Engine{old, containerd} {
				m := testbed.NewMachine(t).With(engine).In(p.Dir)
				if engine != old || strings.Contains(settings, "gzip") {
					m.Docker("pull", ref)
					equal(t, "the file after docker pull", shell(m, ref, "cat /pin"), "2")
					m.Docker("rmi", ref)
				}
				m.Imgkey("pull").OK()
				equal(t, "the file after imgkey pull", shell(m, ref, "cat /pin"), "2")
				m.Imgkey("pull").Exits(0, "has it already")
			}
		})
	}
}

func TestADeltaNeedsOnlyTheListOfTheLastImage(t *testing.T) {
	// The first step undoes the builder's cache, so every layer as built is new.
	p := newProject(t, "layers: delta", "COPY pin /pin\nRUN seq 200000 >/same && touch /only-$(cat /pin)\nENV A=b\nUSER 7\n")
	first := p.layers(p.build().Ref)

	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	p.proxy.Requests()
	fresh := testbed.NewMachine(t).With(testbed.SharedEngine(t)).In(p.Dir)
	ref := fresh.Imgkey("resolve", "--json").Exits(0, "on top of the previous image").Is("built").Ref
	equal(t, "downloads of the previous image", p.requests("GET", first[1].Digest.String()), 0)
	second := p.layers(ref)
	if len(second) != len(first)+1 || second[1].Digest != first[1].Digest || second[2].Size > first[1].Size/20 {
		t.Fatalf("layers %v, want %v and a small one", second, first)
	}
	const config = "{{json .Config}}"
	asBuilt := p.Docker("inspect", "--format", config, ref)
	p.Docker("pull", ref)
	equal(t, "the config", p.Docker("inspect", "--format", config, ref), asBuilt)
	equal(t, "the files", shell(p.Machine, ref, "echo /only-*; wc -l </same"), "/only-2\n200000")

	equal(t, "layers after --force", len(p.layers(p.build("--force").Ref)), len(first))

	tags := strings.Fields(p.Output("crane", "ls", p.proxy.Host+"/team/ci"))
	for _, tag := range slices.DeleteFunc(tags, func(tag string) bool { return !strings.HasPrefix(tag, "files-") }) {
		p.Sh("crane delete $(crane digest --full-ref " + p.proxy.Host + "/team/ci:" + tag + ")")
	}
	p.Commit(testbed.Files{".ci/docker/pin": "3"})
	equal(t, "layers with no list to go by", len(p.layers(p.Imgkey("resolve").Exits(0, "publishing full layers").Stdout)), len(first))
}

func TestLastFollowsTheMainLineWherePullRequestsPublish(t *testing.T) {
	t.Parallel()
	p := newProject(t, "layers: delta", twoLayers)
	last := func() string { return p.Run("crane", "digest", p.proxy.Host+"/team/ci:last").Stdout }
	var merged []testbed.Image
	for _, pin := range []string{"2", "3"} {
		before := last()
		p.Git("checkout", "-q", "-b", "side-"+pin)
		p.Commit(testbed.Files{".ci/docker/pin": pin})
		merged = append(merged, p.build())
		p.Imgkey("resolve", "--json").Is("hit")
		equal(t, "last before the merge", last(), before)
		p.Sh("git checkout -q main && git merge -q side-" + pin)
		p.Imgkey("resolve", "--json").Is("hit")
		equal(t, "last after the merge", last(), merged[len(merged)-1].Digest)
	}
	equal(t, "the second image's layers", len(p.layers(merged[1].Ref)), len(p.layers(merged[0].Ref))+1)

	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	p.Imgkey("resolve", "--json").Is("hit")
	equal(t, "last after a hit on an older image", last(), merged[1].Digest)

	p.watch(func(r *http.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/last")
	})
	p.Commit(testbed.Files{".ci/docker/pin": "4"})
	p.Imgkey("resolve").Exits(0, "publishing full layers, because the previous image cannot be read")
}
