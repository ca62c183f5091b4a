//go:build testbed

package pulling_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// onceStarted applies a fault to the requests for blobs, from when a job has made a file to say that it is running.
func onceStarted(file string, fault testbed.Fault) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, err := os.Stat(file); err == nil && strings.Contains(r.URL.Path, "/blobs/") {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func twice(fault testbed.Fault) testbed.Fault {
	var count atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if count.Add(1) <= 2 {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func spoil(change func(body []byte) []byte) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(change(answer.Body.Bytes()))
	}
}

func flipByte(body []byte) []byte {
	body[len(body)/2] ^= 1
	return body
}

func cutShort(body []byte) []byte {
	return body[:len(body)/2]
}

func answerWith(status int) testbed.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }
}

func ignoreRange(w http.ResponseWriter, r *http.Request, next http.Handler) {
	r.Header.Del("Range")
	next.ServeHTTP(w, r)
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) {
	panic(http.ErrAbortHandler)
}

func TestALazyJobAndAFailingRegistry(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	for name, c := range map[string]struct {
		fault testbed.Fault
		code  int
		says  string
	}{
		"a flipped byte":        {twice(spoil(flipByte)), 0, ranLazily},
		"always a flipped byte": {spoil(flipByte), 4, "keeps sending a corrupt part"},
		"a cut":                 {twice(spoil(cutShort)), 0, ranLazily},
		"429":                   {twice(answerWith(http.StatusTooManyRequests)), 0, ranLazily},
		"an expired token":      {twice(answerWith(http.StatusUnauthorized)), 0, ranLazily},
		"no ranges any more":    {ignoreRange, 0, ranLazily},
		"a registry that dies":  {hangUp, 4, "the job was stopped"},
	} {
		out := t.TempDir()
		p.proxy.Inject(onceStarted(out+"/started", c.fault))
		// A job that ignores errors must not get to say that all is well.
		got := r.Imgkey(lazily("touch /out/started; "+readOne+" || echo OK", "--no-push", "--volume="+out+":/out")...)
		if got.Code != c.code || !strings.Contains(got.Stderr, c.says) || strings.HasSuffix(got.Stdout, "OK") != (c.code == 0) {
			t.Errorf("%s: exit %d, %q\n%s", name, got.Code, got.Stdout, got.Stderr)
		}
		r.Imgkey("prune", "--max-size=1B", "--yes").OK()
		r.awaitNothingLeft()
	}
	p.proxy.Inject(ignoreRange)
	r.Imgkey(lazily(readOne)...).Exits(0, "pulling it whole, because the registry does not serve ranges")
}

func TestAScriptsContainerIsKilledForWantOfAFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	r := p.lazyRunner(testbed.Docker26)
	container := r.start(r.pullLazily("--timeout=1s"))
	p.proxy.Inject(hangUp)
	step := r.Run("docker", "exec", container, "sh", "-c", readOne+" || true")
	equal(t, "a step that ignores the error succeeds", step.Code == 0, false)

	p.proxy.Inject(nil)
	name := r.Imgkey("pull", "--lazy").Exits(0, "earlier containers were killed").Stdout
	equal(t, "the next job", shell(r.Machine, name, readOne), "/data3: OK")
}

func TestALazyJobKeepsABlobsRedirect(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	data := p.layers(p.build().Ref)[1].Digest.String()
	storage := testbed.RedirectBlobs(t, p.proxy, p.registry)
	r := p.lazyRunner(testbed.Docker26)
	p.requests()
	container := r.start(r.pullLazily())
	r.Docker("exec", container, "sh", "-ec", readOne)
	equal(t, "the registry's requests for the layer", p.requests(data), 1)

	storage.Expire()
	r.Docker("exec", container, "sh", "-ec", readAll)
	equal(t, "the registry is asked again once the URL has expired", p.requests(data) > 0, true)
}
