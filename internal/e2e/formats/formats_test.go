// Package formats_test opens a sample of each stored format. Never rewrite a sample: when a format gets a new
// version, add one beside it.
package formats_test

import (
	"archive/tar"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

var samples = testbed.Root() + "/testdata/formats"

func withSamples(t *testing.T) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t)
	testbed.Check(t, os.CopyFS(m.Dir, os.DirFS(samples+"/project")))
	testbed.Check(t, os.CopyFS(m.Cache, os.DirFS(samples+"/cache")))
	return m
}

func TestTheStoreAndItsAnnotations(t *testing.T) {
	m := withSamples(t)
	if result := m.Imgkey("resolve", "bundle", "--no-build", "--json"); result.Stderr != "" {
		t.Errorf("a hit says %q", result.Stderr)
	} else {
		result.Is("hit")
	}
	m.Imgkey("verify").Exits(0, "1 checked")
	m.Imgkey("export", "bundle", "-o", "out").OK()
	if got := testbed.Read(t, m.Dir, "out/pin"); got != "1\n" {
		t.Errorf("the exported file holds %q", got)
	}
}

func TestTheIndexAndItsInputs(t *testing.T) {
	m := withSamples(t)
	entries := index.New(m.Cache+"/index.db", ui.New(nil, ui.Quiet)).All()
	if want := m.Imgkey("key", "bundle", "--json").Images()[0]; len(entries) != 1 || entries[0].Ref != want.Ref || string(entries[0].Meta.Key) != want.Key {
		t.Fatalf("the index holds %+v, want %+v", entries, want)
	}
	m.Write(testbed.Files{".ci/docker/pin": "2\n"})
	if got := m.Output("imgkey", "explain", "bundle", "--against", entries[0].Ref); got != "pin changed" {
		t.Errorf("the differences are %q", got)
	}
}

func TestTheLock(t *testing.T) {
	text := withSamples(t).Output("imgkey", "explain", "locked", "--raw")
	for _, pin := range []string{"sha256:" + strings.Repeat("b", 64), "source torch " + strings.Repeat("a", 40), "=2.1.0a0+aaaaaaa", "source triton " + strings.Repeat("c", 40)} {
		if !strings.Contains(text, pin) {
			t.Errorf("the key lacks %q:\n%s", pin, text)
		}
	}
}

func TestRememberedDigests(t *testing.T) {
	_, err := hashing.OpenMemo(samples+"/digests", time.Now())
	testbed.Check(t, err)
}

func TestALease(t *testing.T) {
	state, ok := lease.Parse(testbed.Must(cache.ParseDocument([]byte(testbed.Read(t, samples, "lease.json")))).Annotations)
	if !ok || state.Free || state.Holder != "runner-7 (pid 4242)" || state.Since.Year() != 2026 {
		t.Errorf("the lease reads as %+v", state)
	}
}

// The list's signatures must come out the same for ever, or the next delta would hold every file.
func TestAFileList(t *testing.T) {
	program := testbed.File("d/program", "content")
	program.Mode, program.Uid, program.PAXRecords = 0o4755, 7, map[string]string{"SCHILY.xattr.user.a": "b"}
	image := testbed.ImageOf([]testbed.TarEntry{
		testbed.Folder("d"), program,
		{Header: tar.Header{Typeflag: tar.TypeLink, Name: "hard", Linkname: "d/program"}},
		{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "soft é", Linkname: "hard", ModTime: program.ModTime}},
	})
	options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd}
	first := testbed.Must(pack.Delta(t.Context(), image, 0, nil, options))
	stored := &cache.Image{Layers: []cache.Blob{cache.BytesBlob("", []byte(testbed.Read(t, samples, "files.txt")))}}
	second := testbed.Must(pack.Delta(t.Context(), image, 0, &pack.Previous{
		Image: first.Image, DiffIDs: testbed.Must(first.Image.ConfigFile(t.Context())).RootFS.DiffIDs, List: testbed.Must(pack.ReadList(t.Context(), stored)),
	}, options))
	if second.Afresh != "" || len(second.Image.Layers) != 1 {
		t.Errorf("the same files differ from the list, which would now be:\n%s", testbed.Must(io.ReadAll(testbed.Must(testbed.Must(first.List.Blob()).Uncompressed(t.Context())))))
	}
}
