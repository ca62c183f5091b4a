//go:build testbed

package pruning

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// hosted is a project with a registry. imgkey reaches that through the proxy, and the test goes round it.
type hosted struct {
	project
	registry *testbed.Registry
	proxy    *testbed.Proxy
	client   *registry.Client
	path     string
}

func newHosted(t *testing.T, settings string, registrySettings ...string) hosted {
	t.Helper()
	return hostedAt(t, testbed.StartRegistry(t, registrySettings...), "acme", settings)
}

func hostedAt(t *testing.T, r *testbed.Registry, path, settings string) hosted {
	t.Helper()
	h := hosted{newProject(t, settings), r, testbed.StartProxy(t, r), registry.New(registry.Options{Log: ui.New(io.Discard, ui.Quiet)}), path}
	h.Setenv("IMGKEY_REGISTRY", h.proxy.Host+"/"+path)
	return h
}

func (h hosted) ref(tag string) string { return h.proxy.Host + "/" + h.path + "/ci:" + tag }

func (h hosted) direct(ref string) cache.Ref {
	return cache.ParseRef(strings.Replace(ref, h.proxy.Host, h.registry.Host, 1))
}

func (h hosted) prune(rules ...string) []resolve.Item {
	h.t.Helper()
	return h.items(append([]string{"prune", "--remote", "--yes"}, rules...)...)
}

func (h hosted) get(ref string) *cache.Image {
	return testbed.Must(h.client.Get(h.t.Context(), h.direct(ref)))
}

func (h hosted) tags() []string {
	return slices.Sorted(slices.Values(testbed.Must(h.client.Tags(h.t.Context(), h.direct(h.ref("any")).Repo))))
}

// put publishes an image under tags, and returns the reference of the first.
func (h hosted) put(image *cache.Image, tags ...string) string {
	repo := h.direct(h.ref("any"))
	testbed.Must(0, h.client.Put(h.t.Context(), repo.Repo, image))
	for _, tag := range tags {
		testbed.Must(0, h.client.Tag(h.t.Context(), repo.With(tag), image))
	}
	return h.ref(tags[0])
}

// plant publishes what imgkey would have, some time ago and from a commit that is gone.
func (h hosted) plant(content string, age time.Duration, tags ...string) string {
	meta := metaOf(content, age)
	return h.put(imageOf(content).Annotated(meta), append([]string{keyTag(meta)}, tags...)...)
}

func metaOf(content string, age time.Duration) cache.Meta {
	return cache.Meta{Key: hashing.Key(hashing.Text(content)), Source: origin, Published: time.Now().Add(-age), FromCommit: true}
}

func keyTag(meta cache.Meta) string {
	return cache.Tag{Kind: cache.KeyTag, ID: meta.Key.Hex()}.String()
}

func imageOf(layers ...string) *cache.Image {
	image, diffIDs := cache.Image{MediaType: types.OCIManifestSchema1}, []string{}
	for _, layer := range layers {
		blob := cache.BytesBlob(types.OCIUncompressedLayer, []byte(layer))
		image.Layers, diffIDs = append(image.Layers, blob), append(diffIDs, `"`+blob.Digest.String()+`"`)
	}
	image.Config = cache.BytesBlob(types.OCIConfigJSON, []byte(`{"created":"2020-01-01T00:00:00Z","os":"linux","architecture":"amd64",`+
		`"rootfs":{"type":"layers","diff_ids":[`+strings.Join(diffIDs, ",")+`]}}`))
	return image.Sealed()
}

// indexOf annotates the index alone, so that its children can be another's too.
func indexOf(meta cache.Meta, children ...*cache.Image) *cache.Image {
	index := cache.Image{MediaType: types.OCIImageIndex, Children: children}
	if meta.Key != "" {
		index.Annotations = imageOf().Annotated(meta).Annotations
	}
	return index.Sealed()
}

// backdate moves an image's time of publishing, and its tags with it.
func (h hosted) backdate(ref string, age time.Duration) {
	old := h.get(ref)
	meta := old.Meta()
	meta.Published = time.Now().Add(-age)
	h.put(old.Annotated(meta), slices.DeleteFunc(h.tags(), func(tag string) bool { return h.digest(h.ref(tag)) != old.Digest() })...)
	testbed.Check(h.t, h.client.Delete(h.t.Context(), h.direct(ref).Repo, old.Digest()))
}

// digest is zero for what is not there.
func (h hosted) digest(ref string) v1.Hash {
	digest, err := h.client.Head(h.t.Context(), h.direct(ref))
	if !errors.Is(err, cache.ErrNotFound) {
		testbed.Must(0, err)
	}
	return digest
}

func (h hosted) byDigest(image *cache.Image) string {
	return h.ref("any") + "@" + image.Digest().String()
}

// whole reads every manifest and blob of each image.
func (h hosted) whole(refs ...string) {
	h.t.Helper()
	for _, ref := range refs {
		image, err := h.client.Get(h.t.Context(), h.direct(ref))
		if err != nil {
			h.t.Errorf("%s should have stayed: %v", ref, err)
			continue
		}
		for _, blob := range image.Blobs() {
			if content, err := blob.Bytes(h.t.Context()); err != nil || cache.Hash(content) != blob.Digest {
				h.t.Errorf("%s has lost %s: %v", ref, blob.Digest, err)
			}
		}
	}
}

func (h hosted) gone(refs ...string) {
	h.t.Helper()
	for _, ref := range refs {
		if h.digest(ref) != (v1.Hash{}) {
			h.t.Errorf("%s should have gone", ref)
		}
	}
}

// stored returns the bytes that the registry holds after its garbage collection.
func (h hosted) stored() int64 {
	h.registry.CollectGarbage(h.t)
	return bytesIn(h.t, h.registry.Storage+"/docker/registry/v2/blobs")
}

func isListing(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/tags/list") }
