package flowtest

import (
	"crypto/rand"
	"errors"
	"maps"
	"testing"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// CheckPlace holds a place to what the flow relies on. Its images go in repo. shared is true of a place that keeps
// the first image under a reference.
func CheckPlace(t *testing.T, place flow.Place, repo string, shared bool) {
	t.Helper()
	ctx, files := t.Context(), Files{"a": rand.Text()}
	want, other := Target(repo, files), Target(repo, Files{"other": rand.Text()})
	put := func(to target.Target, key target.Target, files Files, mode flow.Mode) (flow.Found, error) {
		image := Build(t.TempDir(), cache.Meta{Key: key.Key, Inputs: key.Inputs.Summary()}, files)
		defer image.Close()
		return place.Put(ctx, to, image, mode)
	}
	holds := func(when string, found flow.Found, files Files) {
		t.Helper()
		if now := testbed.Must(place.Stat(ctx, want)); now.Digest != found.Digest || now.Ref != want.Ref || now.New {
			t.Errorf("%s: Put returned %+v, and Stat %+v", when, found, now)
		}
		image := testbed.Must(place.Get(ctx, want))
		defer image.Close()
		if got := FilesOf(t, image); !maps.Equal(got, files) || image.Meta().Key != want.Key {
			t.Errorf("%s: it holds %v with the key %s", when, got, image.Meta().Key)
		}
	}
	absent := func(when string, of target.Target) {
		t.Helper()
		_, statErr := place.Stat(ctx, of)
		if _, getErr := place.Get(ctx, of); !errors.Is(statErr, cache.ErrNotFound) || !errors.Is(getErr, cache.ErrNotFound) {
			t.Errorf("%s: Stat says %v, and Get %v", when, statErr, getErr)
		}
	}

	absent("when it is empty", want)
	if _, err := put(want, other, files, flow.Replace); !errors.Is(err, target.ErrOtherKey) {
		t.Errorf("an image of another key: %v", err)
	}
	if _, err := put(want.Holding(other.Key), other, files, flow.Replace); !errors.Is(err, target.ErrOtherKey) {
		t.Errorf("an image under another key's tag: %v", err)
	}
	absent("after it has refused", want)

	first := testbed.Must(put(want, want, files, flow.KeepFirst))
	if holds("after a Put", first, files); !first.New {
		t.Error("the first Put is not new")
	}
	absent("for another key", other)

	again := Files{"a": "built again"}
	if found := testbed.Must(put(want, want, again, flow.KeepFirst)); shared {
		holds("after a second Put", found, files)
	} else {
		holds("after a second Put", found, again)
	}
	fresh := Files{"a": "forced"}
	holds("after a replacement", testbed.Must(put(want, want, fresh, flow.Replace)), fresh)
}
