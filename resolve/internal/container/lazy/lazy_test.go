package lazy

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

const mebibyte = 1 << 20

// source serves the ranges of an image's blobs, and counts them.
type source struct {
	manifest *cache.Image
	requests atomic.Int64
	bytes    atomic.Int64
	spoil    atomic.Int64 // how many more answers get a flipped byte
}

func newSource(t *testing.T, layers ...[]testbed.TarEntry) *source {
	t.Helper()
	options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd, Lazy: chunked.Podman}
	return &source{manifest: testbed.Must(pack.AsBuilt(t.Context(), testbed.ImageOf(layers...), options))}
}

func (s *source) ReadRange(ctx context.Context, _ string, blob v1.Descriptor, start, end int64, w io.Writer) error {
	s.requests.Add(1)
	s.bytes.Add(end - start)
	for _, layer := range s.manifest.Layers {
		if layer.Digest != blob.Digest {
			continue
		}
		file := testbed.Must(layer.Open(ctx))
		defer file.Close()
		part := testbed.Must(io.ReadAll(io.NewSectionReader(file.(*os.File), start, end-start)))
		if s.spoil.Add(-1) >= 0 {
			part[len(part)/2] ^= 1
		}
		_, err := w.Write(part)
		return err
	}
	return cache.ErrNotFound
}

// open opens the image in a cache. The image is closed when the test ends, or by the function that it returns.
func (s *source) open(t *testing.T, dir cachedir.Dir, limit int64) (*Image, func()) {
	t.Helper()
	folder := FolderOf(dir, s.manifest.Digest())
	release := testbed.Must(folder.Use(t.Context(), dir, About{Ref: "ci"}))
	options := Options{Registry: s, Folder: folder, Quota: NewQuota(dir, limit), Patience: time.Second}
	image := testbed.Must(Open(t.Context(), s.manifest, options))
	closeImage := func() {
		image.Close()
		release()
	}
	t.Cleanup(closeImage)
	return image, closeImage
}

func randomFile(name string, size int) testbed.TarEntry {
	content := make([]byte, size)
	testbed.Must(rand.NewChaCha8([32]byte{name[0]}).Read(content))
	return testbed.File(name, string(content))
}

