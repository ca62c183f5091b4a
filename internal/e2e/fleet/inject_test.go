//go:build testbed

package fleet

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync"

	"github.com/imgkey/imgkey/internal/testbed"
)

// Patterns for "METHOD /path".
const (
	anyRequest    = ``
	pastHandshake = ` /v2/.`
	blobRead      = `^GET .*/blobs/sha256`
	keyTagging    = `^PUT .*/manifests/key-`
	anyWrite      = `^(POST|PATCH|PUT|DELETE) `
)

// on limits a fault to the requests that match a pattern.
func on(pattern string, fault testbed.Fault) testbed.Fault {
	matches := regexp.MustCompile(pattern).MatchString
	return when(func(r *http.Request) bool { return matches(r.Method + " " + r.URL.Path) }, fault)
}

func when(applies func(*http.Request) bool, fault testbed.Fault) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if applies(r) {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func firstOf(kind func(*http.Request) string) func(*http.Request) bool {
	var seen sync.Map
	return func(r *http.Request) bool {
		_, before := seen.LoadOrStore(kind(r), true)
		return !before
	}
}

var endpoint = regexp.MustCompile(`/(manifests/(key-|lease-|)|blobs/uploads|blobs|tags)`)

func kindOf(r *http.Request) string { return r.Method + endpoint.FindString(r.URL.Path) }

func pathOf(r *http.Request) string { return r.URL.Path }

// onceEach limits a fault to the first request of each kind.
func onceEach(fault testbed.Fault) testbed.Fault { return when(firstOf(kindOf), fault) }

func once(fault testbed.Fault) testbed.Fault {
	return when(firstOf(func(*http.Request) string { return "" }), fault)
}

// before puts one fault in front of another.
func before(outer, inner testbed.Fault) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		outer(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner(w, r, next) }))
	}
}

// refuse answers with an error of the distribution API, and with headers given as names and values.
func refuse(status int, code string, headers ...string) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"errors":[{"code":%q,"message":"injected"}]}`, code)
	}
}

func reset(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// loseAnswer lets the registry act, and then drops the connection.
func loseAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice a client that leaves.
	<-r.Context().Done()
	panic(http.ErrAbortHandler)
}

// rewrite passes on the registry's answer with changes.
func rewrite(change func(header http.Header, body []byte) []byte) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if r.Method != http.MethodHead {
			answer.Header().Set("Content-Length", strconv.Itoa(answer.Body.Len()))
		}
		body := change(answer.Header(), answer.Body.Bytes())
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body)
	}
}

var (
	truncate = rewrite(func(_ http.Header, body []byte) []byte { return body[:len(body)/2] })
	corrupt  = rewrite(func(_ http.Header, body []byte) []byte { return flipped(body) })
)

func flipped(data []byte) []byte {
	if len(data) > 0 {
		data[len(data)/2] ^= 0x80
	}
	return data
}

func stallHalfway(w http.ResponseWriter, r *http.Request, next http.Handler) {
	answer := httptest.NewRecorder()
	if truncate(answer, r, next); answer.Body.Len() > 0 {
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
		_ = http.NewResponseController(w).Flush()
	}
	stall(w, r, next)
}

func corruptUpload(w http.ResponseWriter, r *http.Request, next http.Handler) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(flipped(body)))
	next.ServeHTTP(w, r)
}

// gate holds requests until it is opened, which lets a test order what its runners do.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newGate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) hold(w http.ResponseWriter, r *http.Request, next http.Handler) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	g.reach()
	select {
	case <-g.opened:
		next.ServeHTTP(w, r)
	case <-r.Context().Done():
	}
}

// stopsAt waits until the job has reached the gate.
func (j *job) stopsAt(g *gate) {
	j.t.Helper()
	select {
	case <-g.reached:
	case <-j.ended:
		j.t.Fatalf("it ended before the gate:\n%s", j.log())
	}
}
