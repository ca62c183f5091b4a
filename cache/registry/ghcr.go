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

// ghcrAPI deletes through GitHub's Packages API, where a repository is a package and a manifest is a version.
type ghcrAPI struct {
	host *host

	mu           sync.Mutex            // GitHub asks that changes be made one at a time
	versionPaths map[versionKey]string // the API's path of each version that has been listed
}

type versionKey struct {
	repository string
	digest     string
}

// packageVersion is an entry of a package's list of versions.
type packageVersion struct {
	ID     int64
	Digest string `json:"name"`
}

// A retrier runs one request with the client's retries.
type retrier func(operation func() error) error

// deleteVersion deletes a manifest, or returns cache.ErrNotFound.
func (g *ghcrAPI) deleteVersion(ctx context.Context, repository string, digest v1.Hash, retry retrier) error {
	g.mu.Lock()
	defer g.mu.Unlock()

	key := versionKey{repository: repository, digest: digest.String()}
	if g.versionPaths[key] == "" {
		if err := g.listPackage(ctx, key, retry); err != nil {
			return err
		}
	}
	path := g.versionPaths[key]
	if path == "" {
		return cache.ErrNotFound
	}
	delete(g.versionPaths, key) // If the manifest is pushed again, it is another version.

	return retry(func() error {
		resp, err := g.call(ctx, http.MethodDelete, path)
		if err != nil {
			return err
		}
		resp.Body.Close()
		return nil
	})
}

// listPackage records the versions of wanted's package. The name does not tell whether an organization or a user
// owns it, so it tries both.
func (g *ghcrAPI) listPackage(ctx context.Context, wanted versionKey, retry retrier) error {
	if g.versionPaths == nil {
		g.versionPaths = map[versionKey]string{}
	}
	owner, name, _ := strings.Cut(wanted.repository, "/")
	for _, ownerKind := range []string{"orgs", "users"} {
		path := fmt.Sprintf("/%s/%s/packages/container/%s/versions", ownerKind, owner, url.PathEscape(name))
		if err := g.listVersions(ctx, path, wanted, retry); !errors.Is(err, cache.ErrNotFound) {
			return err
		}
	}
	return fault.Registry("GitHub shows no package %s to this token: "+
		"GH_TOKEN or GITHUB_TOKEN needs the scope read:packages", wanted.repository)
}

// listVersions records the versions at path. It stops after the first page if wanted is there, as a lease is,
// since the newest come first. Otherwise it reads every page, for the further deletes of a prune.
func (g *ghcrAPI) listVersions(ctx context.Context, path string, wanted versionKey, retry retrier) error {
	query := "per_page=100"
	for number := 1; query != ""; number++ {
		var page versionPage
		err := retry(func() error {
			var err error
			page, err = g.readVersionPage(ctx, path+"?"+query)
			return err
		})
		if err != nil {
			return err
		}
		for _, version := range page.versions {
			key := versionKey{repository: wanted.repository, digest: version.Digest}
			g.versionPaths[key] = fmt.Sprintf("%s/%d", path, version.ID)
		}
		if number == 1 && g.versionPaths[wanted] != "" {
			return nil
		}
		query = page.nextQuery
	}
	return nil
}

type versionPage struct {
	versions  []packageVersion
	nextQuery string // empty on the last page
}

func (g *ghcrAPI) readVersionPage(ctx context.Context, path string) (versionPage, error) {
	resp, err := g.call(ctx, http.MethodGet, path)
	if err != nil {
		return versionPage{}, err
	}
	defer resp.Body.Close()

	var versions []packageVersion
	if err := json.NewDecoder(resp.Body).Decode(&versions); err != nil {
		return versionPage{}, err
	}
	return versionPage{versions: versions, nextQuery: nextQuery(resp.Header)}, nil
}

// call makes one request to GitHub's API. The caller closes the response's body.
func (g *ghcrAPI) call(ctx context.Context, method, path string) (*http.Response, error) {
	baseURL := cmp.Or(os.Getenv("GITHUB_API_URL"), "https://api.github.com")
	req, err := http.NewRequestWithContext(ctx, method, baseURL+path, nil)
	if err != nil {
		return nil, err
	}
	credentials := g.host.currentCredentials(ctx)
	token := cmp.Or(os.Getenv("GH_TOKEN"), os.Getenv("GITHUB_TOKEN"), credentials.Password)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Accept", "application/vnd.github+json")

	client := &http.Client{Transport: g.host.guard}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNoContent {
		defer resp.Body.Close()
		return nil, responseError(resp)
	}
	return resp, nil
}
