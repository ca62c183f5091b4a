package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"time"
)

var (
	errStalled   = errors.New("no answer")
	errPlainHTTP = errors.New("refusing plain HTTP: pass --insecure-registry to allow it")
)

// minStoreRate is the bytes a second at which a registry must store an upload, which it may do before it answers.
const minStoreRate = 5 << 20

type storeSizeKey struct{}

// withStoreSize tells the guard how many bytes the registry has to store for a request.
func withStoreSize(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, storeSizeKey{}, size)
}

// storeTime returns the extra time that the registry gets to answer a request.
func storeTime(ctx context.Context) time.Duration {
	size, _ := ctx.Value(storeSizeKey{}).(int64)
	return time.Duration(size/minStoreRate) * time.Second
}

// guard is an HTTP transport that refuses plain HTTP, limits each request's time without progress, and turns
// "try later" into a busyError. It lies below the authentication, so it sees the handshake and token requests too.
type guard struct {
	inner    http.RoundTripper
	insecure bool
	timeout  time.Duration
}

func newGuard(insecure bool, timeout time.Duration) *guard {
	inner := &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		// Setting this also keeps the transport to HTTP/1.1, so parallel ranges get a connection each.
		TLSClientConfig: &tls.Config{
			InsecureSkipVerify: insecure, //nolint:gosec // The user asked for it.
			RootCAs:            rootCAs(),
		},
		MaxIdleConnsPerHost: Parallelism,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
		WriteBufferSize:     64 << 10,
	}
	return &guard{inner: inner, insecure: insecure, timeout: timeout}
}

// rootCAs adds the authorities in SSL_CERT_FILE on macOS, where Go ignores that variable.
// Elsewhere it returns nil, which means Go's default.
func rootCAs() *x509.CertPool {
	file := os.Getenv("SSL_CERT_FILE")
	if runtime.GOOS != "darwin" || file == "" {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil
	}
	if pem, err := os.ReadFile(file); err == nil {
		pool.AppendCertsFromPEM(pem)
	}
	return pool
}

// RoundTrip implements http.RoundTripper.
func (g *guard) RoundTrip(original *http.Request) (*http.Response, error) {
	if original.URL.Scheme == "http" && !g.insecure && !isLoopback(original.URL.Host) {
		return nil, errPlainHTTP
	}
	ctx, cancel := context.WithCancelCause(original.Context())
	req, err := cloneWithFreshBody(ctx, original)
	if err != nil {
		cancel(nil)
		return nil, err
	}

	dog := startWatchdog(g.timeout, cancel)
	if req.Body == nil || req.Body == http.NoBody {
		dog.restart(storeTime(ctx))
	} else {
		req.Body = &requestBody{ReadCloser: req.Body, dog: dog, storeTime: storeTime(ctx)}
	}

	resp, err := g.inner.RoundTrip(req)
	if err != nil {
		dog.close()
		return nil, err
	}
	if isBusy(resp) {
		resp.Body.Close()
		dog.close()
		return nil, newBusyError(resp)
	}
	dog.pause()
	resp.Request = original
	resp.Body = &responseBody{body: resp.Body, dog: dog}
	return resp, nil
}

// cloneWithFreshBody opens the request's body again, because the authentication may be sending the request for
// the second time, with its body used up.
func cloneWithFreshBody(ctx context.Context, req *http.Request) (*http.Request, error) {
	clone := req.Clone(ctx)
	if req.GetBody == nil {
		return clone, nil
	}
	if req.Body != nil {
		req.Body.Close()
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	clone.Body = body
	return clone, nil
}

// A watchdog cancels a request that makes no progress. It runs only while we are waiting for the registry,
// so that a slow disk or a slow consumer is not taken for a stall.
type watchdog struct {
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func startWatchdog(timeout time.Duration, cancel context.CancelCauseFunc) *watchdog {
	timer := time.AfterFunc(timeout, func() {
		cancel(fmt.Errorf("%w for %s", errStalled, timeout))
	})
	return &watchdog{timer: timer, timeout: timeout, cancel: cancel}
}

// restart gives the registry a whole timeout from now, and extra.
func (w *watchdog) restart(extra time.Duration) {
	w.timer.Reset(w.timeout + extra)
}

func (w *watchdog) pause() {
	w.timer.Stop()
}

// close releases the request's context.
func (w *watchdog) close() {
	w.timer.Stop()
	w.cancel(nil)
}

// requestBody runs the watchdog between reads, while the transport is sending what it has read.
type requestBody struct {
	io.ReadCloser
	dog       *watchdog
	storeTime time.Duration
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.dog.pause()
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.dog.restart(b.storeTime)
	} else {
		b.dog.restart(0)
	}
	return n, err
}

// responseBody runs the watchdog during reads.
type responseBody struct {
	body io.ReadCloser
	dog  *watchdog
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.dog.restart(0)
	defer b.dog.pause()
	return b.body.Read(p)
}

func (b *responseBody) Close() error {
	defer b.dog.close()
	return b.body.Close()
}
