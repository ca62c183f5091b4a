//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

func BenchmarkHit(b *testing.B) {
	registry, m := testbed.StartRegistry(b), testbed.NewMachine(b)
	m.Setenv("IMGKEY_REGISTRY", registry.Host+"/ci")
	files := testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY common /common\n"}
	for i := range 20 {
		files[fmt.Sprintf(".ci/docker/common/install_%d.sh", i)] = strings.Repeat("apt-get install x\n", 100)
	}
	m.Commit(files)
	ref := m.Output("imgkey", "resolve")
	time.Sleep(3 * time.Second) // So that the digests can be remembered.

	empty := m.In(m.Dir)
	round := 0
	times := medians(101, func() {
		round++
		empty.Imgkey("resolve", "--cache-dir", fmt.Sprint(m.Home, "/", round)).OK()
	}, func() { m.Imgkey("resolve").OK() }, func() {
		m.Git("rev-parse", "HEAD:.ci/docker")
		m.Docker("manifest", "inspect", "--insecure", ref)
	})
	compare("hit, empty cache / git rev-parse and docker manifest inspect", times[0], times[2])
	compare("hit, warm cache / the same", times[1], times[2])
}

func BenchmarkPlan(b *testing.B) {
	registry, m := testbed.StartRegistry(b), testbed.NewMachine(b)
	proxy := testbed.StartProxy(b, registry)
	config := "registry: " + proxy.Host + "/ci\nimages:\n"
	for i := range 100 {
		config += fmt.Sprintf("  image-%d: {args: {N: %[1]d}}\n", i)
	}
	m.Commit(testbed.Files{"imgkey.yaml": config, ".ci/docker/Dockerfile": "FROM scratch\nARG N\nENV N=$N\nCOPY a /\n", ".ci/docker/a": "a"})
	refs := strings.Fields(m.Output("imgkey", "resolve", "--jobs", "8"))

	proxy.Inject(delayed(50 * time.Millisecond))
	testbed.Check(b, os.RemoveAll(m.Cache))
	compare("plan for 100 images at 50 ms / docker manifest inspect on each", timed(func() { m.Imgkey("plan").OK() }), timed(func() {
		for _, ref := range refs {
			m.Docker("manifest", "inspect", "--insecure", ref)
		}
	}))
}
