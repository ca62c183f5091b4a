package registry

import (
	"context"
	"errors"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
)

// ErrLastVersion means that the registry will not delete the only tagged image of a repository.
var ErrLastVersion = errors.New("GitHub does not delete a package's last tagged version: delete the package itself")

// ErrPopular means that the registry will not delete an image, because so many have pulled it.
var ErrPopular = errors.New("GitHub does not delete a public version with over 5,000 downloads")

// Delete removes a manifest, and with it every tag on it. One that is gone already is no error.
// Its tags are for the registries that want them removed first.
func (c *Client) Delete(ctx context.Context, repo string, digest v1.Hash, tags ...string) error {
	parsed, h, err := c.repository(repo)
	if err != nil {
		return err
	}
	ref := cache.Ref{Repo: repo}.At(digest)
	switch h.api {
	case ECR:
		if err := h.ecr.deleteImage(ctx, parsed.RepositoryStr(), digest); err != nil {
			return fault.Registry("deleting %s: %w\nthe role needs ecr:BatchDeleteImage", ref, err)
		}
		return nil
	case GHCR:
		err = h.ghcr.deleteVersion(ctx, parsed.RepositoryStr(), digest, func(operation func() error) error {
			return c.retry(ctx, repo, "deleting "+ref.String(), operation)
		})
		if err = c.unlessGone(ctx, ref, err); IsDenied(err) || errors.Is(err, errStillThere) {
			return fault.Registry("%w\nGH_TOKEN or GITHUB_TOKEN needs the scopes read:packages and delete:packages", err)
		} else if status(err) == http.StatusBadRequest && strings.Contains(err.Error(), "last tagged version") {
			return fault.Registry("%w", ErrLastVersion)
		} else if status(err) == http.StatusBadRequest && strings.Contains(err.Error(), "downloads cannot be deleted") {
			return fault.Registry("%w", ErrPopular)
		}
		return err
	case Distribution:
	}

	err = c.deleteManifest(ctx, ref)
	if code := status(err); (code == http.StatusBadRequest || code == http.StatusConflict || code == http.StatusForbidden) && len(tags) > 0 {
		for _, tag := range tags {
			if now, err := c.Head(ctx, ref.With(tag)); err != nil || now != digest {
				continue // It may have moved on to another image since it was listed.
			}
			if err := c.deleteTag(ctx, ref.With(tag)); err != nil && !errors.Is(err, cache.ErrNotFound) {
				break
			}
		}
		err = c.deleteManifest(ctx, ref)
	}
	if err = c.unlessGone(ctx, ref, err); IsDenied(err) {
		return fault.Registry("%w\nto delete, the credentials need the registry's delete permission as well", err)
	}
	if code := status(err); code == http.StatusMethodNotAllowed || code == http.StatusBadRequest || errors.Is(err, errStillThere) {
		return fault.Registry("%w\nthis registry forbids deletes: for distribution, set REGISTRY_STORAGE_DELETE_ENABLED=true; "+
			"for ECR or GHCR under another name, pass --registry-api", err)
	}
	return err
}

var errStillThere = errors.New(`the answer was "not found", but it is still there`)

// unlessGone checks a delete's "not found", which is also what GitHub and some proxies say when they refuse.
func (c *Client) unlessGone(ctx context.Context, ref cache.Ref, err error) error {
	if !errors.Is(err, cache.ErrNotFound) {
		return err
	}
	if _, err = c.Head(ctx, ref); err == nil {
		return fault.Registry("deleting %s: %w", ref, errStillThere)
	} else if errors.Is(err, cache.ErrNotFound) {
		return nil
	}
	return err
}

// deleteManifest undoes an attempt that failed halfway. Distribution removes the manifest and then its tags, and
// gives up between the two if any tag is being written. Those tags could never be deleted without their manifest.
func (c *Client) deleteManifest(ctx context.Context, ref cache.Ref) error {
	raw, header, readErr := c.document(ctx, manifestRequest(http.MethodGet, ref))
	return c.retry(ctx, ref.Repo, "deleting "+ref.String(), func() error {
		_, err := c.exchange(ctx, deleteRequest(ref))
		if busy, _ := errors.AsType[busyError](err); busy.code == http.StatusInternalServerError && readErr == nil {
			if err := c.Tag(ctx, ref, &cache.Image{Raw: raw, MediaType: types.MediaType(header.Get("Content-Type"))}); err != nil {
				c.options.Log.Debugf("the tags of %s may stay listed: %v", ref, err) // One that lacks a blob cannot be put back.
			}
		}
		return err
	})
}

func (c *Client) deleteTag(ctx context.Context, ref cache.Ref) error {
	return c.retry(ctx, ref.Repo, "deleting "+ref.String(), func() error {
		_, err := c.exchange(ctx, deleteRequest(ref))
		return err
	})
}

func deleteRequest(ref cache.Ref) request {
	return request{
		method: http.MethodDelete, repo: ref.Repo, path: "manifests/" + ref.Tag, access: remove,
		want: []int{http.StatusAccepted, http.StatusOK, http.StatusNoContent},
	}
}
