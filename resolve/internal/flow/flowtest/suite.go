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

// Suite holds a place to what the flow relies on.
type Suite struct {
	Place flow.Place
	// Repo is where its images go.
	Repo string
	// Shared is true of a place that keeps the first image under a reference.
	Shared bool
	// Readers are the look-ups that must see what is put there, such as the same registry as a tier.
	Readers []flow.Lookup
}

// Run runs the suite.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	files := Files{"a": rand.Text()}
	want := Target(s.Repo, files)
	other := Target(s.Repo, Files{"other": rand.Text()})
	put := func(to, of target.Target, files Files, mode flow.Mode) (flow.Found, error) {
		image := Build(t.TempDir(), cache.Meta{Key: of.Key, Inputs: of.Inputs.Summary()}, files)
		defer image.Close()
		return s.Place.Put(t.Context(), to, image, mode)
	}

	s.lacks(t, "when it is empty", want)
	if _, err := put(want, other, files, flow.Replace); !errors.Is(err, target.ErrOtherKey) {
		t.Errorf("an image of another key: %v", err)
	}
	if _, err := put(want.Holding(other.Key), other, files, flow.Replace); !errors.Is(err, target.ErrOtherKey) {
		t.Errorf("an image under another key's tag: %v", err)
	}
	s.lacks(t, "after it has refused", want)

	first := testbed.Must(put(want, want, files, flow.KeepFirst))
	testbed.Equal(t, "the first Put is new", first.New, true)
	s.holds(t, "after a Put", want, first, files)
	s.lacks(t, "for another key", other)

	again := Files{"a": "built again"}
	second := testbed.Must(put(want, want, again, flow.KeepFirst))
	if !s.Shared {
		files = again
	}
	s.holds(t, "after a second Put", want, second, files)

	forced := Files{"a": "forced"}
	s.holds(t, "after a replacement", want, testbed.Must(put(want, want, forced, flow.Replace)), forced)
}

func (s Suite) lookups() []flow.Lookup { return append([]flow.Lookup{s.Place}, s.Readers...) }

func (s Suite) holds(t *testing.T, when string, want target.Target, found flow.Found, files Files) {
	t.Helper()
	for _, lookup := range s.lookups() {
		now := testbed.Must(lookup.Stat(t.Context(), want))
		if now.Digest != found.Digest || now.Ref != want.Ref || now.New {
			t.Errorf("%s: Put returned %+v, and Stat of %T %+v", when, found, lookup, now)
		}
		image := testbed.Must(lookup.Get(t.Context(), want))
		if got := FilesOf(t, image); !maps.Equal(got, files) || image.Meta().Key != want.Key {
			t.Errorf("%s: %T holds %v with the key %s", when, lookup, got, image.Meta().Key)
		}
		image.Close()
	}
}

func (s Suite) lacks(t *testing.T, when string, want target.Target) {
	t.Helper()
	for _, lookup := range s.lookups() {
		_, statErr := lookup.Stat(t.Context(), want)
		_, getErr := lookup.Get(t.Context(), want)
		if !errors.Is(statErr, cache.ErrNotFound) || !errors.Is(getErr, cache.ErrNotFound) {
			t.Errorf("%s: Stat of %T says %v, and Get %v", when, lookup, statErr, getErr)
		}
	}
}
