package registry

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

// Uploads is how many blobs go up at once. Docker sends five.
const Uploads = 6

var errNoLocation = errors.New("the registry did not say where to upload")

// Put implements cache.Store.
func (c *Client) Put(ctx context.Context, repo string, image *cache.Image) error {
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(Uploads)
	for _, blob := range image.Blobs() {
		uploads.Go(func() error { return c.PutBlob(uploading, repo, blob) })
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	for _, child := range image.Children {
		if err := c.Tag(ctx, cache.Ref{Repo: repo}.At(child.Digest()), child); err != nil {
			return err
		}
	}
	return nil
}

// Tag implements cache.Store.
func (c *Client) Tag(ctx context.Context, ref cache.Ref, image *cache.Image) error {
	return c.write(ctx, ref.Repo, "tagging "+ref.String(), func() error {
		_, err := c.exchange(ctx, request{
			method: http.MethodPut, repo: ref.Repo, path: "manifests/" + ref.Tag, access: push, want: []int{http.StatusCreated, http.StatusOK},
			header: http.Header{"Content-Type": {string(image.MediaType)}}, body: new(cache.BytesBlob(image.MediaType, image.Raw)),
		})
		if hasCode(err, transport.DigestInvalidErrorCode) {
			return transient{err} // What distribution says while someone else uploads one of the same blobs.
		}
		return err
	})
}

// PutBlob stores a blob, unless the repository has it or can mount it.
func (c *Client) PutBlob(ctx context.Context, repo string, blob cache.Blob) error {
	// Unlike HasBlob this believes a 404 from where the registry redirected, since a wrong one only costs an upload.
	look := request{method: http.MethodHead, repo: repo, path: "blobs/" + blob.Digest.String(), want: []int{http.StatusOK, http.StatusNotFound}}
	var found answer
	if err := c.retry(ctx, repo, "looking for "+blob.Digest.String()+" in "+repo, func() (err error) {
		found, err = c.exchange(ctx, look)
		return err
	}); err != nil || found.status == http.StatusOK {
		return err
	}
	return c.write(ctx, repo, "uploading "+blob.Digest.String()+" to "+repo, func() error {
		started, err := c.startUpload(ctx, repo, blob)
		if err != nil || started.status == http.StatusCreated {
			return err
		}
		if err = c.upload(ctx, repo, started.location, blob); err != nil && !IsDenied(err) && status(err) != http.StatusRequestEntityTooLarge {
			// A lost session, or bytes spoilt on the way: a new upload may do better.
			return transient{withoutNotFound(err)}
		}
		return err
	})
}

// withoutNotFound keeps a 404 in the middle of a write from passing for a miss.
func withoutNotFound(err error) error {
	if errors.Is(err, cache.ErrNotFound) {
		return errors.New(err.Error())
	}
	return err
}

// write is retry for an operation to which "not found" is a refusal like any other.
func (c *Client) write(ctx context.Context, repo, doing string, operation func() error) error {
	err := c.retry(ctx, repo, doing, operation)
	if errors.Is(err, cache.ErrNotFound) {
		return fault.Registry("%s: %w", doing, withoutNotFound(err))
	}
	return err
}

// mountSource returns the path of a repository that has the blob, and whether that is in the same registry as repo.
func mountSource(repo string, blob cache.Blob) (string, bool) {
	to, _ := name.NewRepository(repo)
	from, err := name.NewRepository(blob.Repo)
	return from.RepositoryStr(), err == nil && from.RegistryStr() == to.RegistryStr()
}

func (c *Client) startUpload(ctx context.Context, repo string, blob cache.Blob) (answer, error) {
	r := request{method: http.MethodPost, repo: repo, path: "blobs/uploads/", access: push, want: []int{http.StatusAccepted}}
	if from, mountable := mountSource(repo, blob); mountable {
		mount := r
		mount.from, mount.want = blob.Repo, []int{http.StatusAccepted, http.StatusCreated}
		mount.path += "?" + url.Values{"mount": {blob.Digest.String()}, "from": {from}}.Encode()
		if started, err := c.exchange(ctx, mount); status(err) == 0 {
			return started, err
		}
	}
	return c.exchange(ctx, r)
}

func (c *Client) upload(ctx context.Context, repo string, location *url.URL, blob cache.Blob) error {
	if location == nil {
		return errNoLocation
	}
	sent, err := c.exchange(ctx, request{
		method: http.MethodPatch, repo: repo, path: location.String(), access: push, body: &blob, stored: blob.Size,
		header: http.Header{"Content-Type": {"application/octet-stream"}},
		want:   []int{http.StatusAccepted, http.StatusNoContent, http.StatusCreated},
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
		method: http.MethodPut, repo: repo, path: sent.location.String(), access: push, stored: blob.Size, want: []int{http.StatusCreated},
	})
	return err
}

// startOnly starts an upload and drops it, unless the blob is mounted.
func (c *Client) startOnly(ctx context.Context, repo string, blob cache.Blob) error {
	started, err := c.startUpload(ctx, repo, blob)
	if started.status == http.StatusAccepted && started.location != nil {
		// Not every registry can cancel an upload; all of them expire it.
		_, _ = c.exchange(ctx, request{method: http.MethodDelete, repo: repo, path: started.location.String(), access: push})
	}
	return err
}

// Mount asks the registry to share with repo those of the blobs that it has elsewhere. It moves no bytes,
// and leaves to a later upload whatever is refused.
func (c *Client) Mount(ctx context.Context, repo string, blobs []cache.Blob) {
	var mounts errgroup.Group
	mounts.SetLimit(Uploads)
	for _, blob := range blobs {
		if _, mountable := mountSource(repo, blob); mountable {
			mounts.Go(func() error { return c.startOnly(ctx, repo, blob) })
		}
	}
	if err := mounts.Wait(); err != nil {
		c.options.Log.Debugf("mounting blobs in %s: %v", repo, err)
	}
}

// CheckPush finds out whether a push would be allowed, by starting an upload and dropping it.
// It creates a missing ECR repository if the options allow that.
func (c *Client) CheckPush(ctx context.Context, repo string) error {
	parsed, h, err := c.repository(repo)
	if err != nil {
		return err
	}
	doing := "checking the right to push to " + repo
	try := func() error { return c.startOnly(ctx, repo, cache.Blob{}) }
	switch err = c.retry(ctx, repo, doing, try); {
	case !errors.Is(err, cache.ErrNotFound):
		return err
	case h.api != ECR:
		return fault.Registry("%s: the repository does not exist, and this registry does not create it on a push", doing)
	case !c.options.CreateRepository:
		return fault.Registry("%s: the repository does not exist: create it, or pass --create-repository", doing)
	}
	c.options.Log.Infof("creating the repository %s", repo)
	if err := h.ecr.createRepository(ctx, parsed.RepositoryStr()); err != nil {
		return fault.Registry("creating %s: %w", repo, err)
	}
	return c.write(ctx, repo, doing, try)
}
