//go:build testbed

package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/ui"

	"github.com/imgkey/imgkey/internal/testbed"
)

// The faults here give the real registry the habits of the hosted ones.

func immutableTags() testbed.Fault {
	var mu sync.Mutex
	return on(`^PUT .*/manifests/[^:]+$`, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		look, answer := httptest.NewRequestWithContext(r.Context(), http.MethodHead, r.URL.Path, nil), httptest.NewRecorder()
		look.Header.Set("Accept", r.Header.Get("Content-Type"))
		if next.ServeHTTP(answer, look); answer.Code == http.StatusOK {
			refuse(http.StatusBadRequest, "TAG_INVALID")(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

var noDigestHeader = rewrite(func(header http.Header, body []byte) []byte {
	header.Del("Docker-Content-Digest")
	return body
})

// strictAccept hides a manifest from a client that would not take all four kinds.
var strictAccept = on(`^(GET|HEAD) .*/manifests/`, when(func(r *http.Request) bool {
	return slices.ContainsFunc([]string{"oci.image.manifest.v1", "oci.image.index.v1", "manifest.v2", "manifest.list.v2"},
		func(kind string) bool { return !strings.Contains(r.Header.Get("Accept"), kind) })
}, refuse(http.StatusNotFound, "MANIFEST_UNKNOWN")))

func noRanges(w http.ResponseWriter, r *http.Request, next http.Handler) {
	r.Header.Del("Range")
	next.ServeHTTP(w, r)
}

// oneTagAPage lists in reverse, so that the key tags are not on the first page.
var oneTagAPage = on(`/tags/list`, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
	after, answer := r.URL.Query().Get("last"), httptest.NewRecorder()
	r.URL.RawQuery = ""
	next.ServeHTTP(answer, r)
	var list struct{ Tags []string }
	_ = json.Unmarshal(answer.Body.Bytes(), &list)
	slices.Sort(list.Tags)
	slices.Reverse(list.Tags)
	rest := list.Tags[slices.Index(list.Tags, after)+1:]
	if len(rest) > 1 {
		w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s&n=1>; rel="next"`, r.URL.Path, rest[0]))
	}
	w.WriteHeader(answer.Code)
	_ = json.NewEncoder(w).Encode(map[string][]string{"tags": rest[:min(1, len(rest))]})
})

// expiringTokens wants a bearer token, and voids all of them at the end of the first request of each kind.
func expiringTokens() testbed.Fault {
	var current atomic.Value
	current.Store(rand.Text())
	first := firstOf(kindOf)
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/token" {
			fmt.Fprintf(w, `{"token":%q}`, current.Load())
			return
		}
		if first(r) {
			_, _ = io.Copy(io.Discard, r.Body)
			current.Store(rand.Text())
		}
		if r.Header.Get("Authorization") == "Bearer "+current.Load().(string) {
			next.ServeHTTP(w, r)
		} else {
			refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)(w, r, next)
		}
	}
}

func wantsPassword(password func() string) testbed.Fault {
	return when(func(r *http.Request) bool {
		_, given, _ := r.BasicAuth()
		return given != password()
	}, refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Basic realm="test"`))
}

// objectStorage redirects blob reads to another server. Its first URL has expired, and it must see no credentials.
func objectStorage(t *testing.T, registry *testbed.Registry) testbed.Fault {
	t.Helper()
	storage := testbed.StartProxy(t, registry)
	storage.Inject(before(when(func(r *http.Request) bool { return r.Header.Get("Authorization") != "" },
		func(http.ResponseWriter, *http.Request, http.Handler) { t.Error("the storage was sent credentials") }),
		once(refuse(http.StatusForbidden, "EXPIRED"))))
	return on(`^(GET|HEAD) .*/blobs/sha256`, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, "http://"+storage.Host+r.URL.Path+"?signature=signed", http.StatusTemporaryRedirect)
	})
}

// scoped wants a token that is its own scope. It says that a repository is missing only to who may push, and knows no
// right to delete, as Quay does. Its tokens come from another private address, as a Harbor's may.
func scoped(t *testing.T) testbed.Fault {
	t.Helper()
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if scope := strings.Join(r.URL.Query()["scope"], "+"); strings.Contains(scope, "delete") {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			fmt.Fprintf(w, `{"token":%q}`, scope)
		}
	}))
	t.Cleanup(tokens.Close)
	var exists atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if token := r.Header.Get("Authorization"); token == "" || !exists.Load() && !strings.Contains(token, "push") {
			refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Bearer realm="`+tokens.URL+`",service="test"`)(w, r, next)
			return
		}
		exists.CompareAndSwap(false, r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/key-"))
		next.ServeHTTP(w, r)
	}
}

func TestTheFirstPublishToQuay(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(scoped(t))
	m := f.runner("a")
	m.Imgkey("resolve", "--json").Is("built")
	lacks(t, m.Output("imgkey", "prune", "--remote", "--keep-last=1"), "(lease)")
}

func TestARegistryThatRefusesDockersMediaTypes(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(when(func(r *http.Request) bool { return strings.Contains(r.Header.Get("Content-Type"), "vnd.docker") },
		refuse(http.StatusUnsupportedMediaType, "MANIFEST_INVALID")))
	m := f.runner("a")
	m.Commit(nil)
	f.holds(m.Imgkey("resolve", "--json", "--tree-tag").Exits(0, "it gets OCI's").Is("built"), "a")
}

func TestALeaseLastsWhereTagsAreImmutable(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Inject(immutableTags())
	newLease := func() *lease.Lease {
		log := ui.New(nil, ui.Quiet)
		return lease.New(lease.Options{Registry: registry.New(registry.Options{Log: log}), Repo: f.Host + "/acme/ci", Key: hashing.Key(hashing.Text("a")), Timeout: 2 * time.Second, Log: log})
	}
	never := func(context.Context) (bool, error) { return false, nil }
	holder := newLease()
	testbed.Must(holder.Await(t.Context(), lease.Turn{Take: true, Published: never}))
	defer holder.Release(t.Context())
	f.Requests()
	looks := time.Now()
	waited := testbed.Must(newLease().Await(t.Context(), lease.Turn{Published: func(context.Context) (bool, error) { return time.Since(looks) > 5*time.Second, nil }}))
	equal(t, "it waited for the holder", waited, true)
	equal(t, "GETs of the lease", len(slices.DeleteFunc(f.Requests(), func(r string) bool { return !strings.HasPrefix(r, "GET /v2/acme/ci/manifests/") })), 1)
}
