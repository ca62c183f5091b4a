//go:build testbed

package recipes_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/testbed"
)

// startCcacheServer returns the URL of a store that speaks ccache's HTTP protocol and keeps its entries in dir.
func startCcacheServer(t *testing.T, dir string) string {
	t.Helper()
	testbed.Check(t, os.MkdirAll(dir, 0o755))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		entry := filepath.Join(dir, path.Base(r.URL.Path))
		if r.Method != http.MethodPut {
			http.ServeFile(w, r, entry)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = safefile.Write(entry, body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "|layout=flat|connect-timeout=5000|operation-timeout=60000"
}
