package publish

import (
	"context"
	"errors"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// tagsOfNew returns the tags that an image gets as it is published, beside its key's.
func (p Publisher) tagsOfNew(ctx context.Context, t target.Target, meta cache.Meta) ([]string, error) {
	if t.Part != "" {
		return nil, nil // The other tags are the whole's.
	}
	tags, err := p.Project.Aliases(ctx, t)
	if err != nil {
		return nil, err
	}
	if checked, ok := cache.CheckedRef(t.Ref); ok && meta.BaseArgs == nil {
		tags = append(tags, checked.Tag)
	}
	if p.mayBecomeLast(ctx, meta) {
		// The tag only saves work, so one that cannot be read is left alone.
		last, err := p.repo(t.Ref.Repo).Meta(ctx, t.Last().Tag)
		if errors.Is(err, cache.ErrNotFound) || err == nil && isOwnLast(last, t) {
			tags = append(tags, t.Last().Tag)
		}
	}
	if branch := p.Project.SideBranch(ctx); branch != "" && t.BuildCache.SharesSteps() && meta.MayBeInherited() {
		tags = append(tags, t.LatestOn(branch).Tag)
	}
	treeTag, err := p.treeTag(ctx, t)
	if err != nil || treeTag == "" {
		return tags, err
	}
	holder, err := p.holder(ctx, t.Ref.With(treeTag))
	if err != nil {
		return nil, err
	}
	may, err := p.mayTakeTreeTag(ctx, t, meta, holder != "")
	if may {
		tags = append(tags, treeTag)
	}
	return tags, err
}

// holder returns the digest that a tag names, or nothing.
func (p Publisher) holder(ctx context.Context, ref cache.Ref) (string, error) {
	digest, err := p.Registry.Head(ctx, ref)
	if errors.Is(err, cache.ErrNotFound) {
		return "", nil
	}
	return digest.String(), err
}

// recordable leaves out the tags that every release can tell by an image's key and variant.
func recordable(tags []string) []string {
	return slices.DeleteFunc(tags, func(tag string) bool {
		kind := cache.ParseTag(tag).Kind
		return kind == cache.KeyTag || kind == cache.PartTag || kind == cache.LastTag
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
