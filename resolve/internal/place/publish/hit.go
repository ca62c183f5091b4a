package publish

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Settle implements flow.Settler. No blob moves, unless the image was published before it was to be lazy.
func (p Publisher) Settle(ctx context.Context, t target.Target, found flow.Found) (flow.Found, error) {
	if t.Part != "" {
		return found, nil
	}
	if t.Packing.Lazy != "" {
		found = p.makeLazy(ctx, t, found)
	}
	hit := &hit{Publisher: p, target: t, digest: found.Digest}
	// These two only save work later, and most who hit may not push.
	if found.Unchecked {
		if err := hit.markChecked(ctx); err != nil {
			p.Log.Debugf("%s: the next hit has to read its manifest again: %v", t, err)
		}
	}
	if err := hit.moveLast(ctx, found.Last); err != nil {
		p.Log.Debugf("%s: the tag `last` is not moved: %v", t, err)
	}
	return found, hit.addTags(ctx)
}

// hit is an image that was found under its key's tag.
type hit struct {
	Publisher
	target target.Target
	digest string
	top    *cache.Image // read only once a tag is found lacking
}

func (h *hit) image(ctx context.Context) (_ *cache.Image, err error) {
	if h.top == nil {
		h.top, err = h.repo(h.target.Ref.Repo).Top(ctx, h.digest)
	}
	return h.top, err
}

// markChecked spares later hits the reading of an image from an earlier release.
func (h *hit) markChecked(ctx context.Context) error {
	image, err := h.image(ctx)
	if err != nil || image.Meta().BaseArgs != nil {
		return err
	}
	checked, _ := cache.CheckedRef(h.target.Ref)
	return h.repo(checked.Repo).AddTags(ctx, image, []string{checked.Tag})
}

// moveLast moves `last` forward to a hit. Where pull requests publish, the main line only ever hits.
func (h *hit) moveLast(ctx context.Context, holder string) error {
	if holder == h.digest || !h.Project.OnMainline(ctx) {
		return nil
	}
	ref := h.target.Last()
	repo := h.repo(ref.Repo)
	last, err := repo.Meta(ctx, ref.Tag)
	absent := errors.Is(err, cache.ErrNotFound)
	if err != nil && !absent {
		return err
	}
	image, err := h.image(ctx)
	if err != nil {
		return err
	}
	meta := image.Meta()
	forward := absent || isOwnLast(last, h.target) && meta.Published.After(last.Published)
	if meta.Key != h.target.Key || !forward || !h.mayBecomeLast(ctx, meta) {
		return nil
	}
	return repo.AddTags(ctx, image, []string{ref.Tag})
}

// addTags sets the tags that the config and the flags ask for.
func (h *hit) addTags(ctx context.Context) error {
	lacking, err := h.lackingTags(ctx)
	if err != nil || lacking == nil {
		return err
	}
	image, err := h.image(ctx)
	if err != nil {
		return err
	}
	if !h.isOfKey(image) {
		h.Log.Warnf("%s: its other tags are not set, since %s is not of this checkout's key", h.target, h.target.Ref)
		return nil
	}
	for _, tag := range lacking {
		h.Log.Infof("%s: tagging %s", h.target, tag)
	}
	err = h.repo(h.target.Ref.Repo).AddTags(ctx, image, lacking)
	if registry.IsDenied(err) {
		h.Log.Warnf("%s: its other tags are not set, since these credentials may not push", h.target)
		return nil
	}
	return err
}

// isOfKey is false of an image that was asked for by another commit's reference, or by a tree's hash.
func (h *hit) isOfKey(image *cache.Image) bool {
	return image.Meta().Key == h.target.Key || h.target.Ref == h.target.Tag(cache.KeyTag, h.target.Key.Hex())
}

func (h *hit) lackingTags(ctx context.Context) ([]string, error) {
	aliases, err := h.Project.Aliases(ctx, h.target)
	if err != nil {
		return nil, err
	}
	var lacking []string
	for _, alias := range aliases {
		holder, err := h.holder(ctx, h.target.Ref.With(alias))
		if err != nil {
			return nil, err
		}
		if holder != h.digest {
			lacking = append(lacking, alias)
		}
	}
	treeTag, err := h.lackingTreeTag(ctx)
	if treeTag != "" {
		lacking = append(lacking, treeTag)
	}
	return lacking, err
}

func (h *hit) lackingTreeTag(ctx context.Context) (string, error) {
	tag, err := h.treeTag(ctx, h.target)
	if err != nil || tag == "" {
		return "", err
	}
	holder, err := h.holder(ctx, h.target.Ref.With(tag))
	if err != nil || holder == h.digest || holder != "" && !h.Project.OnMainline(ctx) {
		return "", err
	}
	image, err := h.image(ctx)
	if err != nil {
		return "", err
	}
	// An image from someone's edits is as good as any, once a commit has the same key.
	meta := image.Meta()
	if !meta.MayBeInherited() {
		meta, err = h.Project.Meta(ctx, h.target)
		if err != nil {
			return "", err
		}
	}
	if may, err := h.mayTakeTreeTag(ctx, h.target, meta, holder != ""); !may {
		return "", err
	}
	return tag, nil
}
