package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

// ghcrAPI deletes through GitHub's Packages API, where a manifest is a version of a package.
type ghcrAPI struct {
	host     *host
	mu       sync.Mutex
	versions map[string]string // the API's path of each version, by repository and digest
}

// retrier runs one request with the client's retries.
type retrier func(operation func() error) error

func (g *ghcrAPI) deleteVersion(ctx context.Context, repository string, digest v1.Hash, retry retrier) error {
	// One at a time, as GitHub asks of callers who change things.
	g.mu.Lock()
	defer g.mu.Unlock()
	id := repository + "@" + digest.String()
	if g.versions[id] == "" {
		if err := g.list(ctx, repository, id, retry); err != nil || g.versions[id] == "" {
			return cmp.Or(err, cache.ErrNotFound)
		}
	}
	defer delete(g.versions, id) // The same manifest, pushed again, is another version.
	return retry(func() error {
		_, err := g.call(ctx, http.MethodDelete, g.versions[id], nil)
		return err
	})
}

type packageVersion struct {
	ID   int64
	Name string // the digest
}

// list stops after the first page if that has what is wanted. The newest come first, and a lease is among them.
func (g *ghcrAPI) list(ctx context.Context, repository, wanted string, retry retrier) error {
	if g.versions == nil {
		g.versions = map[string]string{}
	}
	owner, name, _ := strings.Cut(repository, "/")
	for _, kind := range []string{"orgs", "users"} {
		base := fmt.Sprintf("/%s/%s/packages/container/%s/versions", kind, owner, url.PathEscape(name))
		var err error
		for query, pages := "per_page=100", 0; query != "" && err == nil && (pages != 1 || g.versions[wanted] == ""); pages++ {
			err = retry(func() error {
				var page []packageVersion
				header, err := g.call(ctx, http.MethodGet, base+"?"+query, &page)
				if err != nil {
					return err
				}
				for _, version := range page {
					g.versions[repository+"@"+version.Name] = fmt.Sprintf("%s/%d", base, version.ID)
				}
				query = nextQuery(header)
				return nil
			})
		}
		if !errors.Is(err, cache.ErrNotFound) {
			return err
		}
	}
	return fault.Registry("GitHub shows no package %s to this token: GH_TOKEN or GITHUB_TOKEN needs the scope read:packages", repository)
}

func (g *ghcrAPI) call(ctx context.Context, method, path string, into *[]packageVersion) (http.Header, error) {
	req, err := http.NewRequestWithContext(ctx, method, cmp.Or(os.Getenv("GITHUB_API_URL"), "https://api.github.com")+path, nil)
	if err != nil {
		return nil, err
	}
	credentials, err := g.host.AuthorizationContext(ctx)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+cmp.Or(os.Getenv("GH_TOKEN"), os.Getenv("GITHUB_TOKEN"), credentials.Password))
	req.Header.Set("Accept", "application/vnd.github+json")
	resp, err := (&http.Client{Transport: g.host.transport}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNoContent:
		return nil, refusal(resp)
	case into != nil:
		err = json.NewDecoder(resp.Body).Decode(into)
	}
	return resp.Header, err
}
