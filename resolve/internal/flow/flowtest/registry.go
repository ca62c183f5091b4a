package flowtest

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

// StartRegistry serves a registry from memory, and returns its host. The tests of the wiring use the real one.
// Each of faults may answer a request in the registry's place, and reports whether it has.
func StartRegistry(tb testing.TB, faults ...func(http.ResponseWriter, *http.Request) bool) string {
	tb.Helper()
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, fault := range faults {
			if fault(w, r) {
				return
			}
		}
		if r.Method == http.MethodDelete {
			deleteTags(inner, r)
		}
		inner.ServeHTTP(w, r)
	}))
	tb.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// deleteTags removes the tags of a manifest that is about to be deleted, as real registries do and this one does not.
func deleteTags(inner http.Handler, r *http.Request) {
	repo, digest, isManifest := strings.Cut(r.URL.Path, "/manifests/")
	if !isManifest {
		return
	}
	send := func(method, path string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		inner.ServeHTTP(answer, httptest.NewRequestWithContext(r.Context(), method, repo+path, nil))
		return answer
	}
	var list struct{ Tags []string }
	_ = json.Unmarshal(send(http.MethodGet, "/tags/list").Body.Bytes(), &list) // A new repository has none.
	for _, tag := range list.Tags {
		if send(http.MethodHead, "/manifests/"+tag).Header().Get("Docker-Content-Digest") == digest {
			send(http.MethodDelete, "/manifests/"+tag)
		}
	}
}
