package publish

import (
	"context"
	"errors"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// wantedTag is a tag that should name an image.
type wantedTag struct {
	name  string
	moves bool // away from another image
}

// wantedTags returns those that the config and the flags ask for.
func (p Publisher) wantedTags(ctx context.Context, t target.Target) ([]wantedTag, error) {
	aliases, err := p.Project.Aliases(ctx, t)
	if err != nil {
		return nil, err
	}
	treeTag, err := p.treeTag(ctx, t)
	if err != nil {
		return nil, err
	}
	var wanted []wantedTag
	if treeTag != "" {
		// It may name the tree-hash step's image, which jobs are using.
		wanted = append(wanted, wantedTag{name: treeTag})
	}
	for _, alias := range aliases {
		wanted = append(wanted, wantedTag{name: alias, moves: true})
	}
	return wanted, nil
}

// treeTag returns the tag of the tree-hash step, if it is asked for beside the key's and may be set from this folder.
func (p Publisher) treeTag(ctx context.Context, t target.Target) (string, error) {
	if !t.Packing.Legacy || cache.ParseTag(t.Ref.Tag).Kind != cache.KeyTag {
		return "", nil
	}
	hash, differing, err := p.Project.TreeTag(ctx, t)
	if err != nil {
		return "", err
	}
	if len(differing) > 0 {
		p.Log.Warnf("%s: the tree-hash tag is not set, because the folder differs from the commit in %s",
			t, ui.Abridge(differing, ", "))
		return "", nil
	}
	return t.Tag(cache.TreeTag, hash).Tag, nil
}

// tagsOfNew returns the tags that an image gets as it is published, beside its key's.
func (p Publisher) tagsOfNew(ctx context.Context, t target.Target, meta cache.Meta) ([]string, error) {
	if t.Part != "" {
		return nil, nil // The other tags are the whole's.
	}
	wanted, err := p.wantedTags(ctx, t)
	if err != nil {
		return nil, err
	}
	var tags []string
	if p.mayBecomeLast(ctx, meta) {
		// The tag only saves work, so one that cannot be read is left alone.
		last, err := p.repo(t.Ref.Repo).Meta(ctx, t.Last().Tag)
		if errors.Is(err, cache.ErrNotFound) || err == nil && isOwnLast(last, t) {
			tags = append(tags, t.Last().Tag)
		}
	}
	for _, tag := range wanted {
		tags = append(tags, tag.name)
	}
	return tags, nil
}

// recordable leaves out the tags that an image's key and variant prove by themselves.
func recordable(tags []string) []string {
	return slices.DeleteFunc(tags, func(tag string) bool {
		kind := cache.ParseTag(tag).Kind
		return kind != cache.OtherTag && kind != cache.TreeTag
	})
}

func (p Publisher) mayBecomeLast(ctx context.Context, image cache.Meta) bool {
	return p.Project.OnMainline(ctx) && mayLead(image, p.Project.Origin(ctx))
}

// mayLead reports whether the main line's later images may start from this one.
func mayLead(image cache.Meta, origin target.Origin) bool {
	return image.MayBeInherited() && origin.MayBe(target.OwnerOf(image))
}

// isOwnLast reports whether imgkey set a target's `last`, judging by the image that has it.
func isOwnLast(last cache.Meta, t target.Target) bool {
	return last.Key != "" && last.Variant == t.Variant
}

// Settle implements flow.Settler. No blob moves, unless the image was published before it was to be lazy.
func (p Publisher) Settle(ctx context.Context, t target.Target, found flow.Found) (flow.Found, error) {
	if t.Part != "" {
		return found, nil
	}
	if t.Packing.Lazy {
		found = p.makeLazy(ctx, t, found)
	}
	hit := &hit{Publisher: p, target: t, digest: found.Digest}
	if err := hit.moveLast(ctx); err != nil {
		p.Log.Debugf("%s: the tag `last` is not moved: %v", t, err) // Most who hit may not push.
	}
	err := hit.addTags(ctx)
	if registry.IsDenied(err) {
		p.Log.Warnf("%s: its other tags are not set, since these credentials may not push", t)
		return found, nil
	}
	return found, err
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

// moveLast moves `last` forward to a hit. Where pull requests publish, the main line only ever hits.
func (h *hit) moveLast(ctx context.Context) error {
	ref := h.target.Last()
	lacks, err := h.lacks(ctx, wantedTag{name: ref.Tag, moves: true})
	if err != nil || !lacks || !h.Project.OnMainline(ctx) {
		return err
	}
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

func (h *hit) addTags(ctx context.Context) error {
	wanted, err := h.wantedTags(ctx, h.target)
	if err != nil {
		return err
	}
	var lacking []string
	for _, tag := range wanted {
		lacks, err := h.lacks(ctx, tag)
		if err != nil {
			return err
		}
		if lacks {
			lacking = append(lacking, tag.name)
		}
	}
	if lacking == nil {
		return nil
	}

	image, err := h.image(ctx)
	if err != nil {
		return err
	}
	if key := image.Meta().Key; key != h.target.Key {
		h.Log.Warnf("%s: its other tags are not set, since %s does not record this checkout's key", h.target, h.target.Ref)
		return cache.CheckKey(h.target.Ref, key)
	}
	for _, tag := range lacking {
		h.Log.Infof("%s: tagging %s", h.target, tag)
	}
	return h.repo(h.target.Ref.Repo).AddTags(ctx, image, lacking)
}

func (h *hit) lacks(ctx context.Context, tag wantedTag) (bool, error) {
	current, err := h.Registry.Head(ctx, h.target.Ref.With(tag.name))
	if errors.Is(err, cache.ErrNotFound) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return tag.moves && current.String() != h.digest, nil
}
