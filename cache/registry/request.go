package registry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgkey/imgkey/cache"
)

// documentTimeoutFactor multiplies Options.Timeout to give the deadline for all of a small response.
const documentTimeoutFactor = 3

// access is the actions that a request's token must allow.
type access string

const (
	pullAccess   access = "pull"
	pushAccess   access = "pull,push"
	deleteAccess access = "pull,push,delete"
)

// request is one call to the distribution API.
type request struct {
	method string
	repo   string
	path   string // below /v2/REPO/, or a URL that the registry gave
	header http.Header
	body   *cache.Blob // opened again each time that it is sent
	want   []int       // the status codes that mean success

	access    access // pullAccess if empty
	mountFrom string // a second repository, which the token must allow to pull
	storeSize int64  // how many bytes the registry may have to store before it answers
}

// send makes one attempt at a request. The caller closes the response's body.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	resp, err := c.authorizeAndSend(ctx, r)
	if err == nil || !c.pushAccessMayHelp(r, err) {
		return resp, err
	}

	r.access = pushAccess
	resp, pushErr := c.authorizeAndSend(ctx, r)
	if IsDenied(pushErr) || errors.Is(pushErr, errTokenRefused) {
		return nil, err
	}
	return resp, pushErr
}

// pushAccessMayHelp reports whether a request that has failed is worth sending again with a token for pushing.
func (c *Client) pushAccessMayHelp(r request, err error) bool {
	switch r.access {
	case "":
		// Quay and Docker Hub admit that a repository does not exist only to those who may create it.
		isOwn := c.options.Own != "" && strings.HasPrefix(r.repo, c.options.Own+"/")
		return isOwn && IsDenied(err)
	case deleteAccess:
		// Quay has no scope for deleting.
		return errors.Is(err, errTokenRefused)
	default:
		return false
	}
}

// authorizeAndSend sends a request in a session that has the request's access.
func (c *Client) authorizeAndSend(ctx context.Context, r request) (*http.Response, error) {
	repo, h, err := c.repository(r.repo)
	if err != nil {
		return nil, err
	}
	session, err := c.session(ctx, repo, h, r.scopes(repo))
	if status(err) != 0 {
		return nil, tokenError{err}
	}
	if err != nil {
		return nil, err
	}
	req, err := r.httpRequest(ctx, repo)
	if err != nil {
		return nil, err
	}

	resp, err := session.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, urlErr.Err // Keep the URL out of messages: it may be a signed one.
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(r.want, resp.StatusCode) {
		defer resp.Body.Close()
		return nil, responseError(resp)
	}
	return resp, nil
}

func (r request) scopes(repo name.Repository) []string {
	scopes := []string{repo.Scope(string(cmp.Or(r.access, pullAccess)))}
	if source, err := name.NewRepository(r.mountFrom); err == nil {
		scopes = append(scopes, source.Scope(string(pullAccess)))
	}
	return scopes
}

func (r request) httpRequest(ctx context.Context, repo name.Repository) (*http.Request, error) {
	address := r.path
	if !strings.Contains(address, "://") {
		// The session switches to plain HTTP where its handshake did.
		address = "https://" + repo.RegistryStr() + "/v2/" + repo.RepositoryStr() + "/" + r.path
	}
	req, err := http.NewRequestWithContext(withStoreSize(ctx, r.storeSize), r.method, address, nil)
	if err != nil {
		return nil, err
	}
	if r.header != nil {
		req.Header = r.header.Clone()
	}
	if r.body != nil && r.body.Size > 0 {
		req.ContentLength = r.body.Size
		req.Body = io.NopCloser(strings.NewReader("")) // The guard replaces it, by calling GetBody.
		req.GetBody = func() (io.ReadCloser, error) { return r.body.Open(ctx) }
	}
	return req, nil
}

// reply is a response without its body.
type reply struct {
	status   int
	header   http.Header
	location *url.URL // nil if there is none
}

// exchange is send for a request whose response has nothing of interest in its body.
func (c *Client) exchange(ctx context.Context, r request) (reply, error) {
	resp, err := c.send(ctx, r)
	if err != nil {
		return reply{}, err
	}
	resp.Body.Close()

	result := reply{status: resp.StatusCode, header: resp.Header}
	if location, err := resp.Location(); err == nil {
		result.location = location
	}
	return result, nil
}

// document is send for a small response, which it reads into memory.
// Unlike a blob, that has a deadline, so that a trickle of bytes cannot last for ever.
func (c *Client) document(ctx context.Context, r request) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, documentTimeoutFactor*c.options.Timeout, errStalled)
	defer cancel()
	resp, err := c.send(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()

	raw, err := io.ReadAll(io.LimitReader(resp.Body, cache.MaxDocument))
	if err != nil {
		return nil, nil, err
	}
	return raw, resp.Header, nil
}

// nextQuery returns the query of the next page, or "" on the last.
// It takes nothing else from the Link header, so that a registry cannot send us to another host.
func nextQuery(header http.Header) string {
	links := strings.Join(header.Values("Link"), ",")
	for link := range strings.SplitSeq(links, "<") {
		target, params, _ := strings.Cut(link, ">")
		if strings.Contains(params, "next") {
			_, query, _ := strings.Cut(target, "?")
			return query
		}
	}
	return ""
}
