package compare_test

import (
	"archive/tar"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/compare"
)

type layer = []testbed.TarEntry

var (
	file   = testbed.File
	folder = testbed.Folder
)

func link(kind byte, name, target string) testbed.TarEntry {
	return testbed.TarEntry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

// edited returns an entry with a changed header.
func edited(entry testbed.TarEntry, edit func(*tar.Header)) testbed.TarEntry {
	edit(&entry.Header)
	return entry
}

// configured returns an image with a changed config.
func configured(image v1.Image, edit func(*v1.ConfigFile)) v1.Image {
	config := testbed.Must(image.ConfigFile()).DeepCopy()
	edit(config)
	return testbed.Must(mutate.ConfigFile(image, config))
}

// packed returns an image's manifest, whose blobs are in a temporary folder.
func packed(t *testing.T, image v1.Image) *cache.Image {
	t.Helper()
	manifest, err := pack.AsBuilt(t.Context(), image, pack.Options{Dir: t.TempDir(), Compression: cache.Zstd})
	testbed.Check(t, err)
	return manifest
}

func check[T any](t *testing.T, what string, got, want []T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func lines(changes []compare.Change) []string {
	var all []string
	for _, change := range changes {
		all = append(all, change.String())
	}
	return all
}

func TestInputs(t *testing.T) {
	before := hashing.Summary{"arg CUDA": "12.1", "arg GONE": "1", "arg SAME": "1", "file a": "#11", "file b": "short"}
	after := hashing.Summary{"arg CUDA": "12.4", "arg NEW": "2", "arg SAME": "1", "file a": "#22", "file b": "#33"}
	check(t, "the changes", lines(compare.Inputs(before, after)), []string{
		"arg CUDA 12.1 → 12.4",
		"arg GONE removed: 1",
		"arg NEW added: 2",
		"file a changed",
		"file b changed",
	})
	var inputs hashing.Inputs
	inputs.Add(hashing.Arg, "CUDA", "=12.4")
	hidden := inputs.SummaryShowing(func(_, _ string) bool { return false })
	check(t, "the changes from a value to its digest", compare.Inputs(inputs.Summary(), hidden), nil)
	check(t, "the changes from an image that records no inputs", compare.Inputs(nil, after), nil)
	check(t, "the changes to an image that records no inputs", compare.Inputs(before, nil), nil)
}
