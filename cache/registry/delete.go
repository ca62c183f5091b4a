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

var errStillThere = errors.New(`the answer was "not found", but it is still there`)

// Delete removes a manifest, and with it every tag on it. It is no error if the manifest is gone already.
// The tags are needed only for registries that want them removed first.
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
		retry := func(operation func() error) error {
			return c.retry(ctx, repo, "deleting "+ref.String(), operation)
		}
		err := h.ghcr.deleteVersion(ctx, parsed.RepositoryStr(), digest, retry)
		if errors.Is(err, cache.ErrNotFound) {
			err = c.confirmGone(ctx, ref)
		}
		return explainGHCRRefusal(err)
	default:
		err := c.deleteManifestAndTags(ctx, ref, tags)
		if errors.Is(err, cache.ErrNotFound) {
			err = c.confirmGone(ctx, ref)
		}
		return explainDistributionRefusal(err)
	}
}

// confirmGone checks a delete's "not found", which GitHub and some proxies also say when they refuse.
func (c *Client) confirmGone(ctx context.Context, ref cache.Ref) error {
	_, err := c.Head(ctx, ref)
	if errors.Is(err, cache.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.Registry("deleting %s: %w", ref, errStillThere)
}

// explainGHCRRefusal adds to a failed delete what the user can do about it. It returns any other err as it is.
func explainGHCRRefusal(err error) error {
	badRequest := status(err) == http.StatusBadRequest
	switch {
	case IsDenied(err), errors.Is(err, errStillThere):
		return fault.Registry("%w\nGH_TOKEN or GITHUB_TOKEN needs the scopes read:packages and delete:packages", err)
	case badRequest && strings.Contains(err.Error(), "last tagged version"):
		return fault.Registry("%w", ErrLastVersion)
	case badRequest && strings.Contains(err.Error(), "downloads cannot be deleted"):
		return fault.Registry("%w", ErrPopular)
	default:
		return err
	}
}

// explainDistributionRefusal is explainGHCRRefusal for the distribution API.
func explainDistributionRefusal(err error) error {
	code := status(err)
	switch {
	case IsDenied(err):
		return fault.Registry("%w\nto delete, the credentials need the registry's delete permission as well", err)
	case code == http.StatusMethodNotAllowed, code == http.StatusBadRequest, errors.Is(err, errStillThere):
		return fault.Registry("%w\nthis registry forbids deletes: "+
			"for distribution, set REGISTRY_STORAGE_DELETE_ENABLED=true; "+
			"for ECR or GHCR under another name, pass --registry-api", err)
	default:
		return err
	}
}

// deleteManifestAndTags deletes a manifest by its digest. If the registry refuses that while the manifest has
// tags, as Artifact Registry does, it deletes the tags and tries again.
func (c *Client) deleteManifestAndTags(ctx context.Context, manifest cache.Ref, tags []string) error {
	err := c.deleteManifest(ctx, manifest)
	code := status(err)
	mayBeForTags := code == http.StatusBadRequest || code == http.StatusConflict || code == http.StatusForbidden
	if !mayBeForTags || len(tags) == 0 {
		return err
	}
	c.deleteTags(ctx, manifest, tags)
	return c.deleteManifest(ctx, manifest)
}

// deleteTags deletes those of the tags that still name the manifest. It stops at the first refusal,
// and leaves it to the deletion of the manifest to report an error.
func (c *Client) deleteTags(ctx context.Context, manifest cache.Ref, tags []string) {
	for _, tag := range tags {
		ref := manifest.With(tag)
		digest, err := c.Head(ctx, ref)
		if err != nil || ref.At(digest) != manifest {
			continue // The tag may have moved to another image since it was listed.
		}
		_, err = c.retryExchange(ctx, "deleting "+ref.String(), deleteRequest(ref))
		if err != nil && !errors.Is(err, cache.ErrNotFound) {
			return
		}
	}
}

// deleteManifest deletes a manifest by its digest, and puts it back after an attempt that failed halfway.
//
// Distribution removes the manifest and then its tags, and answers 500 between the two if any tag is being
// written. Without their manifest, the tags that are left could never be deleted.
func (c *Client) deleteManifest(ctx context.Context, ref cache.Ref) error {
	backup := c.backUpManifest(ctx, ref)
	return c.retry(ctx, ref.Repo, "deleting "+ref.String(), func() error {
		_, err := c.exchange(ctx, deleteRequest(ref))
		busy, _ := errors.AsType[busyError](err)
		if busy.code == http.StatusInternalServerError && backup != nil {
			// This fails for a manifest that lacks a blob.
			if err := c.Tag(ctx, ref, backup); err != nil {
				c.options.Log.Debugf("the tags of %s may stay listed: %v", ref, err)
			}
		}
		return err
	})
}

// backUpManifest returns as much of a manifest as Tag needs, or nil if it cannot be read.
func (c *Client) backUpManifest(ctx context.Context, ref cache.Ref) *cache.Image {
	raw, header, err := c.document(ctx, manifestRequest(http.MethodGet, ref))
	if err != nil {
		return nil
	}
	return &cache.Image{Raw: raw, MediaType: types.MediaType(header.Get("Content-Type"))}
}

func deleteRequest(ref cache.Ref) request {
	return request{
		method: http.MethodDelete,
		repo:   ref.Repo,
		path:   "manifests/" + ref.Tag,
		want:   []int{http.StatusAccepted, http.StatusOK, http.StatusNoContent},
		access: deleteAccess,
	}
}
