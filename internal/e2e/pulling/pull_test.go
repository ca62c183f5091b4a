//go:build testbed

package pulling_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imgkey/imgkey/internal/testbed"
)

// threeChunks makes a layer that does not compress, and so is fetched in three ranges.
const threeChunks = "RUN head -c 40000000 /dev/urandom >/big && sha256sum /big >/sum\nCOPY pin /pin\n"

func TestPull(t *testing.T) {
	p := newProject(t, "", threeChunks)
	image := p.build()
	big := p.layers(image.Ref)[1].Digest.String()
	runner := p.runner(testbed.Docker26)
	pullsWhole := func(t *testing.T) {
		t.Helper()
		runner.Imgkey("pull").Exits(0, "fetched", "MB/s")
		equal(t, "the check of the large file", shell(runner, "ci", "sha256sum -c /sum"), "/big: OK")
		equal(t, "downloads left", len(testbed.Must(os.ReadDir(runner.Cache+"/downloads"))), 0)
	}
	// onBig runs a case on an engine that lacks the image, with a fault on the requests for its large layer.
	onBig := func(name string, fault testbed.Fault, check func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			runner.Docker("image", "prune", "--all", "--force")
			p.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasSuffix(r.URL.Path, big) {
					fault(w, r, next)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			defer p.proxy.Inject(nil)
			p.proxy.Requests()
			check(t)
		})
	}
	pass := func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }

	onBig("in ranges", pass, func(t *testing.T) {
		t.Helper()
		pullsWhole(t)
		equal(t, "requests for the large layer", p.requests(big), 3)
		equal(t, "the engine's tags", len(strings.Fields(runner.Docker("images", "--format", "{{.Repository}}"))), 2)
		equal(t, "the second pull's answer", runner.Imgkey("pull", "--json").Exits(0, "has it already").Is("hit").Digest, image.Digest)
		equal(t, "blobs read by the second pull", p.requests("/blobs/"), 0)
	})
	onBig("from a cache that ignores ranges", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Range")
		next.ServeHTTP(w, r)
	}, pullsWhole)
	onBig("over connections that are cut", altered(func(body []byte) []byte { return body[:min(len(body), 3<<20)] }), pullsWhole)
	var spoilt atomic.Bool
	onBig("past one corrupt answer", altered(func(body []byte) []byte {
		if !spoilt.Swap(true) {
			body[0]++
		}
		return body
	}), pullsWhole)
	onBig("never a corrupt layer", altered(func(body []byte) []byte { body[0]++; return body }), func(t *testing.T) {
		t.Helper()
		runner.Imgkey("pull").Exits(4, "corrupt")
		equal(t, "the engine's images", runner.Docker("images", "--quiet"), "")
	})

	var resumed atomic.Bool
	onBig("resumes after a kill", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if resumed.Load() || strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			next.ServeHTTP(w, r)
		} else {
			<-r.Context().Done()
		}
	}, func(t *testing.T) {
		t.Helper()
		pull := runner.Start("imgkey", "pull")
		for runner.Run("sh", "-c", "test -s "+runner.Cache+"/downloads/*/"+strings.TrimPrefix(big, "sha256:")+".chunks").Code != 0 {
			time.Sleep(20 * time.Millisecond)
		}
		testbed.Check(t, pull.Process.Kill())
		pull.Result()
		resumed.Store(true)
		p.proxy.Requests()
		pullsWhole(t)
		equal(t, "requests for the ranges that were missing", p.requests(big), 2)
	})

	t.Run("only missing layers, and the image that the tag now names", func(t *testing.T) {
		p.Commit(testbed.Files{".ci/docker/pin": "2"})
		p.build()
		p.proxy.Requests()
		runner.Imgkey("pull").OK()
		equal(t, "requests for the layer that the engine has", p.requests(big), 0)
		before := shell(runner, "ci", "cat /sum")
		p.build("--force")
		runner.Imgkey("pull").OK()
		if shell(runner, "ci", "cat /sum") == before {
			t.Error("the engine keeps the image that was replaced")
		}
	})
	t.Run("a full disk", func(t *testing.T) {
		runner.Docker("image", "prune", "--all", "--force")
		runner.Imgkey("pull", "--cache-dir", smallDisk(t)).Exits(1, "the disk is full")
	})
}

// altered changes the body of an answer, and leaves its stated length.
func altered(change func([]byte) []byte) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		w.Header().Set("Content-Length", strconv.Itoa(answer.Body.Len()))
		w.WriteHeader(answer.Code)
		_, _ = w.Write(change(answer.Body.Bytes())) // The client may have hung up.
	}
}

func TestPullSaysWhichEditsMiss(t *testing.T) {
	p := newProject(t, "", "COPY pin /pin\nLABEL test=edits\n")
	ref := p.build().Ref
	p.Write(testbed.Files{".ci/docker/pin": "edited"})
	p.Imgkey("pull").Exits(3, "pin changed", "--at HEAD")
	equal(t, "the commit's image", p.Output("imgkey", "pull", "--at", "HEAD"), ref)
}

func TestPullLoadsFromTheLocalStore(t *testing.T) {
	m := testbed.NewMachine(t)
	m.Write(testbed.Files{"imgkey.yaml": "images: {bundle: }", ".ci/docker/Dockerfile": "FROM scratch\nCOPY busybox /sh\n"})
	m.Output("cp", "/bin/busybox", ".ci/docker")
	m.Imgkey("resolve").OK()
	m.Imgkey("pull").Exits(1, "no Docker engine")
	m.With(testbed.SharedEngine(t)).Imgkey("pull").OK()
	equal(t, "the container's output", m.Docker("run", "--rm", "--network=none", "bundle", "/sh", "-c", "echo hello"), "hello")
}

func TestPullReachesAnEngineThatCannotSeeOurLoopback(t *testing.T) {
	for _, kind := range []testbed.EngineKind{testbed.Docker26, testbed.Docker20} {
		m := testbed.NewMachine(t)
		m.Write(testbed.Files{"imgkey.yaml": "images: {bundle: }", ".ci/docker/Dockerfile": "FROM scratch\nCOPY a /\n", ".ci/docker/a": "1"})
		ref := m.Output("imgkey", "resolve")
		m.With(testbed.StartEngine(t, kind)).Output("unshare", "--net", "sh", "-c", "busybox ip link set lo up && imgkey pull")
		equal(t, "the image's layers", m.Docker("inspect", "--format", "{{len .RootFS.Layers}}", ref), "1")
	}
}
