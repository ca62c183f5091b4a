package registry

import (
	"context"
	"net/http"
)

// sendForBlob is send for a request that reads a blob. Most registries redirect that to object storage, and count
// it against a limit. So the next request for the blob goes straight there, until the URL is refused.
func (c *Client) sendForBlob(ctx context.Context, r request) (*http.Response, error) {
	blob := r.repo + "/" + r.path
	if location, known := c.redirects.Load(blob); known {
		direct := r
		direct.path = location.(string)
		// The session gives its credentials to the registry's own host, and to no other.
		resp, err := c.authorizeAndSend(ctx, direct)
		if err == nil || ctx.Err() != nil {
			return resp, err
		}
		c.redirects.CompareAndDelete(blob, location)
	}

	resp, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	if wasRedirected := resp.Request.Response != nil; wasRedirected {
		c.redirects.Store(blob, resp.Request.URL.String())
	}
	return resp, nil
}
