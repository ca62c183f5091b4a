package testbed

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Distribution 2 writes its files in place, so a request can find one of them empty. The faults below make that
// moment last for a whole request. Use them only on requests for a manifest.

// MidTagWrite passes a request on as if another tag of its repository were being written.
func (r *Registry) MidTagWrite(tb testing.TB) Fault {
	tb.Helper()
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		tag := filepath.Join(r.repositoryDir(request), "_manifests/tags", rand.Text())
		Write(tb, tag, Files{"current/link": ""})
		defer os.RemoveAll(tag)
		next.ServeHTTP(w, request)
	}
}

// MidBlobWrite passes a request on as if someone else were uploading the blobs of its repository once more.
func (r *Registry) MidBlobWrite(tb testing.TB) Fault {
	tb.Helper()
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		blobs := filepath.Join(r.repositoryDir(request), "_layers/sha256")
		empty := Files{}
		whole := Files{}
		for _, blob := range Must(os.ReadDir(blobs)) {
			link := blob.Name() + "/link"
			empty[link] = ""
			whole[link] = Read(tb, blobs, link)
		}
		Write(tb, blobs, empty)
		defer Write(tb, blobs, whole)
		next.ServeHTTP(w, request)
	}
}

// repositoryDir returns the folder of the repository that a request for a manifest names.
func (r *Registry) repositoryDir(request *http.Request) string {
	repo, _, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2/"), "/manifests/")
	return filepath.Join(r.Storage, "docker/registry/v2/repositories", repo)
}
