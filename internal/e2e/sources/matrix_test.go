//go:build testbed

package sources

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMatrices(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(testbed.Files{"cells.yaml": "a: [x, y]\nb: [1]\n"})
	for matrix, want := range map[string]string{
		"{a: [3.10, 20.04], b: [1]}": "3.10-1 20.04-1",
		"shared":                     "p-1 p-2 q-1 q-2",
		"cells.yaml":                 "x-1 y-1",
		"by-file":                    "x-1 y-1",
		"[half, {b: [1, 2]}]":        "p-1 p-2 q-1 q-2",
		"{a: [p, q], b: [1, 2], exclude: [{a: q, b: 1}]}":             "p-1 p-2 q-2",
		"{a: [p], b: [1], include: [{a: r, b: 9}]}":                   "p-1 r-9",
		"{a: [p, q], include: [{b: 0}, {a: q, b: 5}]}":                "p-0 q-5",
		"{include: [{a: p, b: 1}, {a: p, b: 2}]}":                     "p-1 p-2",
		"{a: [p, q], b: [1], exclude: {a: q}, include: {a: q, b: 1}}": "p-1 q-1",
	} {
		p.config("matrices: {shared: {a: [p, q], b: [1, 2]}, half: {a: [p, q]}, by-file: cells.yaml}",
			`images: {ci: {matrix: `+matrix+`, variant: "{{.Matrix.a}}-{{.Matrix.b}}", args: {V: "{{.Matrix.a}}{{.Matrix.b}}"}}}`)
		var variants []string
		keys := map[string]bool{}
		for _, image := range p.Imgkey("key", "--json").Images() {
			variants, keys[image.Key] = append(variants, strings.TrimPrefix(image.Name, "ci:")), true
		}
		equal(t, matrix, strings.Join(variants, " "), want)
		equal(t, "the distinct keys of "+matrix, len(keys), len(variants))
	}
	p.config(`images: {ci: {matrix: {gpu: [{cuda: 12.1, nccl: 2.18}, {cuda: 11.8, nccl: 2.16}], exclude: [{gpu: {cuda: 11.8}}]},`,
		`  variant: "{{.Matrix.gpu.cuda}}-{{.Matrix.gpu.nccl}}"}}`)
	equal(t, "objects", statuses(p.resolve().Images()), "ci:12.1-2.18=built")
}

func TestAHitGetsItsTagsAndMovesNoBlob(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	proxy := testbed.StartProxy(t, testbed.StartRegistry(t))
	p.config("registry: "+proxy.Host, `images: {ci: {tags: ["{{.Commit}}-{{.Hour}}", "{{.Branch}}"]}}`)
	hour := p.lock().Hour
	built := p.resolve().Is("built")
	dated := proxy.Host + "/ci:" + p.Commit(nil)[:7] + "-" + hour

	p.resolve("--no-push").Is("hit")
	if _, err := crane.Digest(dated); err == nil {
		t.Error("--no-push set a tag")
	}
	proxy.Requests()
	p.resolve().Is("hit")
	requests := strings.Join(proxy.Requests(), "\n")
	layer := testbed.Must(testbed.Must(crane.Pull(built.Ref)).Manifest()).Layers[0].Digest
	if strings.Contains(requests, layer.Hex) || strings.Count(requests, "PUT /v2/ci/manifests/") != 2 {
		t.Errorf("want a note and a tag written, and no layer touched:\n%s", requests)
	}
	for _, ref := range []string{dated, proxy.Host + "/ci:main"} {
		equal(t, ref, testbed.Must(crane.Digest(ref)), built.Digest)
	}
}

func TestSeveralPlatformsAreOneIndex(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nARG TARGETARCH\nCOPY $TARGETARCH /tool\n", ".ci/docker/amd64": "x", ".ci/docker/arm64": "a"})
	p.config("registry: "+testbed.StartRegistry(t).Host, "images: {ci: {platforms: [linux/arm64, linux/amd64]}}")
	built := p.resolve().Is("built")
	var index v1.IndexManifest
	testbed.Check(t, json.Unmarshal(testbed.Must(crane.Manifest(built.Ref)), &index))
	equal(t, "the manifests", len(index.Manifests), 2)
	equal(t, "the type", string(index.MediaType), "application/vnd.oci.image.index.v1+json")
	for platform, want := range map[string]string{"linux/amd64": "x", "linux/arm64": "a"} {
		dir := t.TempDir() + "/files"
		p.Imgkey("export", "ci", "--platform", platform, "-o", dir).OK()
		equal(t, platform, testbed.Read(t, dir, "tool"), want)
	}
	p.resolve().Is("hit")
}
