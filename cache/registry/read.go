package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

const digestHeader = "Docker-Content-Digest"

// manifestRequest accepts all four kinds of manifest: to one that does not, an index looks absent.
func manifestRequest(method string, ref cache.Ref) request {
	return request{method: method, repo: ref.Repo, path: "manifests/" + ref.Tag, want: []int{http.StatusOK}, header: http.Header{
		"Accept": {string(types.OCIManifestSchema1 + "," + types.OCIImageIndex + "," + types.DockerManifestSchema2 + "," + types.DockerManifestList)},
	}}
}

// Head implements cache.Store.
func (c *Client) Head(ctx context.Context, ref cache.Ref) (v1.Hash, error) {
	var head answer
	err := c.retry(ctx, ref.Repo, "looking up "+ref.String(), func() (err error) {
		if head, err = c.glance(ctx, ref); err == nil && head.status != http.StatusOK {
			head, err = c.exchange(ctx, manifestRequest(http.MethodHead, ref))
		}
		return err
	})
	if err != nil {
		return v1.Hash{}, err
	}
	if digest, err := v1.NewHash(head.header.Get(digestHeader)); err == nil {
		return digest, nil
	}
	raw, err := c.Manifest(ctx, ref) // Some proxies drop the header.
	if err != nil {
		return v1.Hash{}, err
	}
	if doc, err := cache.ParseDocument(raw); err != nil || len(doc.References()) == 0 {
		return v1.Hash{}, fault.Registry("looking up %s: the answer is not a manifest", ref)
	}
	return cache.Hash(raw), nil
}

// glance asks for a manifest with no handshake, which is most of the time of a hit in a registry that needs no login.
// Only a 200 counts. After any other answer, that host is not asked so again.
func (c *Client) glance(ctx context.Context, ref cache.Ref) (answer, error) {
	repo, h, err := c.repository(ref.Repo)
	if err != nil || h.shakesHands.Load() {
		return answer{}, err
	}
	if credentials, _ := h.AuthorizationContext(ctx); *credentials != (authn.AuthConfig{}) { // It goes without, rather than fail.
		return answer{}, nil
	}
	address := url.URL{Scheme: "https", Host: repo.RegistryStr(), Path: "/v2/" + repo.RepositoryStr() + "/manifests/" + ref.Tag}
	if isLoopback(address.Host) {
		address.Scheme = "http"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, address.String(), nil)
	if err != nil {
		return answer{}, err
	}
	req.Header = manifestRequest(http.MethodHead, ref).header
	resp, err := transport.NewUserAgent(h.transport, "imgkey").RoundTrip(req)
	if err == nil {
		resp.Body.Close()
		h.shakesHands.CompareAndSwap(false, resp.StatusCode != http.StatusOK)
		return answer{status: resp.StatusCode, header: resp.Header}, nil
	}
	h.shakesHands.Store(true)
	if _, busy := errors.AsType[busyError](err); busy || errors.Is(err, errStalled) {
		return answer{}, err
	}
	return answer{}, nil // The handshake finds the right scheme, or says what is wrong.
}

// Manifest returns the bytes of a manifest, or cache.ErrNotFound.
func (c *Client) Manifest(ctx context.Context, ref cache.Ref) (raw []byte, err error) {
	err = c.retry(ctx, ref.Repo, "reading "+ref.String(), func() error {
		var header http.Header
		if raw, header, err = c.document(ctx, manifestRequest(http.MethodGet, ref)); err != nil {
			return err
		}
		want := header.Get(digestHeader)
		if ref.IsDigest() {
			want = ref.Tag
		}
		if !json.Valid(raw) || strings.HasPrefix(want, "sha256:") && want != cache.Hash(raw).String() {
			return cache.ErrCorrupt
		}
		return nil
	})
	return raw, err
}

// document reads a small answer. Unlike a blob it has a deadline, so that a trickle cannot last for ever.
func (c *Client) document(ctx context.Context, r request) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 3*c.options.Timeout, errStalled)
	defer cancel()
	resp, err := c.send(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	raw, err := io.ReadAll(io.LimitReader(resp.Body, cache.MaxDocument))
	return raw, resp.Header, err
}

