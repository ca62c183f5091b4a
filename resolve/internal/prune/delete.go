package prune

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// quickLook is the time up to which the tags are looked at again before every delete. A slower look is
// repeated as often as keeps it to half of the prune's time.
const quickLook = 250 * time.Millisecond

// remove deletes a tagged manifest with the children that only it has, and what is attached to them.
func (r *repository) remove(ctx context.Context, m *manifest) error {
	if err := r.lookAgain(ctx, m); err != nil {
		return err
	}
	var children []*manifest
	for _, child := range r.family(m)[1:] {
		if !r.heldByAnother(child, m) {
			children = append(children, child)
		}
	}
	// The index goes first, so that no tag ever names an incomplete one. Its children get tags before that,
	// by which a second run finds them if this one is killed.
	for _, child := range children {
		if err := r.tagForNextRun(ctx, child); err != nil {
			return err
		}
	}
	for _, doomed := range append([]*manifest{m}, children...) {
		if err := r.deleteWithAttachments(ctx, doomed); err != nil {
			return err
		}
	}
	return nil
}

// deleteWithAttachments deletes the image first, since one that the registry will not delete must keep its signatures.
func (r *repository) deleteWithAttachments(ctx context.Context, m *manifest) error {
	referrers, err := r.untaggedAttachments(ctx, m.digest)
	if err != nil {
		return err
	}
	if err := r.delete(ctx, m); err != nil {
		return err
	}
	for _, referrer := range referrers {
		if err := r.Delete(ctx, referrer); err != nil {
			return err
		}
	}
	return r.deleteTaggedAttachments(ctx, m)
}

func (r *repository) untaggedAttachments(ctx context.Context, of v1.Hash) ([]v1.Hash, error) {
	if r.noReferrersAPI {
		return nil, nil
	}
	all, hasAPI, err := r.Untagged(ctx, of)
	r.noReferrersAPI = !hasAPI
	return all, err
}

func (r *repository) deleteTaggedAttachments(ctx context.Context, image *manifest) error {
	for _, m := range r.manifests {
		if belongs, ok := m.attachment(); !ok || belongs.Of != image.digest {
			continue
		}
		for _, doomed := range r.family(m) {
			if err := r.delete(ctx, doomed); err != nil {
				return err
			}
			if err := r.deleteTaggedAttachments(ctx, doomed); err != nil { // Such as the signature of an SBOM.
				return err
			}
		}
	}
	return nil
}

func (r *repository) delete(ctx context.Context, m *manifest) error {
	delete(r.manifests, m.digest)
	for _, tag := range m.tags {
		delete(r.movable, tag)
		delete(r.seen, tag) // If it is listed again, it has been set again.
	}
	return r.Delete(ctx, m.digest, m.tags...)
}

// lookAgain returns errChanged if the manifest has a new tag, is part of a new index, or has lost a tag to
// another image.
func (r *repository) lookAgain(ctx context.Context, m *manifest) error {
	if r.took < quickLook || time.Since(r.looked) > r.took {
		if err := r.markClaimed(ctx); err != nil {
			return err
		}
	}
	if m.claimed {
		return errChanged
	}
	current, err := r.Client.Head(ctx, r.ref(m.mainTag()))
	switch {
	case errors.Is(err, cache.ErrNotFound):
		return nil
	case err == nil && current != m.digest:
		return errChanged
	default:
		return err
	}
}

// markClaimed marks what a tag has come to name since the last look.
func (r *repository) markClaimed(ctx context.Context) error {
	started := time.Now()
	if err := r.forgetMoved(ctx); err != nil {
		return err
	}
	fresh, err := r.refresh(ctx)
	if err != nil {
		return err
	}
	for _, member := range r.family(fresh...) {
		member.claimed = true
	}
	r.looked = time.Now()
	r.took = time.Since(started)
	return nil
}

// heldByAnother reports whether a child has a tag of its own, or belongs to an index other than parent.
func (r *repository) heldByAnother(child, parent *manifest) bool {
	if !child.servesOnlyItsIndex() {
		return true
	}
	for _, other := range r.manifests {
		if other != parent && slices.Contains(other.children, child.digest) {
			return true
		}
	}
	return false
}

func (r *repository) tagForNextRun(ctx context.Context, m *manifest) error {
	if len(m.tags) > 0 || m.meta.Key == "" {
		return nil // It has a tag, or no later run would know it for imgkey's.
	}
	top, err := r.Top(ctx, m.digest.String())
	if errors.Is(err, cache.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if r.TagForPrune(ctx, top) == nil { // One that lacks a blob cannot be tagged, and must still go.
		tag := published.OldTag(m.digest)
		m.tags = []string{tag}
		r.seen[tag] = true
	}
	return context.Cause(ctx)
}
