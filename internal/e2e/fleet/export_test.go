//go:build testbed

package fleet

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestExportAndImportCarryAnImageToAnotherMachine(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m, archive := f.runner(f.path), t.TempDir()+"/ci.tar"
	m.Imgkey("export", "-o", "out").Exits(3, "imgkey resolve")
	built := m.Imgkey("resolve", "--json").Is("built")
	m.Imgkey("export", "--format", "oci", "-o", archive).OK()

	other := laptop(t, f.path)
	equal(t, "the imported digest", other.Imgkey("import", archive, "--json").Is("hit").Digest, built.Digest)
	equal(t, "the digest", other.Imgkey("resolve", "--json", "--no-build").Is("hit").Digest, built.Digest)
	exports(t, other, f.path)

	m.With(testbed.SharedEngine(t)).Docker("load", "-i", archive)
	f.engineHolds(m, built)
}

func TestExportAndImportRefuseBadInput(t *testing.T) {
	t.Parallel()
	payload := large("a")
	m := laptop(t, payload)
	m.Imgkey("resolve").OK()
	m.Imgkey("export", "--format", "oci", "-o", "whole.tar").OK()
	m.Imgkey("export").Exits(2, "-o PATH")
	m.Imgkey("export", "--format", "zip", "-o", "out").Exits(2, "files or oci")
	m.Imgkey("export", "-o", "whole.tar").Exits(2, "not a folder")
	m.Imgkey("export", "--format", "oci", "-o", ".ci").Exits(2, "not a plain file")

	whole, other := testbed.Read(t, m.Dir, "whole.tar"), laptop(t, payload)
	other.Write(testbed.Files{"cut": whole[:len(whole)/2], "spoilt": string(flipped([]byte(whole))), "text": "hello", "empty": ""})
	for _, name := range []string{"cut", "spoilt", "text", "empty", "absent", ".ci"} {
		other.Imgkey("import", name).Exits(2, name)
	}
	other.Imgkey("resolve", "--no-build").Exits(3)
}

// plant puts an image with these tar entries, and the right key, under the tag of a machine's checkout.
func (f *fleet) plant(m *testbed.Machine, entries ...tar.Header) {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, entry := range entries {
		entry.Mode = 0o644
		testbed.Check(f.t, archive.WriteHeader(&entry))
	}
	testbed.Check(f.t, archive.Close())
	layer := testbed.Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }))
	key := m.Imgkey("key", "--json").Images()[0]
	image := mutate.Annotations(testbed.Must(mutate.AppendLayers(empty.Image, layer)), map[string]string{"imgkey.key": key.Key})
	testbed.Check(f.t, remote.Put(f.repo().Tag(tagOf(key)), f.pushed(image)))
}

func TestExportStaysInItsFolder(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	m := f.runner("a")
	outside := m.Dir + "/outside"
	for name, entries := range map[string][]tar.Header{
		"dot dot":            {{Name: "../outside/new"}},
		"absolute":           {{Name: outside + "/new"}},
		"through a link":     {{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "link/new"}},
		"over a link":        {{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside + "/kept"}, {Name: "link"}},
		"a hard link":        {{Name: "link", Typeflag: tar.TypeLink, Linkname: "../outside/kept"}, {Name: "link"}},
		"a whiteout":         {{Name: "../outside/.wh.kept"}},
		"a link that is old": {{Name: "old/new"}},
	} {
		testbed.Check(t, os.RemoveAll(m.Dir+"/out"))
		m.Write(testbed.Files{"outside/kept": "kept", "out/old": "-> " + outside})
		f.plant(m, entries...)
		if result := run(t, m, "export", "-o", "out"); result.Code > 1 {
			t.Errorf("%s: exit %d before any file was looked at:\n%s", name, result.Code, result.Stderr)
		}
		equal(t, name+": the files outside", strings.Join(filesUnder(outside), " "), filepath.Join(outside, "kept"))
		equal(t, name+": the file outside", testbed.Read(t, outside, "kept"), "kept")
	}
}