// Get implements cache.Store.
func (c *Client) Get(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	raw, err := c.Manifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.source(ctx, ref).Parse(raw)
}

// GetFor is Get for one platform, which reads no other manifest of an index.
func (c *Client) GetFor(ctx context.Context, ref cache.Ref, platform v1.Platform) (*cache.Image, error) {
	raw, err := c.Manifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil || doc.Config != nil {
		return c.source(ctx, ref).Parse(raw)
	}
	for _, child := range doc.Manifests {
		if child.Platform != nil && child.Platform.Satisfies(platform) {
			return c.Get(ctx, ref.At(child.Digest))
		}
	}
	return nil, cache.ErrNotFound
}

func (c *Client) source(ctx context.Context, ref cache.Ref) cache.Loader {
	return cache.Loader{
		Blob: func(d v1.Descriptor) cache.Blob { return c.blob(ref.Repo, d) },
		ReadManifest: func(d v1.Descriptor) ([]byte, error) {
			raw, err := c.Manifest(ctx, ref.At(d.Digest))
			return raw, mustExist(ref.Repo, d.Digest, err)
		},
	}
}

// ErrIncomplete means that the registry has an image's manifest, but not all that it refers to.
var ErrIncomplete = errors.New("the image is incomplete")

// mustExist keeps a missing part from passing for a miss.
func mustExist(repo string, digest v1.Hash, err error) error {
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Registry("%w: %s lacks %s; `imgkey verify --remote --repair` drops it", ErrIncomplete, repo, digest)
	}
	return err
}

// Tags lists a repository, following its pages. One that does not exist has no tags.
func (c *Client) Tags(ctx context.Context, repo string) ([]string, error) {
	var tags []string
	seen := map[string]bool{}
	for path := "tags/list?n=1000"; path != ""; {
		if seen[path] {
			return nil, fault.Registry("listing %s: its pages go round in a circle", repo)
		}
		seen[path] = true
		err := c.retry(ctx, repo, "listing "+repo, func() error {
			raw, header, err := c.document(ctx, request{method: http.MethodGet, repo: repo, path: path, want: []int{http.StatusOK}})
			if err != nil {
				return err
			}
			var page struct{ Tags []string }
			if err := json.Unmarshal(raw, &page); err != nil {
				return err
			}
			// A list has no digest, and a garbled tag would silently hide its image from prune and verify.
			if !utf8.Valid(raw) {
				return errors.New("the list of tags is garbled")
			}
			if tags, path = append(tags, page.Tags...), nextQuery(header); path != "" {
				path = "tags/list?" + path
			}
			return nil
		})
		switch {
		case errors.Is(err, cache.ErrNotFound) && len(seen) == 1:
			return nil, nil
		case errors.Is(err, cache.ErrNotFound):
			return nil, fault.Registry("listing %s: it broke off after %d tags", repo, len(tags))
		case err != nil:
			return nil, err
		}
	}
	return tags, nil
}

// nextQuery returns the query of the next page. Only that is taken from the link, so it leads to no other host.
func nextQuery(header http.Header) string {
	for link := range strings.SplitSeq(strings.Join(header.Values("Link"), ","), "<") {
		if target, params, _ := strings.Cut(link, ">"); strings.Contains(params, "next") {
			_, query, _ := strings.Cut(target, "?")
			return query
		}
	}
	return ""
}

// HasBlob reports whether a repository has a blob.
func (c *Client) HasBlob(ctx context.Context, repo string, digest v1.Hash) (bool, error) {
	err := c.retry(ctx, repo, fmt.Sprintf("looking for %s in %s", digest, repo), func() error {
		_, err := c.exchange(ctx, request{method: http.MethodHead, repo: repo, path: "blobs/" + digest.String(), want: []int{http.StatusOK}})
		return err
	})
	if errors.Is(err, cache.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
