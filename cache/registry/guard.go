package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/imgkey/imgkey/cache"
)

var (
	errStalled   = errors.New("no answer")
	errPlainHTTP = errors.New("refusing plain HTTP: pass --insecure-registry to allow it")
)

// slowestCopy is the bytes a second that a registry is allowed for storing an upload, which it may do before it answers.
const slowestCopy = 5 << 20

type storedKey struct{}

// withStored tells the guard how many bytes a request has the registry store.
func withStored(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, storedKey{}, time.Duration(size/slowestCopy)*time.Second)
}

// guard is the transport under the authentication, so that it also sees the handshake and the token requests.
// It limits each request's time without progress, and turns "try later" into an error that says when.
type guard struct {
	inner    http.RoundTripper
	insecure bool
	timeout  time.Duration
}

func newGuard(insecure bool, timeout time.Duration) *guard {
	// With a TLS config of its own the transport keeps to HTTP/1.1, so parallel ranges get a connection each.
	return &guard{insecure: insecure, timeout: timeout, inner: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: insecure, RootCAs: roots()}, //nolint:gosec // The user asked for it.
		MaxIdleConnsPerHost: Parallelism,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
		WriteBufferSize:     64 << 10,
	}}
}

// roots adds the authorities of SSL_CERT_FILE on macOS, where Go overlooks it. It is nil for the system's alone.
func roots() *x509.CertPool {
	file := os.Getenv("SSL_CERT_FILE")
	if runtime.GOOS != "darwin" || file == "" {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if added, unreadable := os.ReadFile(file); err == nil && unreadable == nil {
		pool.AppendCertsFromPEM(added)
	}
	return pool
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == "http" && !g.insecure && !isLoopback(req.URL.Host) {
		return nil, errPlainHTTP
	}
	storing, _ := req.Context().Value(storedKey{}).(time.Duration)
	ctx, cancel := context.WithCancelCause(req.Context())
	original, limit := req, g.timeout
	req = req.Clone(ctx)
	if req.GetBody != nil {
		// The authentication may be sending this request for the second time, with its body used up.
		var err error
		if req.Body != nil {
			req.Body.Close()
		}
		if req.Body, err = req.GetBody(); err != nil {
			cancel(nil)
			return nil, err
		}
	}
	watchdog := time.AfterFunc(limit, func() { cancel(fmt.Errorf("%w for %s", errStalled, limit)) })
	finish := func() { watchdog.Stop(); cancel(nil) }
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = cache.ReadCloser(&watched{Reader: req.Body, watchdog: watchdog, limit: limit, sending: true, storing: storing}, req.Body.Close)
	} else {
		watchdog.Reset(limit + storing)
	}
	resp, err := g.inner.RoundTrip(req)
	if err != nil {
		finish()
		return nil, err
	}
	if isBusy(resp) {
		resp.Body.Close()
		finish()
		return nil, busyError{resp.StatusCode, resp.Status, retryAfter(resp.Header)}
	}
	watchdog.Stop()
	body := resp.Body
	resp.Request = original
	resp.Body = cache.ReadCloser(&watched{Reader: body, watchdog: watchdog, limit: limit}, func() error {
		defer finish()
		return body.Close()
	})
	return resp, nil
}

// watched runs the watchdog only while it is the registry that keeps us waiting: during a read of its answer,
// and between the reads of what we send.
type watched struct {
	io.Reader
	watchdog *time.Timer
	limit    time.Duration
	sending  bool
	storing  time.Duration // added to the limit once all is sent
}

func (w *watched) Read(p []byte) (int, error) {
	if !w.sending {
		w.watchdog.Reset(w.limit)
		defer w.watchdog.Stop()
		return w.Reader.Read(p)
	}
	w.watchdog.Stop()
	n, err := w.Reader.Read(p)
	if err == io.EOF {
		w.watchdog.Reset(w.limit + w.storing)
	} else {
		w.watchdog.Reset(w.limit)
	}
	return n, err
}

// busyError is an answer that says to try later.
type busyError struct {
	code   int
	status string
	after  time.Duration
}

func (e busyError) Error() string { return e.status }

func isBusy(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusRequestTimeout:
		return true
	case http.StatusForbidden: // GitHub's way of saying 429
		return resp.Header.Get("Retry-After") != "" || resp.Header.Get("X-Ratelimit-Remaining") == "0"
	default:
		return resp.StatusCode >= http.StatusInternalServerError && resp.StatusCode != http.StatusNotImplemented
	}
}

func retryAfter(header http.Header) time.Duration {
	if seconds, err := strconv.Atoi(header.Get("Retry-After")); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		return time.Until(time.Unix(reset, 0))
	}
	return 0
}
