// Package registry keeps images in OCI registries. go-containerregistry does the handshake and the credentials;
// this package adds what a cache needs: a time limit on every request, retries that honour Retry-After,
// ranged reads, and the rule that only "not found" is a miss.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/singleflight"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// DefaultTimeout is how long a request may go without progress.
const DefaultTimeout = 20 * time.Second

// Options configures a Client.
type Options struct {
	Host             string // the user's own registry, to which the next three apply
	Own              string // HOST/PATH, below which a repository may not exist until the user has pushed to it
	Others           string // the other registries that the user reads, each as HOST/PATH/, between commas
	Insecure         bool   // allow plain HTTP and unverified certificates
	API              API    // found from the host's name if empty
	CreateRepository bool
	Timeout          time.Duration
	Log              *ui.Log
}

// Client implements cache.Store for any number of registries. It is safe for concurrent use.
type Client struct {
	options    Options
	hosts      sync.Map // of *host, by name
	sessions   sync.Map // of *http.Client, by repository and scopes
	handshakes singleflight.Group
}

// New returns a client. It makes no request.
func New(options Options) *Client {
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	return &Client{options: options}
}

// access is what a request needs to be allowed.
type access string

const (
	pull   access = "pull"
	push   access = "pull,push"
	remove access = "pull,push,delete"
)

// request is one call to the distribution API.
type request struct {
	method string
	repo   string
	path   string // below /v2/REPO/, or a URL that the registry gave
	access access
	from   string // a repository to mount from
	header http.Header
	body   *cache.Blob // opened anew each time that it is sent
	stored int64       // how many bytes the registry may have to copy before it answers
	want   []int
}

// send makes one attempt at a request. The caller closes the body.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	resp, err := c.sendAs(ctx, r)
	// Quay and Docker Hub say that a repository does not exist only to who may create it. Quay knows no right to delete.
	mayBeNew := r.access == "" && IsDenied(err) && c.options.Own != "" && strings.HasPrefix(r.repo, c.options.Own+"/")
	if mayBeNew || r.access == remove && errors.Is(err, errNoToken) {
		r.access = push
		if resp, again := c.sendAs(ctx, r); !IsDenied(again) && !errors.Is(again, errNoToken) {
			return resp, again
		}
	}
	return resp, err
}

// noToken is a refusal of a token, as opposed to one of a request.
type noToken struct{ error }

var errNoToken = errors.New("no token")

func (n noToken) Unwrap() []error { return []error{n.error, errNoToken} }

func (c *Client) sendAs(ctx context.Context, r request) (*http.Response, error) {
	repo, host, err := c.repository(r.repo)
	if err != nil {
		return nil, err
	}
	scopes := []string{repo.Scope(string(cmp.Or(r.access, pull)))}
	if from, err := name.NewRepository(r.from); err == nil {
		scopes = append(scopes, from.Scope(string(pull)))
	}
	client, err := c.session(ctx, repo, host, scopes)
	if status(err) != 0 {
		return nil, noToken{err}
	} else if err != nil {
		return nil, err
	}
	address := r.path
	if !strings.Contains(address, "://") {
		address = "https://" + repo.RegistryStr() + "/v2/" + repo.RepositoryStr() + "/" + r.path // The session picks the scheme.
	}
	req, err := http.NewRequestWithContext(withStored(ctx, r.stored), r.method, address, nil)
	if err != nil {
		return nil, err
	}
	if r.body != nil && r.body.Size > 0 {
		req.ContentLength, req.Body = r.body.Size, io.NopCloser(strings.NewReader("")) // The guard opens the real one.
		req.GetBody = func() (io.ReadCloser, error) { return r.body.Open(ctx) }
	}
	if r.header != nil {
		req.Header = r.header.Clone()
	}
	resp, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // The URL may be a signed one.
	}
	if err != nil || slices.Contains(r.want, resp.StatusCode) {
		return resp, err
	}
	defer resp.Body.Close()
	return nil, refusal(resp)
}

// exchange is send for a request whose answer is all in its headers.
func (c *Client) exchange(ctx context.Context, r request) (answer, error) {
	resp, err := c.send(ctx, r)
	if err != nil {
		return answer{}, err
	}
	resp.Body.Close()
	a := answer{status: resp.StatusCode, header: resp.Header}
	if location, err := resp.Location(); err == nil {
		a.location = location
	}
	return a, nil
}

type answer struct {
	status   int
	header   http.Header
	location *url.URL
}

func refusal(resp *http.Response) error {
	err := transport.CheckError(resp)
	if resp.StatusCode == http.StatusNotFound && resp.Request.Response == nil {
		return fmt.Errorf("%w (%w)", cache.ErrNotFound, err) // From the registry itself, not from where it redirected.
	}
	if resp.Request.Response != nil {
		return transient{err} // A signed URL has expired.
	}
	return err
}

func (c *Client) repository(repo string) (name.Repository, *host, error) {
	parsed, err := name.NewRepository(repo)
	if err != nil {
		return parsed, nil, fault.Invalid("%q is not a repository's name: %w", repo, err)
	}
	h, ok := c.hosts.Load(parsed.RegistryStr())
	if !ok {
		h, _ = c.hosts.LoadOrStore(parsed.RegistryStr(), newHost(parsed.Registry, c.options))
	}
	parsed.Registry = h.(*host).registry
	return parsed, h.(*host), nil
}

// session shares a handshake among those who wait for it, and its failure too: else each would sit out a stall in turn.
func (c *Client) session(ctx context.Context, repo name.Repository, h *host, scopes []string) (*http.Client, error) {
	id := repo.Name() + " " + strings.Join(scopes, " ")
	if client, ok := c.sessions.Load(id); ok {
		return client.(*http.Client), nil
	}
	done := c.handshakes.DoChan(id, func() (any, error) {
		if client, ok := c.sessions.Load(id); ok {
			return client, nil
		}
		authenticated, err := transport.NewWithContext(ctx, repo.Registry, h, transport.NewUserAgent(h.forSessions, "imgkey"), scopes)
		if err != nil {
			return nil, err
		}
		client := &http.Client{Transport: authenticated}
		c.sessions.Store(id, client)
		h.shakesHands.Store(true)
		return client, nil
	})
	select {
	case result := <-done:
		client, _ := result.Val.(*http.Client)
		return client, result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
