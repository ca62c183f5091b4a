//go:build testbed

package pruning

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

// standIn serves a cloud's API, one request at a time, beside a registry that refuses the distribution API's deletes.
func (h hosted) standIn(variable string, api http.HandlerFunc) {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		api(w, r)
	}))
	h.t.Cleanup(server.Close)
	h.Setenv(variable, server.URL)
	h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusMethodNotAllowed)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (h hosted) remove(digest string) {
	testbed.Must(0, h.client.Delete(h.t.Context(), h.direct(h.ref("any")).Repo, testbed.Must(v1.NewHash(digest))))
}

func reply(w http.ResponseWriter, status int, format string, args ...any) {
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

func TestECR(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	meta := metaOf("index", 30*day)
	index := cache.Combine([]*cache.Image{imageOf("amd64"), imageOf("arm64")}).Annotated(meta)
	doomed, kept := h.put(index, keyTag(meta), "last"), h.plant("kept", 0)
	var allowed, throttled atomic.Bool
	h.standIn("AWS_ENDPOINT_URL", func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			RepositoryName string
			ImageIDs       []struct{ ImageDigest string }
		}
		testbed.Must(0, json.NewDecoder(r.Body).Decode(&request))
		w.Header().Set("Content-Type", "application/x-amz-json-1.1")
		switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonEC2ContainerRegistry_V20150921."); {
		case action == "GetAuthorizationToken":
			reply(w, http.StatusOK, `{"authorizationData":[{"authorizationToken":%q}]}`, base64.StdEncoding.EncodeToString([]byte("AWS:token")))
		case action != "BatchDeleteImage" || !allowed.Load() || !strings.Contains(r.Header.Get("Authorization"), "Credential=FAKE/"):
			reply(w, http.StatusBadRequest, `{"__type":"AccessDeniedException","message":"not authorized"}`)
		case !throttled.Swap(true):
			reply(w, http.StatusBadRequest, `{"__type":"ThrottlingException","message":"Rate exceeded"}`)
		case request.RepositoryName != "acme/ci":
			reply(w, http.StatusBadRequest, `{"__type":"RepositoryNotFoundException"}`)
		case request.ImageIDs[0].ImageDigest != index.Digest().String() && h.digest(doomed) == index.Digest():
			reply(w, http.StatusOK, `{"failures":[{"failureCode":"ImageReferencedByManifestList"}]}`)
		default:
			h.remove(request.ImageIDs[0].ImageDigest)
			reply(w, http.StatusOK, `{"failures":[],"imageIds":[{"imageDigest":%q}]}`, request.ImageIDs[0].ImageDigest)
		}
	})
	h.Setenv("AWS_ACCESS_KEY_ID", "FAKE")
	h.Setenv("AWS_SECRET_ACCESS_KEY", "fake")
	h.Setenv("AWS_REGION", "us-east-1")

	h.Imgkey("prune", "--remote", "--yes", "--older-than", "1d").Exits(4, "--registry-api")
	h.Imgkey("prune", "--remote", "--yes", "--older-than", "1d", "--registry-api", "ecr").Exits(4, "ecr:BatchDeleteImage")
	h.whole(doomed)
	allowed.Store(true)
	h.prune("--older-than", "1d", "--registry-api", "ecr")
	h.gone(doomed, h.byDigest(index.Children[0]), h.byDigest(index.Children[1]))
	h.whole(kept)
}

