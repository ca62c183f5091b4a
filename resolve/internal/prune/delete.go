package prune

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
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
		if err := r.keepInSight(ctx, child); err != nil {
			return err
		}
	}
	for _, doomed := range append([]*manifest{m}, children...) {
		// The image goes first, since one that the registry refuses to delete must keep its signatures.
		referrers, err := r.referrersOf(ctx, doomed.digest)
		if err == nil {
			err = r.delete(ctx, doomed)
		}
		for _, referrer := range referrers {
			if err == nil {
				err = r.client.Delete(ctx, r.repo, referrer.Digest)
			}
		}
		if err != nil {
			return err
		}
		if err := r.deleteCompanions(ctx, doomed); err != nil {
			return err
		}
	}
	return nil
}

// referrersOf returns what is attached to a manifest through the referrers API, and so has no tag, and all that is
// attached to those.
func (r *repository) referrersOf(ctx context.Context, digest v1.Hash) ([]v1.Descriptor, error) {
	if r.noReferrersAPI {
		return nil, nil
	}
	all, hasAPI, err := r.client.Referrers(ctx, cache.Ref{Repo: r.repo}.At(digest))
	r.noReferrersAPI = !hasAPI
	for _, referrer := range slices.Clone(all) {
		further, problem := r.referrersOf(ctx, referrer.Digest)
		all, err = append(all, further...), errors.Join(err, problem)
	}
	return all, err
}

func (r *repository) deleteCompanions(ctx context.Context, image *manifest) error {
	for _, m := range r.manifests {
		if of, isCompanion := m.about(); !isCompanion || of != image.digest {
			continue
		}
		for _, doomed := range r.family(m) {
			if err := r.delete(ctx, doomed); err != nil {
				return err
			}
			if err := r.deleteCompanions(ctx, doomed); err != nil { // Such as the signature of an SBOM.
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
	return r.client.Delete(ctx, r.repo, m.digest, m.tags...)
}

// lookAgain returns errChanged if the manifest has a new tag, is part of a new index, or has lost a tag to
// another image.
func (r *repository) lookAgain(ctx context.Context, m *manifest) error {
	if started := time.Now(); r.took < quickLook || started.Sub(r.looked) > r.took {
		if err := r.forgetMoved(ctx); err != nil {
			return err
		}
		fresh, err := r.refresh(ctx)
		if err != nil {
			return err
		}
		r.looked, r.took = time.Now(), time.Since(started)
		for _, tagged := range fresh {
			for _, member := range r.family(tagged) {
				member.claimed = true
			}
		}
	}
	if m.claimed {
		return errChanged
	}
	current, err := r.client.Head(ctx, cache.Ref{Repo: r.repo, Tag: mainTag(m)})
	if err == nil && current != m.digest {
		return errChanged
	} else if errors.Is(err, cache.ErrNotFound) {
		return nil
	}
	return err
}

// heldByAnother reports whether a child has a tag of its own, or belongs to an index other than parent.
func (r *repository) heldByAnother(child, parent *manifest) bool {
	if slices.ContainsFunc(child.tags, func(tag string) bool { return tag != oldTag(child.digest) }) {
		return true
	}
	for _, other := range r.manifests {
		if other != parent && slices.Contains(other.children, child.digest) {
			return true
		}
	}
	return false
}

func oldTag(digest v1.Hash) string { return cache.Tag{Kind: cache.OldTag, ID: digest.Hex}.String() }

func (r *repository) keepInSight(ctx context.Context, m *manifest) error {
	if len(m.tags) > 0 || m.meta.Key == "" {
		return nil // It is in sight, or no later run would know it for imgkey's.
	}
	ref := cache.Ref{Repo: r.repo, Tag: oldTag(m.digest)}
	image, err := r.client.Get(ctx, ref.At(m.digest))
	if errors.Is(err, cache.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if r.client.Tag(ctx, ref, image) == nil { // One that lacks a blob cannot be tagged, and must still go.
		m.tags, r.seen[ref.Tag] = []string{ref.Tag}, true
	}
	return context.Cause(ctx)
}
