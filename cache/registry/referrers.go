package registry

import (
	"context"
	"errors"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
)

// Referrers asks the referrers API what is about a manifest, which is given by its digest. It also reports whether the
// registry has that API. A denial is an error, since it does not say that there are no referrers.
func (c *Client) Referrers(ctx context.Context, subject cache.Ref) (all []v1.Descriptor, hasAPI bool, err error) {
	seen := map[string]bool{}
	for query := ""; !seen[query]; {
		seen[query] = true
		page, next, err := c.referrersPage(ctx, subject, query)
		// Registries that lack the API say so with 404, 400, 405 and more.
		if len(seen) == 1 && (errors.Is(err, cache.ErrNotFound) || IsRefused(err) && !IsDenied(err)) {
			return nil, false, nil
		}
		if err != nil {
			return nil, false, withoutNotFound(err)
		}
		all = append(all, page...)
		if next != "" {
			query = "?" + next
		}
	}
	return all, true, nil
}

func (c *Client) referrersPage(
	ctx context.Context, subject cache.Ref, query string,
) (page []v1.Descriptor, next string, err error) {
	list := request{
		method: http.MethodGet,
		repo:   subject.Repo,
		path:   "referrers/" + subject.Tag + query,
		want:   []int{http.StatusOK},
	}
	err = c.retry(ctx, subject.Repo, "listing what refers to "+subject.String(), func() error {
		raw, header, err := c.document(ctx, list)
		if err != nil {
			return err
		}
		if !strings.HasPrefix(header.Get("Content-Type"), string(types.OCIImageIndex)) {
			return cache.ErrNotFound
		}
		index, err := cache.ParseDocument(raw)
		page = index.Manifests
		next = nextQuery(header)
		return err
	})
	return page, next, err
}

// IsRefused reports whether the registry said no, as opposed to being busy or out of reach.
func IsRefused(err error) bool { return status(err) != 0 }
