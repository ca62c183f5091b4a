//go:build testbed

package recipes_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// startCcacheServer returns the URL of an empty store that speaks ccache's HTTP protocol.
func startCcacheServer(t *testing.T) string {
	t.Helper()
	var lock sync.Mutex
	entries := map[string][]byte{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		lock.Lock()
		defer lock.Unlock()
		switch entry, found := entries[r.URL.Path]; {
		case r.Method == http.MethodPut:
			entries[r.URL.Path] = body
		case found:
			_, _ = w.Write(entry) // ccache takes a broken answer for a miss.
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}
