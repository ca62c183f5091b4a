//go:build testbed

package fleet

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

func sample(arch, layer string) *cache.Image {
	return cache.Image{
		MediaType: types.OCIManifestSchema1, Platform: &v1.Platform{OS: "linux", Architecture: arch},
		Config: cache.BytesBlob(types.OCIConfigJSON, []byte(`{"architecture":"`+arch+`"}`)),
		Layers: []cache.Blob{cache.BytesBlob(types.OCIUncompressedLayer, []byte(layer))},
	}.Sealed()
}

func absent(t *testing.T, store imageStore, ref cache.Ref) {
	t.Helper()
	_, headErr := store.Head(t.Context(), ref)
	if _, getErr := store.Get(t.Context(), ref); !errors.Is(headErr, cache.ErrNotFound) || !errors.Is(getErr, cache.ErrNotFound) {
		t.Fatalf("Head gives %v and Get %v, want not found", headErr, getErr)
	}
}

func roundTrip(t *testing.T, store imageStore, ref cache.Ref, image *cache.Image) {
	t.Helper()
	testbed.Check(t, store.Put(t.Context(), ref.Repo, image))
	testbed.Check(t, store.Tag(t.Context(), ref, image))
	equal(t, "Head", testbed.Must(store.Head(t.Context(), ref)), image.Digest())
	got := testbed.Must(store.Get(t.Context(), ref))
	equal(t, "the manifest", string(got.Raw), string(image.Raw))
	equal(t, "blobs", len(got.Blobs()), len(image.Blobs()))
	for i, blob := range got.Blobs() {
		equal(t, "a blob", cache.Hash(testbed.Must(blob.Bytes(t.Context()))), image.Blobs()[i].Digest)
	}
}

func TestStores(t *testing.T) {
	t.Parallel()
	host, log := testbed.StartRegistry(t).Host, ui.New(nil, ui.Quiet)
	together(t, map[string]imageStore{"local": local.New(t.TempDir(), log), "registry": registry.New(registry.Options{Log: log, Timeout: 5 * time.Second})}, func(t *testing.T, store imageStore) {
		t.Helper()
		at := func(repo string) cache.Ref { return cache.Ref{Repo: host + "/" + repo, Tag: "tag"} }
		t.Run("nothing is there until it is tagged", func(t *testing.T) {
			absent(t, store, at("put"))
			testbed.Check(t, store.Put(t.Context(), at("put").Repo, sample("amd64", "put")))
			absent(t, store, at("put"))
		})
		t.Run("a tag moves, and takes no other along", func(t *testing.T) {
			first := sample("amd64", "first")
			roundTrip(t, store, at("moves"), first)
			roundTrip(t, store, at("moves").With("other"), first)
			roundTrip(t, store, at("moves"), sample("amd64", large("second")))
			equal(t, "the other tag", testbed.Must(store.Head(t.Context(), at("moves").With("other"))), first.Digest())
			absent(t, store, at("elsewhere"))
		})
		t.Run("an index", func(t *testing.T) {
			roundTrip(t, store, at("index"), cache.Combine([]*cache.Image{sample("amd64", "shared"), sample("arm64", "shared")}))
		})
		t.Run("a blob that is not its digest's gets no tag", func(t *testing.T) {
			image := sample("amd64", "honest")
			image.Layers[0].Open = cache.BytesBlob("", []byte("forged")).Open
			if store.Put(t.Context(), at("forged").Repo, image) == nil || store.Tag(t.Context(), at("forged"), image) == nil {
				t.Error("it was stored")
			}
			absent(t, store, at("forged"))
		})
		t.Run("an ended context stores nothing", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			image := sample("amd64", "late")
			image.Layers[0].Open = func(context.Context) (io.ReadCloser, error) { return nil, errors.New("it was read") }
			if err := store.Put(ctx, at("late").Repo, image); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
	})
}

// imageStore is what the local store and the registry client have in common.
type imageStore interface {
	Head(ctx context.Context, ref cache.Ref) (v1.Hash, error)
	Get(ctx context.Context, ref cache.Ref) (*cache.Image, error)
	Put(ctx context.Context, repo string, image *cache.Image) error
	Tag(ctx context.Context, ref cache.Ref, image *cache.Image) error
}
