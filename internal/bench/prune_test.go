//go:build bench

package bench_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

func BenchmarkPrunePlan(b *testing.B) {
	const tags = 5000
	behind, m := testbed.StartRegistry(b), testbed.NewMachine(b)
	proxy := testbed.StartProxy(b, behind)
	files := testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY common /common\n"}
	for i := range 30 {
		files[fmt.Sprintf(".ci/docker/common/install_%d.sh", i)] = "true\n"
	}
	m.Commit(files)
	ref := cache.ParseRef(m.Output("imgkey", "resolve", "--registry", behind.Host))

	// Each tag gets a manifest of its own, as each build would.
	client := registry.New(registry.Options{Log: ui.New(nil, ui.Quiet)})
	image := testbed.Must(client.Get(b.Context(), ref))
	var puts errgroup.Group
	puts.SetLimit(8)
	for i := range tags - 2 {
		puts.Go(func() error {
			meta := image.Meta()
			meta.Key, meta.Published = hashing.Key(hashing.Text(fmt.Sprint(i))), time.Now().Add(-time.Duration(i)*time.Hour)
			return client.Tag(b.Context(), ref.With(cache.Tag{Kind: cache.KeyTag, ID: meta.Key.Hex()}.String()), image.Annotated(meta))
		})
	}
	testbed.Check(b, puts.Wait())

	proxy.Inject(delayed(20 * time.Millisecond))
	ours, megabytes, _ := measured(m, "prune", "--remote", "--registry", proxy.Host, "--older-than", "14d")
	// The whole loop takes many minutes, and its cost is the same for every tag.
	const sample = tags / 10
	peer := timed(func() {
		for _, tag := range strings.Fields(m.Output("crane", "ls", proxy.Host+"/ci"))[:sample] {
			m.Output("crane", "manifest", proxy.Host+"/ci:"+tag)
		}
	})
	compare("prune plan of 5,000 tags at 20 ms / a crane loop over 500 of them", ours, peer, peak(megabytes))
}

func BenchmarkKeptCommits(b *testing.B) {
	m := testbed.NewMachine(b)
	m.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY pin /\n", ".ci/docker/pin": "0"})
	var history strings.Builder
	for i := 1; i < 1000; i++ {
		fmt.Fprintf(&history, "commit refs/heads/main\ncommitter test <test@example.invalid> %d +0000\ndata 0\n", i)
		if i == 1 {
			history.WriteString("from refs/heads/main^0\n")
		}
		fmt.Fprintf(&history, "M 644 inline README\ndata <<END\n%d\nEND\nM 644 inline .ci/docker/pin\ndata <<END\n%d\nEND\n", i, i/100)
	}
	testbed.Write(b, m.Home, testbed.Files{"history": history.String()})
	m.Sh(`git fast-import --quiet <"$HOME/history" && git reset -q --hard`)

	ours, _, result := measured(m, "prune", "--keep-commits", "1000", "--verbose")
	peer := timed(func() { m.Sh(`for commit in $(git rev-list HEAD); do imgkey key --at "$commit"; done`) })
	compare("prune plan for 1,000 kept commits / key --at on each", ours, peer, regexp.MustCompile(`\d+ distinct sets of inputs`).FindString(result.Stderr))
}
