//go:build testbed

package pruning

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
)

const contents = 8

// TestRandomPrunes checks each plan against a model that knows what every commit holds, and reads no git.
func TestRandomPrunes(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	var keys []hashing.Key
	for content := range contents {
		p.Write(data(strconv.Itoa(content)))
		keys = append(keys, hashing.Key(p.Imgkey("key", "--json").Images()[0].Key))
	}
	registry := testbed.StartRegistry(t)
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			h := hostedAt(t, registry, fmt.Sprint("seed", seed), "")
			rules, needed := randomHistory(h, random)
			keepOnly := random.IntN(2) == 0
			if !keepOnly {
				rules = append(rules, strings.Fields([]string{"--older-than 20d", "--max-size 3kB", "--keep-last 2", "--older-than 9d --max-size 1"}[random.IntN(4)])...)
			}
			protected := randomImages(h, random, keys, needed)

			plan := h.prune(rules...)
			for _, item := range plan {
				if item.Delete {
					h.gone(item.Ref)
				} else {
					protected = append(protected, item.Ref)
				}
				isLoose := !needed[slices.Index(keys, item.Key)] && slices.Equal(item.Tags, []string{keyTag(cache.Meta{Key: item.Key})}) && item.Reason != "part of an index"
				if keepOnly && isLoose && !item.Delete {
					t.Errorf("nothing keeps %+v", item)
				}
			}
			registry.CollectGarbage(t)
			h.whole(protected...)
			for _, tag := range h.tags() {
				h.whole(h.ref(tag))
			}
		})
	}
}

// randomHistory returns rules for the branches that it makes, and the contents that those and the checkout need.
func randomHistory(h hosted, random *rand.Rand) (rules []string, needed map[int]bool) {
	lines, branch := map[string][]int{"main": nil}, "main"
	for i := range 4 + random.IntN(6) {
		if next := []string{"main", "main", "release/1", "release/2", "topic"}[random.IntN(5)]; i > 0 && lines[next] == nil {
			h.Git("switch", "-qc", next)
			lines[next], branch = slices.Clone(lines[branch]), next
		} else if i > 0 {
			h.Git("switch", "-q", next)
			branch = next
		}
		content := random.IntN(contents)
		h.Commit(data(strconv.Itoa(content)))
		lines[branch] = append(lines[branch], content)
	}
	depth := 1 + random.IntN(2)
	rules, needed = []string{"--keep-refs", "main", "--keep-commits", strconv.Itoa(depth)}, map[int]bool{lines[branch][len(lines[branch])-1]: true}
	for name, line := range lines {
		if strings.HasPrefix(name, "release/") {
			rules = append(rules, "--keep-refs", "release/*")
		} else if name != "main" {
			continue
		}
		for _, content := range line[max(0, len(line)-depth):] {
			needed[content] = true
		}
	}
	return rules, needed
}

// randomImages publishes an image for each key, and returns the references that no prune may break.
func randomImages(h hosted, random *rand.Rand, keys []hashing.Key, needed map[int]bool) (protected []string) {
	var manifests []*cache.Image
	for content, key := range keys {
		meta := metaOf("", time.Duration(1+random.IntN(40))*day)
		if meta.Key = key; random.IntN(8) == 0 {
			meta.Source += "-fork"
		}
		image := imageOf(fmt.Sprint("base", random.IntN(2)), fmt.Sprint(h.path, content)).Annotated(meta)
		manifests = append(manifests, image)
		if random.IntN(3) == 0 {
			image = indexOf(meta, image, manifests[random.IntN(len(manifests))])
		}
		ref := h.put(image, keyTag(meta))
		if needed[content] || meta.Source != origin {
			protected = append(protected, ref)
		}
		some := manifests[random.IntN(len(manifests))]
		switch random.IntN(10) {
		case 0:
			protected = append(protected, h.put(image, fmt.Sprint("v", content)), ref)
		case 1:
			protected = append(protected, h.put(some, fmt.Sprint("child", content)))
		case 2:
			protected = append(protected, h.put(indexOf(cache.Meta{}, some, imageOf("theirs")), fmt.Sprint("index", content)))
		case 3:
			protected = append(protected, h.put(image, h.Git("commit-tree", "-m", strconv.Itoa(content), "HEAD^{tree}")), ref)
		}
	}
	return protected
}
