// Package registry keeps images in OCI registries. go-containerregistry does the handshake and the credentials;
// this package adds what a cache needs: a time limit on every request, retries that honour Retry-After,
// ranged reads, and the rule that only "not found" is a miss.
package registry

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/singleflight"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

const (
	// DefaultTimeout is how long a request may go without progress.
	DefaultTimeout = 20 * time.Second
	// Parallelism is how many small requests may be under way to one registry.
	Parallelism = 64

	userAgent = "imgkey"
)

// Options configures a Client.
type Options struct {
	// Host is the user's own registry.
	Host string
	// Own is the HOST/PATH below which a repository may not exist until the user has pushed to it.
	Own string
	// Others lists the other registries that the user reads, each as HOST/PATH.
	Others []string
	// Insecure allows plain HTTP and unverified certificates for Host.
	Insecure bool
	// API is that of Host. If it is empty, it is inferred from the name.
	API API
	// CreateRepository lets CheckPush create a missing ECR repository.
	CreateRepository bool
	// Timeout is how long a request may go without progress. Zero means DefaultTimeout.
	Timeout time.Duration
	Log     *ui.Log
}

// Client talks to any number of registries. It is safe for concurrent use.
type Client struct {
	options    Options
	hosts      sync.Map // of *host, by name
	sessions   sync.Map // of *http.Client, by repository and scopes
	redirects  sync.Map // of the URL that a blob was last read from, by its repository and path
	uploaded   sync.Map // has REPO@DIGEST for each blob that this client has sent
	handshakes singleflight.Group
}

// New returns a client. It makes no request.
func New(options Options) *Client {
	if options.Timeout == 0 {
		options.Timeout = DefaultTimeout
	}
	return &Client{options: options}
}

// Options returns what the client was made with.
func (c *Client) Options() Options {
	return c.options
}

// repository parses HOST/PATH, and returns its host too.
func (c *Client) repository(repo string) (name.Repository, *host, error) {
	parsed, err := name.NewRepository(repo)
	if err != nil {
		return name.Repository{}, nil, fault.Invalid("%q is not a repository's name: %w", repo, err)
	}
	h := c.host(parsed.Registry)
	parsed.Registry = h.registry // This one knows whether plain HTTP is allowed.
	return parsed, h, nil
}

func (c *Client) host(registry name.Registry) *host {
	h, ok := c.hosts.Load(registry.RegistryStr())
	if !ok {
		h, _ = c.hosts.LoadOrStore(registry.RegistryStr(), newHost(registry, c.options))
	}
	return h.(*host)
}

// ownHost returns the user's own registry.
func (c *Client) ownHost() (*host, error) {
	_, h, err := c.repository(c.options.Host + "/any")
	return h, err
}

// session returns an HTTP client that is authorized for the scopes. Concurrent callers share one handshake.
// They share its failure too, or else each would wait out the same stall in turn.
func (c *Client) session(ctx context.Context, repo name.Repository, h *host, scopes []string) (*http.Client, error) {
	id := repo.Name() + " " + strings.Join(scopes, " ")
	if session, ok := c.sessions.Load(id); ok {
		return session.(*http.Client), nil
	}

	done := c.handshakes.DoChan(id, func() (any, error) {
		if session, ok := c.sessions.Load(id); ok {
			return session, nil // Another handshake has just finished.
		}
		session, err := h.handshake(ctx, scopes)
		if err != nil {
			return nil, err
		}
		c.sessions.Store(id, session)
		return session, nil
	})
	select {
	case result := <-done:
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Val.(*http.Client), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// handshake finds the registry's scheme and kind of authentication, and gets a token if it needs one.
func (h *host) handshake(ctx context.Context, scopes []string) (*http.Client, error) {
	inner := transport.NewUserAgent(h.sessionTransport, userAgent)
	authorized, err := transport.NewWithContext(ctx, h.registry, h, inner, scopes)
	if err != nil {
		return nil, err
	}
	h.needsHandshake.Store(true)
	return &http.Client{Transport: authorized}, nil
}