func link(kind byte, name, target string) testbed.TarEntry {
	return testbed.TarEntry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

func (i *Image) read(name string) (string, error) {
	n := i.byFile[i.files.Find(name)]
	content := make([]byte, n.Header.Size+1)
	size, err := i.readAt(n, content, 0)
	return string(content[:size]), err
}

func wantFile(t *testing.T, image *Image, want testbed.TarEntry) {
	t.Helper()
	got, err := image.read(want.Name)
	if err != nil || got != want.Content {
		t.Errorf("%s has %d bytes, and not the %d that were packed: %v", want.Name, len(got), len(want.Content), err)
	}
}

func roomTaken(folder Folder) int64 {
	var room int64
	for _, size := range folder.Sizes() {
		room += size
	}
	return room
}

func TestOnlyWhatIsReadIsFetched(t *testing.T) {
	small := randomFile("small", 2*mebibyte)
	s := newSource(t, []testbed.TarEntry{randomFile("large", 20*mebibyte)}, []testbed.TarEntry{small})
	dir := cachedir.Dir(t.TempDir())
	image, closeImage := s.open(t, dir, DefaultLimit)
	wantFile(t, image, small)
	testbed.Equal(t, "the MiB fetched", image.Fetched()/mebibyte, 2)
	closeImage()

	image, _ = s.open(t, dir, DefaultLimit)
	wantFile(t, image, small)
	testbed.Equal(t, "the bytes fetched by the next process", image.Fetched(), 0)
}

func TestDamageOnDiskIsFoundAndFetchedAgain(t *testing.T) {
	file := randomFile("file", mebibyte)
	s := newSource(t, []testbed.TarEntry{file})
	dir := cachedir.Dir(t.TempDir())
	image, _ := s.open(t, dir, DefaultLimit)
	wantFile(t, image, file)
	folder := FolderOf(dir, s.manifest.Digest())
	about := About{Layers: []v1.Descriptor{s.manifest.Layers[0].Descriptor}}
	testbed.Check(t, folder.Check(about))

	testbed.Must(image.layers[0].file.WriteAt([]byte("damage"), 100))
	testbed.Equal(t, "the check finds it", folder.Check(about) != nil, true)
	image.Distrust()
	wantFile(t, image, file)
	testbed.Check(t, folder.Check(about))
}

func TestACorruptAnswerNeverReachesAJob(t *testing.T) {
	file := randomFile("file", 1000)
	s := newSource(t, []testbed.TarEntry{file})
	image, _ := s.open(t, cachedir.Dir(t.TempDir()), DefaultLimit)
	s.spoil.Store(100)
	_, err := image.read("file")
	testbed.Equal(t, "it is the registry's fault", errors.Is(err, fault.ErrRegistry), true)
	s.spoil.Store(1)
	wantFile(t, image, file)
}

func TestAnImageLargerThanTheLimitIsReadAllTheSame(t *testing.T) {
	const limit = 8 * mebibyte
	file := randomFile("file", maxInMemory+3*limit)
	s := newSource(t, []testbed.TarEntry{file})
	dir := cachedir.Dir(t.TempDir())
	image, _ := s.open(t, dir, limit)
	wantFile(t, image, file)
	wantFile(t, image, file)
	if room := roomTaken(FolderOf(dir, s.manifest.Digest())); room > limit+connections*mebibyte { // Each may be writing.
		t.Errorf("it takes %d bytes", room)
	}
}

func TestAnUnusedImageMakesWay(t *testing.T) {
	dir := cachedir.Dir(t.TempDir())
	var folders []Folder
	for _, name := range []string{"mounted", "unused", "third"} {
		file := randomFile(name, 4*mebibyte)
		s := newSource(t, []testbed.TarEntry{file})
		image, closeImage := s.open(t, dir, 10*mebibyte)
		wantFile(t, image, file)
		if name == "unused" {
			closeImage()
		}
		folders = append(folders, FolderOf(dir, s.manifest.Digest()))
	}
	for i, want := range []int64{4, 0, 4} {
		testbed.Equal(t, "the MiB of "+string(folders[i]), roomTaken(folders[i])/mebibyte, want)
	}
}

func TestNeighboursAreFetchedTogetherInWhateverOrderTheyWereRead(t *testing.T) {
	const blocks = 96
	s := newSource(t, []testbed.TarEntry{randomFile("file", blocks*mebibyte)})
	image, _ := s.open(t, cachedir.Dir(t.TempDir()), DefaultLimit)
	var reads profile.Reads
	for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(blocks) {
		reads = append(reads, profile.Read{Path: "file", Offset: int64(n) * mebibyte})
	}
	image.Expect(reads)
	testbed.Eventually(t, "all was fetched", func() bool { return image.Fetched() >= blocks*mebibyte })
	if requests := s.requests.Load(); requests > blocks/2 {
		t.Errorf("%d blocks took %d requests", blocks, requests)
	}
}

func TestAProfileIsWrittenAgainOnlyIfItMissedMuch(t *testing.T) {
	s := newSource(t, []testbed.TarEntry{randomFile("a", 2*mebibyte), randomFile("b", 2*mebibyte)})
	image, _ := s.open(t, cachedir.Dir(t.TempDir()), DefaultLimit)
	testbed.Must(image.read("a"))
	first, _ := image.Reads()
	first = profile.Unpack(first.Pack())
	testbed.Equal(t, "it foresaw itself", image.Foresaw(first, first), true)
	testbed.Must(image.read("b"))
	second, _ := image.Reads()
	testbed.Equal(t, "it foresaw another file", image.Foresaw(first, second), false)
}

func TestLinkCountsAreThoseOfOverlayfs(t *testing.T) {
	s := newSource(t,
		[]testbed.TarEntry{
			testbed.Folder("alone"), testbed.Folder("alone/sub"), testbed.Folder("merged"), testbed.Folder("emptied"),
			testbed.File("a", "1"), link(tar.TypeLink, "b", "a"),
		},
		[]testbed.TarEntry{testbed.File("merged/new", ""), testbed.File(".wh.b", ""), testbed.File("emptied/.wh..wh..opq", "")},
	)
	image, _ := s.open(t, cachedir.Dir(t.TempDir()), DefaultLimit)
	for name, want := range map[string]uint32{"alone": 3, "merged": 1, "emptied": 2, "a": 2} {
		testbed.Equal(t, name, image.byFile[image.files.Find(name)].links, want)
	}
}

func TestALayerWritesThroughItsOwnLinksOnly(t *testing.T) {
	s := newSource(t,
		[]testbed.TarEntry{testbed.Folder("usr"), link(tar.TypeSymlink, "lower", "usr")},
		[]testbed.TarEntry{
			testbed.Folder("usr"), link(tar.TypeSymlink, "own", "/usr"), testbed.File("own/a", "1"), testbed.File("lower/b", "2"),
		},
	)
	image, _ := s.open(t, cachedir.Dir(t.TempDir()), DefaultLimit)
	wantFile(t, image, testbed.File("usr/a", "1"))
	wantFile(t, image, testbed.File("lower/b", "2"))
	testbed.Equal(t, "usr/b", image.files.Find("usr/b"), nil)
}

func TestAPullFetchesOnlyWhatJobsHaveNot(t *testing.T) {
	read := randomFile("read", 4*mebibyte)
	s := newSource(t, []testbed.TarEntry{randomFile("unread", 20*mebibyte), read})
	dir := cachedir.Dir(t.TempDir())
	image, closeImage := s.open(t, dir, DefaultLimit)
	wantFile(t, image, read)
	closeImage()
	s.bytes.Store(0)

	progress := ui.New(nil, ui.Quiet).Progress("")
	defer progress.End()
	completed, release, err := Completer(s, dir)(t.Context(), s.manifest, progress)
	testbed.Check(t, err)
	defer release()
	got := testbed.Must(io.ReadAll(testbed.Must(completed.Layers[0].Open(t.Context()))))
	want := testbed.Must(io.ReadAll(testbed.Must(s.manifest.Layers[0].Uncompressed(t.Context()))))
	testbed.Equal(t, "it is the layer", bytes.Equal(got, want), true)
	testbed.Equal(t, "the MiB fetched", s.bytes.Load()/mebibyte, 20)
}
