package registry

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imgkey/imgkey/internal/proc"
)

// slowServer reads a request and answers it after a delay, with no network.
type slowServer time.Duration

func (delay slowServer) RoundTrip(req *http.Request) (*http.Response, error) {
	if _, err := io.Copy(io.Discard, req.Body); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, proc.Sleep(req.Context(), time.Duration(delay))
}

func through(g *guard, req *http.Request) error {
	resp, err := g.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	return err
}

func TestPlainHTTPIsForLoopbackOrOnRequest(t *testing.T) {
	for host, loopback := range map[string]bool{"localhost:5000": true, "127.0.0.1": true, "[::1]:80": true, "10.0.0.1:5000": false, "registry.localhost.invalid": false} {
		for _, insecure := range []bool{false, true} {
			g := &guard{inner: slowServer(0), insecure: insecure, timeout: time.Hour}
			err := through(g, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host+"/v2/", http.NoBody))
			if errors.Is(err, errPlainHTTP) == (loopback || insecure) {
				t.Errorf("%s, insecure %t: got %v", host, insecure, err)
			}
		}
	}
}

func TestOnlyALargeUploadMayBeSlowToStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &guard{inner: slowServer(5 * time.Minute), timeout: DefaultTimeout}
		for _, size := range []int64{1 << 10, 10 << 30} {
			for _, body := range []io.Reader{http.NoBody, strings.NewReader("the upload")} {
				err := through(g, httptest.NewRequestWithContext(withStoreSize(t.Context(), size), http.MethodPut, "https://localhost/v2/", body))
				if errors.Is(err, errStalled) != (size == 1<<10) {
					t.Errorf("%d bytes: got %v", size, err)
				}
			}
		}
	})
}

func TestRetryAfterTakesSecondsOrADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for value, want := range map[string]time.Duration{"7": 7 * time.Second, time.Now().Add(time.Minute).UTC().Format(http.TimeFormat): time.Minute, "soon": 0} {
			if got := retryAfter(http.Header{"Retry-After": {value}}); got != want {
				t.Errorf("%q: got %s, want %s", value, got, want)
			}
		}
	})
}
