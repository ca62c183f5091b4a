package testbed

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// Storage is the object storage to which a hosted registry redirects the reads of its blobs.
type Storage struct {
	*Proxy
	generation atomic.Int64 // of the URLs that it accepts
}

// RedirectBlobs has a proxy answer each read of a blob with a signed URL of another host, as hosted registries do.
// That host refuses a URL that has expired, and any request with credentials.
func RedirectBlobs(tb testing.TB, front *Proxy, registry *Registry) *Storage {
	tb.Helper()
	s := &Storage{Proxy: StartProxy(tb, registry)}
	s.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.Header.Get("Authorization") != "":
			http.Error(w, "only one kind of authorization is allowed", http.StatusBadRequest)
		case r.URL.Query().Get("signature") != s.signature():
			http.Error(w, "the request has expired", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
	front.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/blobs/sha256:") {
			next.ServeHTTP(w, r)
			return
		}
		http.Redirect(w, r, "http://"+s.Host+r.URL.Path+"?signature="+s.signature(), http.StatusTemporaryRedirect)
	})
	return s
}

func (s *Storage) signature() string {
	return strconv.FormatInt(s.generation.Load(), 10)
}

// Expire ends the life of all URLs so far.
func (s *Storage) Expire() {
	s.generation.Add(1)
}
