package registry

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"unicode/utf8"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

// Tags lists all tags of a repository. One that does not exist has none.
func (c *Client) Tags(ctx context.Context, repo string) ([]string, error) {
	var tags []string
	seen := map[string]bool{}
	query := "n=1000"
	for query != "" {
		if seen[query] {
			return nil, fault.Registry("listing %s: its pages go round in a circle", repo)
		}
		isFirstPage := len(seen) == 0
		seen[query] = true

		var page tagPage
		err := c.retry(ctx, repo, "listing "+repo, func() error {
			var err error
			page, err = c.readTagPage(ctx, repo, query)
			return err
		})
		switch {
		case errors.Is(err, cache.ErrNotFound) && isFirstPage:
			return nil, nil
		case errors.Is(err, cache.ErrNotFound):
			return nil, fault.Registry("listing %s: it broke off after %d tags", repo, len(tags))
		case err != nil:
			return nil, err
		}
		tags = append(tags, page.tags...)
		query = page.nextQuery
	}
	return tags, nil
}

type tagPage struct {
	tags      []string
	nextQuery string // empty on the last page
}

func (c *Client) readTagPage(ctx context.Context, repo, query string) (tagPage, error) {
	raw, header, err := c.document(ctx, request{
		method: http.MethodGet,
		repo:   repo,
		path:   "tags/list?" + query,
		want:   []int{http.StatusOK},
	})
	if err != nil {
		return tagPage{}, err
	}
	var body struct{ Tags []string }
	if err := json.Unmarshal(raw, &body); err != nil {
		return tagPage{}, err
	}
	// A list has no digest to check, and a garbled tag would silently hide its image from prune and verify.
	if !utf8.Valid(raw) {
		return tagPage{}, errors.New("the list of tags is garbled")
	}
	return tagPage{tags: body.Tags, nextQuery: nextQuery(header)}, nil
}
