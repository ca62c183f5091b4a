package registry

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgkey/imgkey/cache"
)

var errNoLocation = errors.New("the registry did not say where to upload")

// mountOrUpload makes one attempt to store a blob.
func (c *Client) mountOrUpload(ctx context.Context, repo string, blob cache.Blob) error {
	started, err := c.startUpload(ctx, repo, blob)
	if err != nil {
		return err
	}
	if started.status == http.StatusCreated {
		return nil // It is mounted.
	}

	err = c.finishUpload(ctx, repo, started.location, blob)
	if err == nil {
		c.uploaded.Store(repo+"@"+blob.Digest.String(), true)
		return nil
	}
	if IsDenied(err) || status(err) == http.StatusRequestEntityTooLarge {
		return err
	}
	// The upload's session was lost, or its bytes were corrupted on the way. A new upload may do better.
	return transientError{withoutNotFound(err)}
}

// Uploaded returns the size of those blobs that this client has sent to a repository, and not found or mounted there.
func (c *Client) Uploaded(repo string, blobs []cache.Blob) int64 {
	var size int64
	for _, blob := range blobs {
		if _, sent := c.uploaded.Load(repo + "@" + blob.Digest.String()); sent {
			size += blob.Size
		}
	}
	return size
}

// startUpload mounts a blob if it can, and then the status is 201. Otherwise the status is 202, and the
// location is where to send the blob.
func (c *Client) startUpload(ctx context.Context, repo string, blob cache.Blob) (reply, error) {
	if source, ok := mountSource(repo, blob); ok {
		query := url.Values{"mount": {blob.Digest.String()}, "from": {source}}
		started, err := c.exchange(ctx, request{
			method:    http.MethodPost,
			repo:      repo,
			path:      "blobs/uploads/?" + query.Encode(),
			want:      []int{http.StatusAccepted, http.StatusCreated},
			access:    pushAccess,
			mountFrom: blob.Repo,
		})
		// If the registry refuses the mount, a plain upload may still be allowed.
		if status(err) == 0 {
			return started, err
		}
	}
	return c.exchange(ctx, request{
		method: http.MethodPost,
		repo:   repo,
		path:   "blobs/uploads/",
		want:   []int{http.StatusAccepted},
		access: pushAccess,
	})
}

// mountSource returns the path of the repository that has the blob, if that is in the same registry as repo.
func mountSource(repo string, blob cache.Blob) (path string, ok bool) {
	source, err := name.NewRepository(blob.Repo)
	if err != nil {
		return "", false
	}
	destination, err := name.NewRepository(repo)
	if err != nil || source.RegistryStr() != destination.RegistryStr() {
		return "", false
	}
	return source.RepositoryStr(), true
}

// finishUpload sends a blob to the location that startUpload gave, and commits it.
func (c *Client) finishUpload(ctx context.Context, repo string, location *url.URL, blob cache.Blob) error {
	if location == nil {
		return errNoLocation
	}
	sent, err := c.exchange(ctx, request{
		method:    http.MethodPatch,
		repo:      repo,
		path:      location.String(),
		header:    http.Header{"Content-Type": {"application/octet-stream"}},
		body:      &blob,
		want:      []int{http.StatusAccepted, http.StatusNoContent, http.StatusCreated},
		access:    pushAccess,
		storeSize: blob.Size,
	})
	if err != nil {
		return err
	}
	if sent.location == nil {
		return errNoLocation
	}

	query := sent.location.Query()
	query.Set("digest", blob.Digest.String())
	sent.location.RawQuery = query.Encode()
	_, err = c.exchange(ctx, request{
		method:    http.MethodPut,
		repo:      repo,
		path:      sent.location.String(),
		want:      []int{http.StatusCreated},
		access:    pushAccess,
		storeSize: blob.Size,
	})
	return err
}

// startAndCancelUpload mounts a blob if it can, and otherwise only shows that an upload would be allowed.
func (c *Client) startAndCancelUpload(ctx context.Context, repo string, blob cache.Blob) error {
	started, err := c.startUpload(ctx, repo, blob)
	if err != nil {
		return err
	}
	if started.status == http.StatusAccepted && started.location != nil {
		// Not every registry can cancel an upload, but all of them expire it.
		_, _ = c.exchange(ctx, request{
			method: http.MethodDelete,
			repo:   repo,
			path:   started.location.String(),
			access: pushAccess,
		})
	}
	return nil
}
