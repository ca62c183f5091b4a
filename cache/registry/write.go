package registry

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

// Uploads is how many blobs are uploaded at once. Docker sends five.
const Uploads = 6

// Put stores all that an image's manifest refers to.
func (c *Client) Put(ctx context.Context, repo string, image *cache.Image) error {
	uploads, uploadCtx := errgroup.WithContext(ctx)
	uploads.SetLimit(Uploads)
	for _, blob := range image.Blobs() {
		uploads.Go(func() error { return c.PutBlob(uploadCtx, repo, blob) })
	}
	if err := uploads.Wait(); err != nil {
		return err
	}

	for _, child := range image.Children {
		ref := cache.Ref{Repo: repo}.At(child.Digest())
		if err := c.Tag(ctx, ref, child); err != nil {
			return err
		}
	}
	return nil
}

// Tag stores a manifest under a tag or its digest. Put comes first, so that no tag names something incomplete.
func (c *Client) Tag(ctx context.Context, ref cache.Ref, image *cache.Image) error {
	manifest := cache.BytesBlob(image.MediaType, image.Raw)
	put := request{
		method: http.MethodPut,
		repo:   ref.Repo,
		path:   "manifests/" + ref.Tag,
		header: http.Header{"Content-Type": {string(image.MediaType)}},
		body:   &manifest,
		want:   []int{http.StatusCreated, http.StatusOK},
		access: pushAccess,
	}
	return c.retryWrite(ctx, ref.Repo, "tagging "+ref.String(), func() error {
		_, err := c.exchange(ctx, put)
		if hasCode(err, transport.DigestInvalidErrorCode) {
			// Distribution says this while someone else is uploading one of the same blobs.
			return transientError{err}
		}
		return err
	})
}

// PutBlob stores a blob, unless the repository has it or can mount it.
func (c *Client) PutBlob(ctx context.Context, repo string, blob cache.Blob) error {
	// Unlike HasBlob this trusts a 404 after a redirect, since a wrong one only costs an upload.
	head, err := c.headBlob(ctx, repo, blob.Digest, http.StatusOK, http.StatusNotFound)
	if err != nil {
		return err
	}
	if head.status == http.StatusOK {
		return nil
	}
	return c.retryWrite(ctx, repo, "uploading "+blob.Digest.String()+" to "+repo, func() error {
		return c.mountOrUpload(ctx, repo, blob)
	})
}

// Mount asks the registry to share with repo those of the blobs that it has in other repositories.
// It uploads nothing, and leaves whatever is refused to a later PutBlob.
func (c *Client) Mount(ctx context.Context, repo string, blobs []cache.Blob) {
	var mounts errgroup.Group
	mounts.SetLimit(Uploads)
	for _, blob := range blobs {
		if _, ok := mountSource(repo, blob); ok {
			mounts.Go(func() error { return c.startAndCancelUpload(ctx, repo, blob) })
		}
	}
	if err := mounts.Wait(); err != nil {
		c.options.Log.Debugf("mounting blobs in %s: %v", repo, err)
	}
}

// CheckPush finds out whether a push would be allowed, by starting an upload and cancelling it.
// It creates a missing ECR repository if the options allow that.
func (c *Client) CheckPush(ctx context.Context, repo string) error {
	parsed, h, err := c.repository(repo)
	if err != nil {
		return err
	}
	doing := "checking the right to push to " + repo
	probe := func() error { return c.startAndCancelUpload(ctx, repo, cache.Blob{}) }
	if err := c.retry(ctx, repo, doing, probe); !errors.Is(err, cache.ErrNotFound) {
		return err
	}

	if h.api != ECR {
		return fault.Registry("%s: the repository does not exist, "+
			"and this registry does not create it on a push", doing)
	}
	if !c.options.CreateRepository {
		return fault.Registry("%s: the repository does not exist: create it, or pass --create-repository", doing)
	}
	c.options.Log.Infof("creating the repository %s", repo)
	if err := h.ecr.createRepository(ctx, parsed.RepositoryStr()); err != nil {
		return fault.Registry("creating %s: %w", repo, err)
	}
	return c.retryWrite(ctx, repo, doing, probe)
}
