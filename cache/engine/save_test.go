package engine

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// archiveWithout returns what `docker save` writes for an image of one layer, less one file.
func archiveWithout(t *testing.T, missing string) *bytes.Buffer {
	t.Helper()
	files := map[string]string{
		"manifest.json": `[{"Config": "config.json", "Layers": ["layer.tar"]}]`,
		"config.json":   "{}",
		"layer.tar":     "the layer",
	}
	delete(files, missing)

	var stream bytes.Buffer
	archive := tar.NewWriter(&stream)
	for name, content := range files {
		testbed.Check(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
		testbed.Must(archive.Write([]byte(content)))
	}
	testbed.Check(t, archive.Close())
	return &stream
}

func TestOnlyAMissingBlobIsBlamedOnContainerd(t *testing.T) {
	for missing, wantBlame := range map[string]bool{"manifest.json": false, "config.json": true, "layer.tar": true} {
		t.Run(missing, func(t *testing.T) {
			files, err := readSaved(t.Context(), archiveWithout(t, missing), nil, t.TempDir(), nil)
			testbed.Check(t, err)

			_, err = files.image(t.Context())
			if err == nil || !strings.Contains(err.Error(), missing) {
				t.Fatalf("got %v, want an error that names %s", err, missing)
			}
			if blamed := strings.Contains(err.Error(), "containerd"); blamed != wantBlame {
				t.Errorf("blames containerd's store: got %t, want %t: %v", blamed, wantBlame, err)
			}
		})
	}
}
