//go:build testbed

package pulling_test

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/internal/testbed"
)

// writes notes what BuildKit and imgkey each store in the registry.
type writes struct {
	mu                       sync.Mutex
	builderBlobs, builderTop []string // digests, and the names of manifests
	ownBlobs                 []string
}

func byBuilder(r *http.Request) bool { return strings.HasPrefix(r.UserAgent(), "buildkit") }

// watch notes the writes from now on, and has the registry deny the requests that refuse picks.
func (p *project) watch(refuse func(*http.Request) bool) *writes {
	seen := &writes{}
	p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if refuse != nil && refuse(r) {
			http.Error(w, `{"errors":[{"code":"DENIED"}]}`, http.StatusForbidden)
			return
		}
		seen.mu.Lock()
		switch digest := r.URL.Query().Get("digest"); {
		case r.Method != http.MethodPut:
		case digest == "" && byBuilder(r):
			seen.builderTop = append(seen.builderTop, path.Base(r.URL.Path))
		case byBuilder(r):
			seen.builderBlobs = append(seen.builderBlobs, digest)
		default:
			seen.ownBlobs = append(seen.ownBlobs, digest)
		}
		seen.mu.Unlock()
		next.ServeHTTP(w, r)
	})
	return seen
}

func TestABuilderOutsideTheEngine(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "COPY pin /pin\nRUN test $(cat /pin) != bad && head -c 300000 /dev/urandom >/big && echo step-$((6*7))\n")
	p.StartBuildKit()
	repo := p.proxy.Host + "/team/ci"
	// resolve builds a new key.
	resolve := func(pin string, flags ...string) testbed.Result {
		p.Commit(testbed.Files{".ci/docker/pin": pin})
		return p.Imgkey(append([]string{"resolve"}, flags...)...)
	}
	uploader := func(seen *writes, ref string) string {
		p.Output("crane", "validate", "--remote", ref, "--fast")
		switch big := p.layers(ref)[2].Digest.String(); {
		case slices.Contains(seen.ownBlobs, big):
			return "imgkey"
		case slices.Contains(seen.builderBlobs, big):
			return "the builder"
		}
		return "nobody"
	}
	oldTags := func() (tags []string) {
		return slices.DeleteFunc(strings.Fields(p.Output("crane", "ls", repo)), func(tag string) bool { return !strings.HasPrefix(tag, "old-") })
	}

	t.Run("pushes by digest, and its manifest is deleted", func(t *testing.T) {
		seen := p.watch(nil)
		ref := resolve("pushed").OK().Stdout
		equal(t, "who uploaded", uploader(seen, ref), "the builder")
		equal(t, "the base's layer", p.layers(ref)[0].Digest, p.layers(p.base)[0].Digest)
		equal(t, "uploads of the base's layer", slices.Contains(seen.builderBlobs, p.layers(p.base)[0].Digest.String()), false)
		equal(t, "the type of a new layer", p.layers(ref)[2].MediaType, types.OCILayerZStd)
		if len(seen.builderTop) != 1 || !strings.HasPrefix(seen.builderTop[0], "sha256:") {
			t.Fatalf("the builder wrote the manifests %q, want one by its digest", seen.builderTop)
		}
		p.Run("crane", "manifest", repo+"@"+seen.builderTop[0]).Exits(1, "MANIFEST_UNKNOWN")
		p.Imgkey("pull").OK()
		equal(t, "the file", shell(p.Machine, ref, "cat /pin"), "pushed")
	})
	t.Run("leaves its manifest to prune where it may not be deleted", func(t *testing.T) {
		p.watch(func(r *http.Request) bool { return r.Method == http.MethodDelete })
		ref := resolve("kept").OK().Stdout
		equal(t, "the tags for prune", len(oldTags()), 1)
		p.watch(nil)
		p.Imgkey("prune", "--remote", "--older-than", "1ms", "--yes").OK()
		equal(t, "the tags after prune", len(oldTags()), 0)
		p.registry.CollectGarbage(t)
		p.Output("crane", "pull", "--format=oci", ref, t.TempDir())
	})
	t.Run("exports if it cannot push, and builds once even by force", func(t *testing.T) {
		seen := p.watch(func(r *http.Request) bool { return byBuilder(r) && strings.HasPrefix(r.URL.Path, "/v2/team/") })
		result := resolve("refused", "--force").Exits(0, "the builder cannot push", "--no-builder-push")
		equal(t, "who uploaded", uploader(seen, result.Stdout), "imgkey")
		equal(t, "runs of the step", strings.Count(result.Stderr, "step-42"), 1)
	})
	t.Run("exports when told to", func(t *testing.T) {
		seen := p.watch(nil)
		equal(t, "who uploaded", uploader(seen, resolve("told", "--no-builder-push").OK().Stdout), "imgkey")
	})
	t.Run("pushes nothing with --no-push", func(t *testing.T) {
		seen := p.watch(nil)
		resolve("local", "--no-push").OK()
		equal(t, "uploads", len(seen.builderBlobs)+len(seen.ownBlobs), 0)
	})
	t.Run("does not repeat a build that fails", func(t *testing.T) {
		equal(t, "builds", strings.Count(resolve("bad").Exits(1, "the build failed").Stderr, "load build definition"), 1)
	})
	t.Run("is not needed again if the publish fails after its push", func(t *testing.T) {
		p.watch(func(r *http.Request) bool { return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/key-") })
		resolve("untagged").Exits(4, "the next run")
		seen := p.watch(nil)
		testbed.NewMachine(t).In(p.Dir).Imgkey("resolve", "--no-build").Exits(3)
		equal(t, "who uploaded again", uploader(seen, p.Output("imgkey", "resolve", "--no-build")), "nobody")
		equal(t, "the tags for prune, on the manifest of the builder and on ours", len(oldTags()), 2)
	})
	t.Run("pushes gzip for the tree-hash step's readers", func(t *testing.T) {
		seen := p.watch(nil)
		ref := resolve("legacy", "--tree-tag").OK().Stdout
		equal(t, "who uploaded", uploader(seen, ref), "the builder")
		equal(t, "the type of a new layer", p.layers(ref)[2].MediaType, types.DockerLayer)
	})
}

func TestABuilderPushesEachPlatformOfAnIndex(t *testing.T) {
	t.Parallel()
	p := newProject(t, "platforms: [linux/amd64, linux/arm64]", "")
	p.StartBuildKit()
	// A heredoc is past the assembler, and needs no emulator.
	p.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nARG TARGETARCH\nCOPY <<END /arch\n$TARGETARCH\nEND\n"})
	seen := p.watch(nil)
	ref := p.build().Ref
	equal(t, "the builder's manifests", len(seen.builderTop), 2)
	for _, arch := range []string{"amd64", "arm64"} {
		equal(t, "the file", p.Sh("crane export --platform linux/"+arch+" "+ref+" - | tar -xO arch"), arch)
	}
	for _, arch := range []string{"amd64", "arm64", "amd64"} {
		p.Imgkey("pull", "--platform", "linux/"+arch).OK()
		equal(t, "the engine's image", p.Docker("inspect", "--format", "{{.Architecture}}", ref), arch)
	}
	var index struct{ Annotations map[string]string }
	testbed.Check(t, json.Unmarshal([]byte(p.Output("crane", "manifest", ref)), &index))
	equal(t, "the recorded key", index.Annotations["imgkey.key"]+"  ci", p.Output("imgkey", "key"))
}
