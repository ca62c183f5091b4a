//go:build bench

package bench_test

import (
	"os"
	"strings"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// parallelPull has containerd fetch each layer in ranges, and unpack several at once.
const parallelPull = `[plugins."io.containerd.transfer.v1.local"]
max_concurrent_downloads = 12
concurrent_layer_fetch_buffer = 16777216
max_concurrent_unpacks = 4
`

// comparePods times the job in a pod, from an empty node to its end.
func (p *project) comparePods(lazy, gzipped, zstd string) {
	sandbox := p.registry.PushSandbox(p.b)
	for _, link := range p.links() {
		run := func(snapshotter testbed.Snapshotter, settings, image string) time.Duration {
			node := testbed.StartNode(p.b, testbed.NodeOptions{
				Snapshotter: snapshotter,
				Sandbox:     sandbox,
				Registries:  []string{p.registry.Host, link.host},
				Settings:    settings,
			})
			defer node.Stop()
			script := "SMALL=" + os.Getenv("IMGKEY_BENCH_SMALL") + "\n" + job
			return timed(func() { node.Run(strings.Replace(image, p.registry.Host, link.host, 1), script) })
		}
		ours := run(testbed.Stargz, "", lazy)
		compare(link.name+": a pod with stargz / containerd's own pull, of gzip", ours, run(testbed.Overlayfs, "", gzipped))
		compare(link.name+": the same / its parallel pull, of zstd", ours, run(testbed.Overlayfs, parallelPull, zstd))
	}
}
