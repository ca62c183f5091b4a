package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/imgkey/imgkey/cache"
)

var (
	errStalled   = errors.New("no answer")
	errPlainHTTP = errors.New("refusing plain HTTP: pass --insecure-registry to allow it")
)

// commitPatience multiplies the time limit of the request that ends an upload: a registry may copy
// gigabytes before it answers.
const commitPatience = 30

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
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: insecure}, //nolint:gosec // The user asked for it.
		MaxIdleConnsPerHost: Parallelism,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
		WriteBufferSize:     64 << 10,
	}}
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == "http" && !g.insecure && !isLoopback(req.URL.Host) {
		return nil, errPlainHTTP
	}
	limit := g.timeout
	if req.URL.Query().Has("digest") {
		limit *= commitPatience
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	watchdog := time.AfterFunc(limit, func() { cancel(fmt.Errorf("%w for %s", errStalled, limit)) })
	finish := func() { watchdog.Stop(); cancel(nil) }

	original := req
	req = req.Clone(ctx)
	if req.GetBody != nil {
		// The authentication may be sending this request for the second time, with its body used up.
		req.Body, _ = req.GetBody()
	} else if req.Body != nil && req.Body != http.NoBody {
		req.Body = cache.ReadCloser(&watched{Reader: req.Body, watchdog: watchdog, limit: limit, sending: true}, req.Body.Close)
	}
	resp, err := g.inner.RoundTrip(req)
	if err != nil {
		finish()
		return nil, err
	}
	if isBusy(resp) {
		resp.Body.Close()
		finish()
		return nil, busyError{resp.Status, retryAfter(resp.Header)}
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
}

func (w *watched) Read(p []byte) (int, error) {
	if w.sending {
		w.watchdog.Stop()
		defer w.watchdog.Reset(w.limit)
	} else {
		w.watchdog.Reset(w.limit)
		defer w.watchdog.Stop()
	}
	return w.Reader.Read(p)
}

// busyError is an answer that says to try later.
type busyError struct {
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
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil {
		return time.Until(time.Unix(reset, 0))
	}
	return 0
}
