package registry

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

const digestHeader = "Docker-Content-Digest"

// acceptManifests names all four kinds of manifest. To a client that leaves one out, such an image looks absent.
const acceptManifests = string(types.OCIManifestSchema1 + "," + types.OCIImageIndex + "," +
	types.DockerManifestSchema2 + "," + types.DockerManifestList)

// manifestRequest returns a GET or a HEAD of a manifest.
func manifestRequest(method string, ref cache.Ref) request {
	return request{
		method: method,
		repo:   ref.Repo,
		path:   "manifests/" + ref.Tag,
		header: http.Header{"Accept": {acceptManifests}},
		want:   []int{http.StatusOK},
	}
}

// Head returns the digest that ref names, or cache.ErrNotFound.
func (c *Client) Head(ctx context.Context, ref cache.Ref) (v1.Hash, error) {
	var header http.Header
	err := c.retry(ctx, ref.Repo, "looking up "+ref.String(), func() error {
		var err error
		header, err = c.headManifest(ctx, ref)
		return err
	})
	if err != nil {
		return v1.Hash{}, err
	}
	digest, err := v1.NewHash(header.Get(digestHeader))
	if err != nil {
		return c.hashManifest(ctx, ref) // Some proxies drop the header.
	}
	return digest, nil
}

// headManifest makes one attempt to get the headers of a manifest.
func (c *Client) headManifest(ctx context.Context, ref cache.Ref) (http.Header, error) {
	header, found, err := c.anonymousHead(ctx, ref)
	if err != nil {
		return nil, err
	}
	if found {
		return header, nil
	}
	head, err := c.exchange(ctx, manifestRequest(http.MethodHead, ref))
	if err != nil {
		return nil, err
	}
	return head.header, nil
}

// anonymousHead asks for a manifest without the handshake, which is most of the time of a hit in a registry that
// needs no login. Only a 200 counts as found. After any other outcome, the host is never asked this way again.
func (c *Client) anonymousHead(ctx context.Context, ref cache.Ref) (header http.Header, found bool, err error) {
	repo, h, err := c.repository(ref.Repo)
	if err != nil {
		return nil, false, err
	}
	if h.needsHandshake.Load() || *h.currentCredentials(ctx) != (authn.AuthConfig{}) {
		return nil, false, nil
	}

	address := url.URL{
		Scheme: "https",
		Host:   repo.RegistryStr(),
		Path:   "/v2/" + repo.RepositoryStr() + "/manifests/" + ref.Tag,
	}
	if isLoopback(address.Host) {
		address.Scheme = "http"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, address.String(), nil)
	if err != nil {
		return nil, false, err
	}
	req.Header.Set("Accept", acceptManifests)

	resp, err := transport.NewUserAgent(h.guard, userAgent).RoundTrip(req)
	if err != nil {
		h.needsHandshake.Store(true)
		if _, busy := errors.AsType[busyError](err); busy || errors.Is(err, errStalled) {
			return nil, false, err
		}
		return nil, false, nil // The handshake finds the right scheme, or says what is wrong.
	}
	resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		h.needsHandshake.Store(true)
		return nil, false, nil
	}
	return resp.Header, true, nil
}

// hashManifest downloads a manifest to learn its digest.
func (c *Client) hashManifest(ctx context.Context, ref cache.Ref) (v1.Hash, error) {
	raw, err := c.Manifest(ctx, ref)
	if err != nil {
		return v1.Hash{}, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil || len(doc.References()) == 0 {
		return v1.Hash{}, fault.Registry("looking up %s: the answer is not a manifest", ref)
	}
	return cache.Hash(raw), nil
}

// Manifest returns the bytes of a manifest, or cache.ErrNotFound.
func (c *Client) Manifest(ctx context.Context, ref cache.Ref) ([]byte, error) {
	var manifest []byte
	err := c.retry(ctx, ref.Repo, "reading "+ref.String(), func() error {
		raw, header, err := c.document(ctx, manifestRequest(http.MethodGet, ref))
		if err != nil {
			return err
		}
		if !isIntact(raw, ref, header) {
			return cache.ErrCorrupt
		}
		manifest = raw
		return nil
	})
	return manifest, err
}

// isIntact reports whether a manifest is JSON, and has the digest that its reference or its response gives.
func isIntact(manifest []byte, ref cache.Ref, header http.Header) bool {
	if !json.Valid(manifest) {
		return false
	}
	want := header.Get(digestHeader)
	if ref.IsDigest() {
		want = ref.Tag
	}
	if !strings.HasPrefix(want, "sha256:") {
		return true // There is nothing to compare it with.
	}
	return cache.Hash(manifest).String() == want
}

// Get returns the image that ref names, or cache.ErrNotFound. Its blobs are read on demand.
func (c *Client) Get(ctx context.Context, ref cache.Ref) (*cache.Image, error) {
	raw, err := c.Manifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.loader(ctx, ref.Repo).Parse(raw)
}

// GetFor is Get for one platform. It reads no other manifest of an index.
func (c *Client) GetFor(ctx context.Context, ref cache.Ref, platform v1.Platform) (*cache.Image, error) {
	raw, err := c.Manifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return nil, err
	}
	if doc.Config != nil {
		return c.loader(ctx, ref.Repo).Parse(raw)
	}
	for _, child := range doc.Manifests {
		if child.Platform != nil && child.Platform.Satisfies(platform) {
			return c.Get(ctx, ref.At(child.Digest))
		}
	}
	return nil, cache.ErrNotFound
}

func (c *Client) loader(ctx context.Context, repo string) cache.Loader {
	return cache.Loader{
		Blob: func(d v1.Descriptor) cache.Blob {
			return c.blob(repo, d)
		},
		ReadManifest: func(d v1.Descriptor) ([]byte, error) {
			raw, err := c.Manifest(ctx, cache.Ref{Repo: repo}.At(d.Digest))
			if err != nil {
				return nil, mustExist(repo, d.Digest, err)
			}
			return raw, nil
		},
	}
}
