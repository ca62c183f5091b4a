package chunked_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/testbed"
)

func layerOf(entries ...testbed.TarEntry) []byte {
	return testbed.Must(io.ReadAll(testbed.Must(testbed.Must(testbed.ImageOf(entries).Layers())[0].Uncompressed())))
}

func write(t *testing.T, format chunked.Format, layer []byte) (blob []byte, annotations map[string]string) {
	t.Helper()
	var out bytes.Buffer
	annotations = testbed.Must(format.Write(&out, bytes.NewReader(layer)))
	if plain := testbed.Must(zstd.DecodeTo(nil, out.Bytes())); !bytes.Equal(plain, layer) || !format.Has(annotations) {
		t.Fatalf("any decoder must give back the %d bytes, and one gives %d, with %v", len(layer), len(plain), annotations)
	}
	return out.Bytes(), annotations
}

func TestEachFileCanBeReadByItself(t *testing.T) {
	var entries []testbed.TarEntry
	for n, size := range []int{0, 1, 511, 512, 1<<20 - 1, 1 << 20, 1<<20 + 1, 3<<20 + 7} {
		content := make([]byte, size)
		testbed.Must(rand.NewChaCha8([32]byte{byte(n)}).Read(content))
		entries = append(entries, testbed.File(strings.Repeat("long/", 30*n)+"é", string(content)))
	}
	blob, annotations := write(t, chunked.Podman, append(layerOf(entries...), make([]byte, 9000)...))
	table := testbed.Must(chunked.Locate(annotations))
	files := testbed.Must(table.Files(blob[table.Start:table.End]))
	for i, want := range entries {
		var content []byte
		for _, chunk := range files[i].Chunks {
			content = testbed.Must(chunk.Unpack(blob[chunk.Start:chunk.End], content))
		}
		if files[i].Header.Name != want.Name || string(content) != want.Content {
			t.Errorf("file %d is %q of %d bytes, want %d", i, files[i].Header.Name, len(content), len(want.Content))
		}
	}

	last := files[len(files)-1].Chunks[1]
	blob[last.Start+100] ^= 1
	blob[table.Start+20] ^= 1
	_, chunkErr := last.Unpack(blob[last.Start:last.End], nil)
	if _, tableErr := table.Files(blob[table.Start:table.End]); !errors.Is(chunkErr, chunked.ErrCorrupt) || !errors.Is(tableErr, chunked.ErrCorrupt) {
		t.Errorf("a flipped bit gives %v in a chunk and %v in the table", chunkErr, tableErr)
	}
}

func TestALayerThatCannotBeListedStaysWhole(t *testing.T) {
	for why, entries := range map[string][]testbed.TarEntry{
		"not UTF-8": {testbed.File("a", "1"), testbed.File("\xff", "2"), testbed.File("b", "3")},
		"twice":     {testbed.File("a", "1"), testbed.File("a", "2"), testbed.File("b", "3")},
	} {
		_, annotations := write(t, chunked.Podman, layerOf(entries...))
		if _, err := chunked.Locate(annotations); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
}

func TestACutStreamIsAnError(t *testing.T) {
	cut := layerOf(testbed.File("a", strings.Repeat("x", 5000)))[:2000]
	if _, err := chunked.Podman.Write(io.Discard, bytes.NewReader(cut)); err == nil {
		t.Error("it was taken for a whole layer")
	}
}