// packages stands in for the Packages API. A token may be "delete", "read" or anything else.
func (h hosted) packages(kind string, refs ...string) {
	var versions []string // A version's id is its place here, plus one.
	for _, ref := range refs {
		versions = append(versions, h.digest(ref).String())
	}
	base, limited := "/"+kind+"/acme/packages/container/team%2Fci/versions", map[string]bool{}
	h.standIn("GITHUB_API_URL", func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch id, _ := strconv.Atoi(path.Base(r.URL.Path)); {
		case token != "read" && token != "delete":
			reply(w, http.StatusUnauthorized, `{"message":"Bad credentials"}`)
		case !strings.HasPrefix(r.URL.EscapedPath(), base) || r.Method == http.MethodDelete && token == "read":
			reply(w, http.StatusNotFound, `{"message":"Not Found"}`)
		case !limited[r.Method]:
			limited[r.Method] = true
			w.Header().Set("Retry-After", "0")
			reply(w, http.StatusForbidden, `{"message":"You have exceeded a secondary rate limit."}`)
		case r.Method == http.MethodGet:
			page, _ := strconv.Atoi(r.URL.Query().Get("page"))
			if page = max(page, 1); page < len(versions) {
				w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?page=1>; rel="first", <http://%[1]s%[2]s?page=%d>; rel="next"`, r.Host, base, page+1))
			}
			reply(w, http.StatusOK, `[{"id":%d,"name":%q}]`, page, versions[page-1])
		case strings.HasSuffix(refs[id-1], keyTag(metaOf("popular", 0))):
			reply(w, http.StatusBadRequest, `{"message":"Publicly visible package versions with more than 5000 downloads cannot be deleted."}`)
		case len(h.tags()) == 1:
			reply(w, http.StatusBadRequest, `{"message":"You cannot delete the last tagged version of a package. You must delete the package instead."}`)
		default:
			h.remove(versions[id-1])
			w.WriteHeader(http.StatusNoContent)
		}
	})
}

func TestGHCR(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	for _, kind := range []string{"orgs", "users"} {
		h := hostedAt(t, registry, "acme/team", "")
		h.Setenv("IMGKEY_REGISTRY_API", "ghcr")
		kept, a, b := h.plant("kept", 2*day), h.plant("a", 30*day), h.plant("b", 30*day)
		h.packages(kind, kept, a, b)
		for _, token := range []string{"expired", "read"} {
			h.Setenv("GITHUB_TOKEN", token)
			h.Imgkey("prune", "--remote", "--yes", "--older-than", "14d").Exits(4, "delete:packages")
		}
		h.whole(a, b)
		h.Setenv("GH_TOKEN", "delete")
		h.prune("--older-than", "14d")
		h.gone(a, b)
		h.Imgkey("prune", "--remote", "--yes", "--older-than", "1d").Exits(0, "1 stay after all", "last tagged version")
		h.whole(kept)
		h.remove(h.digest(kept).String())
	}
}

func TestGHCRKeepsAPopularVersion(t *testing.T) {
	t.Parallel()
	h := hostedAt(t, testbed.StartRegistry(t), "acme/team", "")
	h.Setenv("IMGKEY_REGISTRY_API", "ghcr")
	h.Setenv("GH_TOKEN", "delete")
	kept, popular, other := h.plant("kept", 0), h.plant("popular", 30*day), h.plant("other", 30*day)
	h.packages("orgs", kept, popular, other)
	h.Imgkey("prune", "--remote", "--yes", "--older-than", "14d").Exits(0, "1 stay after all", "5,000 downloads")
	h.whole(kept, popular)
	h.gone(other)
}

func TestArtifactRegistryWantsTheTagsGoneFirst(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	doomed, kept := h.plant("doomed", 30*day, "last"), h.plant("kept", 0)
	var mu sync.Mutex
	tags := []string{h.direct(doomed).Tag}
	h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		switch i := slices.Index(tags, path.Base(r.URL.Path)); {
		case r.Method == http.MethodDelete && path.Base(r.URL.Path) == "last":
			t.Error("it deletes a tag that has moved to another image")
		case r.Method != http.MethodDelete || len(tags) == 0:
			next.ServeHTTP(w, r)
		case i >= 0:
			tags = slices.Delete(tags, i, i+1)
			w.WriteHeader(http.StatusAccepted)
		default:
			h.put(h.get(kept), "last")
			reply(w, http.StatusBadRequest, `{"errors":[{"code":"GOOGLE_MANIFEST_DANGLING_TAG","message":"Manifest is still referenced by tag"}]}`)
		}
	})
	h.prune("--older-than", "1d")
	h.gone(doomed)
	h.whole(kept)
}
