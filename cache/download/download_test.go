package download_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/download"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
)

// serveLayers returns a manifest with these layers, which a registry on loopback serves.
func serveLayers(t *testing.T, contents ...string) *cache.Image {
	t.Helper()
	byDigest := map[string]string{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, byDigest[path.Base(r.URL.Path)]) // The client may have hung up.
	}))

	image := &cache.Image{}
	for _, content := range contents {
		layer := cache.BytesBlob(types.OCILayer, []byte(content))
		layer.Repo = server.Listener.Addr().String() + "/ci"
		image.Layers = append(image.Layers, layer)
		byDigest[layer.Digest.String()] = content
	}
	server.Start()
	t.Cleanup(server.Close)
	return image
}

func TestARepeatedLayerDoesNotStartThoseBelowIt(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	image := serveLayers(t, "repeated", "held by the engine", "repeated", "top")
	log := ui.New(io.Discard, ui.Quiet)
	dir := t.TempDir()
	d := download.Start(t.Context(), image, download.Options{
		Registry: registry.New(registry.Options{Log: log}),
		Dir:      dir,
		Progress: log.Progress("pulling"),
	})
	defer d.Stop()

	if got := testbed.Must(d.Image.Layers[2].Bytes(t.Context())); string(got) != "repeated" {
		t.Errorf("the layer holds %q", got)
	}
	for n, want := range map[int]bool{1: false, 3: true} {
		_, err := os.Stat(filepath.Join(dir, image.Layers[n].Digest.Hex))
		if started := err == nil; started != want {
			t.Errorf("layer %d started: got %t, want %t", n, started, want)
		}
	}
}
