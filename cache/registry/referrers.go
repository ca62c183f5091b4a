package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
)

// Referrers asks the referrers API what is about a manifest, which is given by its digest. It also reports whether the
// registry has that API.
func (c *Client) Referrers(ctx context.Context, subject cache.Ref) (all []v1.Descriptor, hasAPI bool, err error) {
	seen := map[string]bool{}
	for query := ""; !seen[query]; {
		seen[query] = true
		err := c.retry(ctx, subject.Repo, "listing what refers to "+subject.String(), func() error {
			raw, header, err := c.document(ctx, request{method: http.MethodGet, repo: subject.Repo, path: "referrers/" + subject.Tag + query, want: []int{http.StatusOK}})
			if err != nil || !strings.HasPrefix(header.Get("Content-Type"), string(types.OCIImageIndex)) {
				return cmp.Or(err, cache.ErrNotFound)
			}
			page, err := cache.ParseDocument(raw)
			if all = append(all, page.Manifests...); nextQuery(header) != "" {
				query = "?" + nextQuery(header)
			}
			return err
		})
		if len(seen) == 1 && (errors.Is(err, cache.ErrNotFound) || status(err) != 0) {
			return nil, false, nil // Those that lack it refuse in many ways.
		} else if err != nil {
			return nil, false, withoutNotFound(err)
		}
	}
	return all, true, nil
}
