package testbed

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// Fault handles a request in the registry's place. It may pass it on to next, with or without changes.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands before a real registry, to count requests and to inject faults.
type Proxy struct {
	Host     string // 127.0.0.1:PORT
	registry http.Handler

	mu       sync.Mutex // guards the fields below
	fault    Fault
	requests []string
}

// StartProxy starts a proxy that, until it is given a fault, passes everything on.
func StartProxy(tb testing.TB, registry *Registry) *Proxy {
	tb.Helper()
	silent := log.New(io.Discard, "", 0) // Faults break connections on purpose.

	forwarder := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
	forwarder.ErrorLog = silent
	forwarder.Transport = &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true}
	p := &Proxy{registry: forwarder}

	server := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	server.Config.ErrorLog = silent
	server.Start()
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.Host = server.Listener.Addr().String()
	return p
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	fault := p.fault
	p.requests = append(p.requests, r.Method+" "+r.URL.RequestURI())
	p.mu.Unlock()

	if fault != nil {
		fault(w, r, p.registry)
		return
	}
	p.registry.ServeHTTP(w, r)
}

// Inject sets the fault for later requests. With nil they pass again.
func (p *Proxy) Inject(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// Requests returns the requests since it was last called, each as "METHOD /path?query".
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}
