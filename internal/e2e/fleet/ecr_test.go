//go:build testbed

package fleet

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// ecr stands in for the API of Amazon's registry, and makes the real one want its token and its repositories.
type ecr struct {
	mu           sync.Mutex
	password     string
	repositories []string
}

func (e *ecr) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	var input struct{ RepositoryName string }
	_ = json.NewDecoder(r.Body).Decode(&input)
	switch operation := path.Ext(r.Header.Get("X-Amz-Target")); {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential=AKIDGOOD/"):
		http.Error(w, `{"__type":"UnrecognizedClientException","message":"invalid security token"}`, http.StatusBadRequest)
	case operation == ".GetAuthorizationToken":
		fmt.Fprintf(w, `{"authorizationData":[{"authorizationToken":%q}]}`, base64.StdEncoding.EncodeToString([]byte("AWS:"+e.password)))
	case operation == ".CreateRepository":
		e.repositories = append(e.repositories, input.RepositoryName)
		fmt.Fprint(w, "{}")
	default:
		http.Error(w, `{"__type":"AccessDeniedException"}`, http.StatusBadRequest)
	}
}

func (e *ecr) registry(w http.ResponseWriter, r *http.Request, next http.Handler) {
	e.mu.Lock()
	password, exists := e.password, r.URL.Path == "/v2/"
	for _, repository := range e.repositories {
		exists = exists || strings.HasPrefix(r.URL.Path, "/v2/"+repository+"/")
	}
	e.mu.Unlock()
	switch _, given, signedIn := r.BasicAuth(); {
	case !signedIn:
		refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Basic realm="ecr"`)(w, r, next)
	case given != password:
		refuse(http.StatusForbidden, "DENIED")(w, r, next)
	case !exists:
		refuse(http.StatusNotFound, "NAME_UNKNOWN")(w, r, next)
	default:
		next.ServeHTTP(w, r)
	}
}

func (e *ecr) expireToken(w http.ResponseWriter, r *http.Request, next http.Handler) {
	e.mu.Lock()
	e.password = rand.Text()
	e.mu.Unlock()
	next.ServeHTTP(w, r)
}

func TestECR(t *testing.T) {
	t.Parallel()
	f, api := newFleet(t), &ecr{password: rand.Text()}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	f.Inject(before(on(keyTagging, once(api.expireToken)), api.registry))
	runner := func(keyID string) *testbed.Machine {
		m := f.runner("a")
		for name, value := range map[string]string{
			"IMGKEY_REGISTRY_API": "ecr", "AWS_ENDPOINT_URL": server.URL, "AWS_REGION": "us-east-1",
			"AWS_ACCESS_KEY_ID": keyID, "AWS_SECRET_ACCESS_KEY": "fake",
		} {
			m.Setenv(name, value)
		}
		return m
	}
	runner("AKIDBAD").Imgkey("resolve").Exits(4, "invalid security token")

	m := runner("AKIDGOOD")
	m.Imgkey("plan", "--json").Is("miss")
	equal(t, "builds", builds(m.Imgkey("resolve").Exits(4, "--create-repository")), 0)
	f.holds(m.Imgkey("resolve", "--json", "--create-repository").Is("built"), "a")

	stale := runner("AKIDGOOD")
	login(t, stale, f.Host, "AWS", "yesterday's")
	stale.Imgkey("resolve", "--json").Is("hit")

	// A builder has its credentials from docker, so it pushes only once docker has some that work.
	stale.StartBuildKit()
	builderPushes := func(payload string) bool {
		stale.Write(testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY --chown=1 payload /\n", ".ci/docker/payload": payload})
		result := stale.Imgkey("resolve", "--json")
		f.holds(result.Is("built"), payload)
		lacks(t, result.Stderr, "cannot push")
		return strings.Contains(result.Stderr, "pushing layers")
	}
	equal(t, "the builder pushes with an old token", builderPushes("b"), false)
	api.mu.Lock()
	login(t, stale, f.Host, "AWS", api.password)
	api.mu.Unlock()
	equal(t, "the builder pushes after docker login", builderPushes("c"), true)
}
