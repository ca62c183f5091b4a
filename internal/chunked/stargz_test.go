package chunked_test

import (
	"archive/tar"
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/testbed"
)

const (
	mebibyte           = 1 << 20
	prefetchAnnotation = "containerd.io/snapshot/remote/stargz.prefetch"
)

func randomFile(name string, size int) testbed.TarEntry {
	content := make([]byte, size)
	testbed.Must(rand.NewChaCha8([32]byte{byte(size), name[0]}).Read(content))
	return testbed.File(name, string(content))
}

func link(kind byte, name, target string) testbed.TarEntry {
	return testbed.TarEntry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

// reassemble returns a layer's tar stream from its chunks and its tar-split.
func reassemble(t *testing.T, blob []byte, annotations map[string]string) []byte {
	t.Helper()
	table := testbed.Must(chunked.Locate(annotations))
	var content []byte
	for _, file := range testbed.Must(table.Files(blob[table.Start:table.End])) {
		for _, chunk := range file.Chunks {
			content = testbed.Must(chunk.Unpack(blob[chunk.Start:chunk.End], content))
		}
	}
	split := chunked.TarSplit(blob[table.TarSplit.Start:table.TarSplit.End])
	var stream bytes.Buffer
	testbed.Check(t, split.Assemble(&stream, bytes.NewReader(content)))
	testbed.Equal(t, "the size that the tar-split gives", testbed.Must(split.Size()), int64(stream.Len()))
	return stream.Bytes()
}

func sampleLayer() []byte {
	return layerOf(
		testbed.Folder("d"),
		randomFile("cold", 6*mebibyte),
		randomFile("d/large", 4*mebibyte),
		testbed.File("d/empty", ""),
		randomFile("small", 1000),
		link(tar.TypeLink, "again", "small"),
	)
}

func TestALayerIsPutTogetherFromItsChunks(t *testing.T) {
	layer := sampleLayer()
	for _, format := range []chunked.Format{chunked.Podman, chunked.Stargz} {
		blob, annotations := write(t, format, layer)
		testbed.Equal(t, string(format), bytes.Equal(reassemble(t, blob, annotations), layer), true)
	}
}

func TestALayerIsInOneFormat(t *testing.T) {
	_, podman := write(t, chunked.Podman, sampleLayer())
	_, stargz := write(t, chunked.Stargz, sampleLayer())
	testbed.Equal(t, "Podman's is in stargz's", chunked.Stargz.Has(podman), false)
	testbed.Equal(t, "stargz's is in Podman's", chunked.Podman.Has(stargz), false)
}

func planPrefetch(t *testing.T, wanted chunked.Wanted) (*chunked.Prefetch, []byte, map[string]string) {
	t.Helper()
	blob, annotations := write(t, chunked.Stargz, sampleLayer())
	table := testbed.Must(chunked.Locate(annotations))
	return testbed.Must(table.PlanPrefetch(blob[table.Start:table.End], wanted)), blob, annotations
}

func TestPrefetchingLeavesTheLayerAsItIs(t *testing.T) {
	// Of the large file's three wanted chunks, the first must stay in its place.
	plan, blob, _ := planPrefetch(t, func(path string, offset int64) bool {
		return path == "/small" || path == "/d/large" && offset < 3*mebibyte
	})
	var out bytes.Buffer
	annotations := testbed.Must(plan.Write(&out, bytes.NewReader(blob)))

	layer := sampleLayer()
	testbed.Equal(t, "a decoder gives the layer", bytes.Equal(testbed.Must(zstd.DecodeTo(nil, out.Bytes())), layer), true)
	testbed.Equal(t, "its chunks give the layer", bytes.Equal(reassemble(t, out.Bytes(), annotations), layer), true)
	testbed.Equal(t, "the MiB to fetch ahead", testbed.Must(strconv.Atoi(annotations[prefetchAnnotation]))/mebibyte, 2)
	testbed.Equal(t, "it can be done again", chunked.CanPrefetch(annotations), false)

	table := testbed.Must(chunked.Locate(annotations))
	files := testbed.Must(table.Files(out.Bytes()[table.Start:table.End]))
	index := func(name string) int {
		return slices.IndexFunc(files, func(file chunked.File) bool { return file.Header.Name == name })
	}
	testbed.Equal(t, "a hard link follows its target", index("again") > index("small"), true)
}

func TestALayerThatIsMostlyWantedGetsNoCopies(t *testing.T) {
	plan, blob, annotations := planPrefetch(t, func(path string, _ int64) bool { return path == "/cold" })
	testbed.Equal(t, "it needs copies", plan.NeedsCopy(), false)
	ahead := testbed.Must(strconv.Atoi(plan.InPlace(annotations)[prefetchAnnotation]))
	testbed.Equal(t, "the MiB to fetch ahead", ahead/mebibyte, len(blob)/mebibyte)

	plan, _, _ = planPrefetch(t, func(string, int64) bool { return false })
	testbed.Equal(t, "the plan with nothing wanted", plan, nil)
}

func TestWhatTheSnapshotterWouldShowWronglyIsPulledWhole(t *testing.T) {
	for why, entries := range map[string][]testbed.TarEntry{
		"through a symbolic link": {testbed.Folder("usr"), link(tar.TypeSymlink, "lib", "usr"), testbed.File("lib/a", "1")},
		"of another layer":        {link(tar.TypeLink, "a", "lower")},
		"twice":                   {testbed.File("./a", "1"), testbed.File("a", "2")},
	} {
		_, annotations := write(t, chunked.Stargz, layerOf(entries...))
		if _, err := chunked.Locate(annotations); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
}
