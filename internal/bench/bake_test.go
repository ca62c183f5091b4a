//go:build bench

package bench_test

import (
	"fmt"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// BenchmarkBake has fresh runners bring 20 targets up to date, of which none has changed.
func BenchmarkBake(b *testing.B) {
	registry, m := testbed.StartRegistry(b), testbed.NewMachine(b)
	m.Setenv("IMGKEY_REGISTRY", registry.Host+"/imgkey")
	m.Commit(testbed.Files{
		"Dockerfile": "FROM " + registry.PushBusybox(b) + "\nCOPY install.sh /\nARG N\nRUN sh /install.sh $N", "install.sh": "echo $1 >/n",
		"docker-bake.hcl": fmt.Sprintf(`target "default" {
  name       = "image-${n}"
  matrix     = { n = range(20) }
  args       = { N = n }
  tags       = ["%s/bake:${n}"]
  cache-from = ["type=registry,ref=%[1]s/cache:${n}"]
  cache-to   = ["type=registry,ref=%[1]s/cache:${n},mode=max"]
}`, registry.Host),
	})
	bake := func(m *testbed.Machine) { m.Docker("buildx", "bake", "--push", "--provenance=false") }
	m.StartBuildKit()
	bake(m)
	m.Imgkey("resolve", "--jobs=8").OK()

	var runners []*testbed.Machine
	for range 5 {
		runner := testbed.NewMachine(b).In(m.Dir)
		runner.StartBuildKit()
		runners = append(runners, runner)
	}
	times := medians(len(runners), func() { runners[0].Imgkey("resolve", "--no-build", "--registry", registry.Host+"/imgkey").OK() }, func() {
		bake(runners[0])
		runners = runners[1:]
	})
	compare("resolve of 20 bake targets / docker buildx bake --push from a warm registry cache", times[0], times[1])
}
