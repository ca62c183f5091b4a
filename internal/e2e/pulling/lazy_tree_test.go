//go:build testbed

package pulling_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

// randomImage has files of many sizes, layers that collide in every way, and a shell.
func randomImage(p *project, seed uint64) v1.Image {
	random := rand.New(rand.NewPCG(seed, 1))
	large := []testbed.TarEntry{testbed.Folder("large")}
	for n := range 3 {
		content := make([]byte, random.IntN(1<<(17+4*n)))
		for range 50 * n {
			content[random.IntN(len(content))] = byte(random.Uint32())
		}
		large = append(large, testbed.File(fmt.Sprint("large/", n), string(content)))
	}
	image := testbed.ImageOf(randomLayer(random, false), large, randomLayer(random, true), randomLayer(random, true))
	busybox := testbed.Must(remote.Image(testbed.Must(name.ParseReference(p.base))))
	return testbed.Must(mutate.AppendLayers(image, testbed.Must(busybox.Layers())...))
}

// treeOf describes all that a container of an image sees.
func (r lazyRunner) treeOf(image string) map[string]string {
	container := r.start(image)
	defer r.Docker("rm", "--force", container)
	tree := describe(r.t, bytes.NewReader(testbed.Must(r.Command("docker", "export", container).Output())))
	tree["times"] = r.Docker("exec", container, "sh", "-c", "stat -c '%n %Y %s' /large/*")
	tree["links"] = r.Docker("exec", container, "sh", "-c", "find /t -exec stat -c '%n %h' {} + | sort")
	return tree
}

func TestALazyContainerSeesTheTreeOfAPulledOne(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", "")
	r := p.lazyRunner(testbed.Docker26)
	client := registry.New(registry.Options{Log: ui.New(nil, ui.Quiet)})
	for seed := range uint64(6) {
		format := []chunked.Format{chunked.Podman, chunked.Stargz}[seed%2]
		options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd, Lazy: format}
		image := testbed.Must(pack.AsBuilt(t.Context(), randomImage(p, seed), options))
		ref := cache.Ref{Repo: p.proxy.Host + "/team/ci", Tag: fmt.Sprint("seed", seed)}
		testbed.Check(t, client.Put(t.Context(), ref.Repo, image))
		testbed.Check(t, client.Tag(t.Context(), ref, image))

		got := r.treeOf(r.pullLazily(ref.String()))
		r.Docker("pull", ref.String())
		want := r.treeOf(ref.String())
		if diff := cmp.Diff(want, got); diff != "" || want["t"] == "" {
			t.Fatalf("seed %d (-pulled +lazy):\n%.3000s", seed, diff)
		}
	}
}

func TestABaseWithASparseFileIsPublishedLazily(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", "")
	base := p.registry.Host + "/base/sparse:1"
	p.In(p.Home).Sh("truncate -s 1M holes; echo end >>holes; tar -S --format=pax -cf holes.tar holes; " +
		"crane append -b " + p.base + " -f holes.tar -t " + base)
	p.Commit(testbed.Files{".ci/docker/Dockerfile": "FROM " + base + "\nCOPY pin /\n"})
	p.build()
	job := p.lazyRunner(testbed.Docker26).Imgkey(lazily("tail -c4 /holes")...).Exits(0, "is stored with holes")
	equal(t, "the end of the file", job.Stdout, "end")
}

func TestStargzLayersFetchAheadWhatJobsRead(t *testing.T) {
	t.Parallel()
	const prefetch = "containerd.io/snapshot/remote/stargz.prefetch"
	p := newProject(t, "lazy: stargz", lazySteps)
	first := p.layers(p.build().Ref)[1]
	equal(t, "what is fetched ahead before any job", first.Annotations[prefetch], "")
	r := p.lazyRunner(testbed.Docker26)
	r.Imgkey(lazily(readOne)...).Exits(0, ranLazily)

	p.Commit(testbed.Files{".ci/docker/pin": "2"})
	ref := p.build().Ref
	second := p.layers(ref)[1]
	equal(t, "the MB to fetch ahead", testbed.Must(strconv.Atoi(second.Annotations[prefetch]))/1e6, 3)
	r.Imgkey(lazily(readAll)...).Exits(0, ranLazily)
	r.Docker("pull", ref)
	shell(r.Machine, ref, readAll)
	p.Imgkey("verify", "--remote").OK()

	p.Commit(testbed.Files{".ci/docker/pin": "3"})
	equal(t, "the layer of the next build", p.layers(p.build().Ref)[1].Digest, second.Digest)
}
