package pack

import (
	"archive/tar"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

var ballast = testbed.File("ballast", strings.Repeat("x", 10_000))

// repack packs an image on top of before, which has been through its stored form.
func repack(t *testing.T, image v1.Image, baseLayers int, before *Packed) Packed {
	t.Helper()
	var previous *Previous
	if before != nil {
		list := testbed.Must(ReadList(t.Context(), cache.SideObject(nil, testbed.Must(before.List.Blob()))))
		previous = &Previous{Image: before.Image, DiffIDs: testbed.Must(before.Image.ConfigFile(t.Context())).RootFS.DiffIDs, List: list}
	}
	packed, err := Delta(t.Context(), image, baseLayers, previous, Options{Dir: t.TempDir(), Compression: cache.Zstd})
	testbed.Check(t, err)
	return packed
}

func entryNames(t *testing.T, layers []cache.Blob) (names []string) {
	t.Helper()
	for _, layer := range layers {
		content := testbed.Must(layer.Uncompressed(t.Context()))
		for archive := tar.NewReader(content); ; {
			header, err := archive.Next()
			if err == io.EOF {
				break
			}
			testbed.Check(t, err)
			names = append(names, header.Name)
		}
		content.Close()
	}
	return names
}

func later(entry testbed.TarEntry) testbed.TarEntry {
	entry.ModTime = entry.ModTime.Add(time.Hour)
	return entry
}

func pycOf(source testbed.TarEntry) testbed.TarEntry {
	header := binary.LittleEndian.AppendUint32([]byte("\xa7\r\r\n\x00\x00\x00\x00"), uint32(source.ModTime.Unix()))
	return testbed.File("__pycache__/m.cpython-311.pyc", string(header)+"code")
}

func TestADeltaHoldsOnlyWhatDiffers(t *testing.T) {
	file, dir := testbed.File, testbed.Folder
	hardLink := testbed.TarEntry{Header: tar.Header{Typeflag: tar.TypeLink, Name: "b", Linkname: "a"}}
	symlink := func(name, target string) testbed.TarEntry {
		return testbed.TarEntry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
	}
	links := []testbed.TarEntry{symlink("m.py", "/usr/lib/real.py"), symlink("usr/lib", "../lib")}
	for name, c := range map[string]struct {
		before, after []testbed.TarEntry
		want          []string
	}{
		"a new mtime is no change": {[]testbed.TarEntry{file("a", "1")}, []testbed.TarEntry{later(file("a", "1"))}, nil},
		"an edit brings its folders": {
			[]testbed.TarEntry{dir("d"), file("d/a", "1"), file("d/b", "1")},
			[]testbed.TarEntry{dir("d"), file("d/a", "2"), file("d/b", "1")},
			[]string{"d/", "d/a"},
		},
		"a folder goes in one entry":          {[]testbed.TarEntry{dir("d"), file("d/a", "1")}, nil, []string{".wh.d"}},
		"a file in a folder's place hides it": {[]testbed.TarEntry{dir("d"), file("d/a", "1")}, []testbed.TarEntry{file("d", "1")}, []string{"d"}},
		"a new hard link brings its target":   {[]testbed.TarEntry{file("a", "1")}, []testbed.TarEntry{file("a", "1"), hardLink}, []string{"a", "b"}},
		"a .pyc that was never valid asks for nothing": {
			[]testbed.TarEntry{later(file("m.py", "1")), pycOf(file("m.py", ""))},
			[]testbed.TarEntry{later(later(file("m.py", "1"))), pycOf(file("m.py", ""))},
			nil,
		},
		"a source behind links keeps the mtime that its .pyc records": {
			append(links, file("lib/real.py", "1"), pycOf(file("m.py", ""))),
			append(links, later(file("lib/real.py", "1")), pycOf(later(file("m.py", "")))),
			[]string{"lib/", "lib/real.py", "__pycache__/", "__pycache__/m.cpython-311.pyc"},
		},
		"a link to itself asks for nothing": {
			nil, []testbed.TarEntry{symlink("m.py", "m.py"), pycOf(file("m.py", ""))}, []string{"__pycache__/", "m.py", "__pycache__/m.cpython-311.pyc"},
		},
		"a source keeps the mtime that its .pyc records": {
			[]testbed.TarEntry{file("m.py", "1"), file("plain.py", "1"), dir("__pycache__"), pycOf(file("m.py", ""))},
			[]testbed.TarEntry{later(file("m.py", "1")), later(file("plain.py", "1")), dir("__pycache__"), pycOf(later(file("m.py", "")))},
			[]string{"m.py", "__pycache__/", "__pycache__/m.cpython-311.pyc"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			first := repack(t, testbed.ImageOf(append(c.before, ballast)), 0, nil)
			second := repack(t, testbed.ImageOf(append(c.after, ballast)), 0, &first)
			if diff := cmp.Diff(c.want, entryNames(t, second.Image.Layers[len(first.Image.Layers):])); diff != "" || second.Afresh != "" {
				t.Errorf("afresh %q, entries (-want +got):\n%s", second.Afresh, diff)
			}
		})
	}
}

func TestASourceIsComparedWithTheMtimeThatWasPublished(t *testing.T) {
	source := testbed.File("m.py", "1")
	first := repack(t, testbed.ImageOf([]testbed.TarEntry{ballast, source}), 0, nil)
	second := repack(t, testbed.ImageOf([]testbed.TarEntry{ballast, later(source)}), 0, &first)
	third := repack(t, testbed.ImageOf([]testbed.TarEntry{ballast, later(source), pycOf(later(source))}), 0, &second)
	if got := entryNames(t, third.Image.Layers[1:]); !slices.Contains(got, "m.py") {
		t.Errorf("the delta holds %q, and leaves m.py with an mtime that its .pyc does not record", got)
	}
}

func TestPackingStartsAfresh(t *testing.T) {
	base := []testbed.TarEntry{testbed.File("base", "1")}
	version := func(n int) []testbed.TarEntry {
		return []testbed.TarEntry{ballast, testbed.File("edited", strings.Repeat(string(rune('a'+n)), 400))}
	}
	t.Run("on another base", func(t *testing.T) {
		first := repack(t, testbed.ImageOf(base, version(0)), 1, nil)
		second := repack(t, testbed.ImageOf([]testbed.TarEntry{testbed.File("base", "2")}, version(0)), 1, &first)
		if !strings.Contains(second.Afresh, "base") {
			t.Errorf("afresh: %q", second.Afresh)
		}
	})
	t.Run("when a tenth would be unused", func(t *testing.T) {
		packed := repack(t, testbed.ImageOf(base, version(0)), 1, nil)
		var layers []int
		for n := 1; n <= 4; n++ {
			packed = repack(t, testbed.ImageOf(base, version(n)), 1, &packed)
			layers = append(layers, len(packed.Image.Layers))
		}
		if want := []int{3, 4, 2, 3}; !slices.Equal(layers, want) {
			t.Errorf("layers: %v, want %v", layers, want)
		}
	})
	t.Run("when layers pile up", func(t *testing.T) {
		var packed *Packed
		var files []testbed.TarEntry
		most := 0
		for n := range maxLayers + 1 {
			files = append(files, testbed.File(strings.Repeat("f", n+1), ""))
			packed = new(repack(t, testbed.ImageOf(files), 0, packed))
			most = max(most, len(packed.Image.Layers))
		}
		if most != maxLayers || len(packed.Image.Layers) != 1 {
			t.Errorf("at most %d layers and then %d, want %d and 1", most, len(packed.Image.Layers), maxLayers)
		}
	})
}

func TestLayersAreCutAtTheBound(t *testing.T) {
	defer func(size int64) { minLayerSize = size }(minLayerSize)
	minLayerSize = 250
	files := []testbed.TarEntry{testbed.Folder("d")}
	for _, name := range []string{"a", "b", "c"} {
		files = append(files, testbed.File("d/"+name, strings.Repeat(name, 100)))
	}
	layers := repack(t, testbed.ImageOf(files), 0, nil).Image.Layers
	if got, want := entryNames(t, layers), []string{"d/", "d/a", "d/b", "d/", "d/c"}; len(layers) != 2 || !slices.Equal(got, want) {
		t.Errorf("%d layers of %q, want 2 of %q", len(layers), got, want)
	}
}

func FuzzReadList(f *testing.F) {
	f.Add([]byte("imgkey files 1: 1 base layers, 0 dead bytes\nab 1 2 \"a b\"\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		list, err := ReadList(t.Context(), &cache.Image{Layers: []cache.Blob{cache.BytesBlob("", text)}})
		if err != nil {
			return
		}
		again, err := ReadList(t.Context(), cache.SideObject(nil, testbed.Must(list.Blob())))
		testbed.Check(t, err)
		if diff := cmp.Diff(list, again, cmp.AllowUnexported(List{}, listedFile{})); diff != "" {
			t.Error(diff)
		}
	})
}
