//go:build testbed

package pruning

import (
	"os"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestVerifyLocal(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(dir string, image *cache.Image) error{
		"a flipped byte": func(dir string, image *cache.Image) error {
			path := dir + cache.LayoutPath(image.Layers[0].Digest)
			content := testbed.Must(os.ReadFile(path))
			content[len(content)/2]++
			return os.WriteFile(path, content, 0o600)
		},
		"no config": func(dir string, image *cache.Image) error {
			return os.Remove(dir + cache.LayoutPath(image.Config.Digest))
		},
		"no manifest": func(dir string, image *cache.Image) error { return os.Remove(dir + cache.LayoutPath(image.Digest())) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "")
			p.build("sound")
			ref, dir := p.build("broken").Ref, p.Cache+"/store/"
			testbed.Check(t, damage(dir, testbed.Must(local.New(dir, nil).Get(t.Context(), cache.ParseRef(ref)))))
			p.Imgkey("verify", "another").Exits(0, "0 checked")
			if out := p.Imgkey("verify").Exits(1, "1 of 2").Stdout; !strings.HasPrefix(out, "broken "+ref) {
				t.Errorf("got %q", out)
			}
			p.Imgkey("verify", "--repair").Exits(0, "1 dropped")
			p.Imgkey("verify").Exits(0, "1 checked")
			p.Imgkey("resolve", "--json").Is("built")
			p.Imgkey("resolve", "--json", "--at", "HEAD~1").Is("hit")
		})
	}
}

func TestVerifyReportsADamagedIndex(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.build("a")
	testbed.Write(t, p.Cache, testbed.Files{"index.db": strings.Repeat("damage", 10_000)})
	if out := p.Output("imgkey", "verify"); !strings.Contains(out, "the index is damaged") {
		t.Errorf("got %q", out)
	}
	p.Imgkey("resolve", "--json").Is("hit")
}

func TestVerifyRemote(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "platforms: [linux/amd64, linux/arm64]")
	sound, noChild, noLayer := h.build("a").Ref, h.build("b").Ref, h.build("c").Ref
	fork := metaOf("fork", 0)
	fork.Source += "-fork"
	theirs := h.put(imageOf("fork").Annotated(fork), keyTag(fork))
	h.Imgkey("verify", "--remote").Exits(0, "4 checked")

	loseLayer := func(ref string) {
		hex := h.get(ref).Manifests()[0].Layers[0].Digest.Hex
		testbed.Check(t, os.RemoveAll(h.registry.Storage+"/docker/registry/v2/blobs/sha256/"+hex[:2]+"/"+hex))
	}
	loseLayer(noLayer)
	h.remove(h.get(noChild).Children[1].Digest().String())
	if out := h.Imgkey("verify", "--remote").Exits(1, "2 of 4").Stdout; !strings.Contains(out, noLayer+": the blob") || !strings.Contains(out, noChild+": the manifest") {
		t.Errorf("got %q", out)
	}
	h.Imgkey("verify", "--remote", "--repair").Exits(0, "2 dropped")
	h.gone(noChild, noLayer)
	h.Imgkey("resolve", "--json").Is("built")
	h.whole(sound, noLayer)

	loseLayer(theirs)
	h.Imgkey("verify", "--remote", "--repair").Exits(1, "not imgkey's to drop")
}
