//go:build testbed

package sources

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestChildrenAreBuiltOnTheirParent(t *testing.T) {
	t.Parallel()
	for _, setUp := range []string{"registry", "engine", "buildkit", "buildkit-and-registry"} {
		t.Run(setUp, func(t *testing.T) {
			t.Parallel()
			p, registry := newProject(t), testbed.StartRegistry(t)
			if strings.HasPrefix(setUp, "buildkit") {
				p.StartBuildKit()
			} else {
				p.With(testbed.SharedEngine(t))
			}
			if strings.HasSuffix(setUp, "registry") {
				p.Setenv("IMGKEY_REGISTRY", registry.Host)
			}
			// No two builds of the parent are alike, so a child shows which one it was built on.
			// Each set-up has a step of its own, or two on one engine would share an image through its cache.
			p.Write(testbed.Files{
				"parent/Dockerfile": "FROM " + registry.PushBusybox(t) + "\nRUN cat /proc/sys/kernel/random/uuid > /id # " + setUp + "\n",
				"child/Dockerfile":  "FROM base\nARG V\nRUN cp /id /$V\n",
			})
			p.config("images:", "  parent: {context: parent, network: none}",
				`  child: {context: child, network: none, contexts: {base: "image:parent"}, matrix: {v: [a, b]}, variant: "{{.Matrix.v}}", args: {V: "{{.Matrix.v}}"}}`)
			first := p.resolve("child", "--jobs", "2")
			equal(t, "the first run", statuses(first.Images()), "child:a=built child:b=built")
			equal(t, "the builds of the parent", strings.Count(first.Stderr, "parent: building"), 1)
			id := testbed.Read(t, p.files("parent"), "id")
			equal(t, "the child's parent", testbed.Read(t, p.files("child:a"), "a"), id)

			parent := p.resolve("parent", "--force").Is("built")
			forced := testbed.Read(t, p.files("parent"), "id")
			equal(t, "--force builds the parent afresh", forced != id, true)
			equal(t, "the child's parent after --force", testbed.Read(t, p.files("child:b"), "b"), forced)

			switch setUp {
			case "engine":
				p.Docker("rmi", parent.Ref)
			case "buildkit":
				p.Imgkey("prune", "parent", "--yes", "--max-size", "1", "-C", t.TempDir()).OK()
			default:
				testbed.Check(t, crane.Delete(registry.Host+"/parent@"+parent.Digest))
				testbed.Check(t, os.RemoveAll(p.Cache))
			}
			equal(t, "the children with no parent", statuses(p.resolve("child").Images()), "child:a=hit child:b=hit")
			p.resolve("parent", "--no-build").Exits(3)

			p.Sh("echo 'LABEL edited=yes' >> parent/Dockerfile")
			p.resolve("child:a", "--no-build").Exits(3)
		})
	}
}

func TestOneFailedCellDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.With(testbed.SharedEngine(t))
	p.Write(testbed.Files{
		"parent/Dockerfile": "FROM " + testbed.StartRegistry(t).PushBusybox(t) + "\nARG V\nRUN test $V = good\n",
		"child/Dockerfile":  "FROM base\nLABEL child=yes\n",
	})
	const cells = `matrix: {v: [bad, good]}, variant: "{{.Matrix.v}}"`
	p.config("images:", `  cell: {context: parent, network: none, args: {V: "{{.Matrix.v}}"}, `+cells+"}",
		`  extra: {context: child, contexts: {base: "image:cell:{{.Matrix.v}}"}, `+cells+"}")
	result := p.resolve().Exits(1, "extra:bad: its parent cell:bad")
	equal(t, "the builds of the failing cell", strings.Count(result.Stderr, "cell:bad: building"), 1)
	equal(t, "the others", statuses(p.resolve("cell:good", "extra:good", "--no-build").Images()), "cell:good=hit extra:good=hit")
}

func TestJobsBuildSideBySide(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.With(testbed.SharedEngine(t))
	// Neither build can end until both have begun. One that is left alone gives up in the end.
	var arrived atomic.Int32
	both := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == 2 {
			close(both)
		}
		select {
		case <-both:
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	p.Write(testbed.Files{".ci/docker/Dockerfile": fmt.Sprintf("FROM %s\nARG V\nRUN timeout 240 wget -qO /$V %s\n", testbed.StartRegistry(t).PushBusybox(t), server.URL)})
	p.config(`images: {side: {network: host, matrix: {v: [a, b]}, variant: "{{.Matrix.v}}", args: {V: "{{.Matrix.v}}"}}}`)
	equal(t, "the run", statuses(p.resolve("--jobs", "2").Images()), "side:a=built side:b=built")
}
