package resolve

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// tagPublished writes what goes with a new image. The aliases are the user's and must be set. The rest only
// saves work later, so a registry that refuses it is no failure.
func (x *run) tagPublished(ctx context.Context, image *project.Image, published *cache.Image, lists []*pack.List) error {
	optional := func(what string, err error) {
		if err != nil && ctx.Err() == nil {
			x.log.Warnf("%s: %s is not set: %v", image.ID(), what, err)
		}
	}
	for i, list := range lists {
		if list != nil {
			optional("its file list", x.putList(ctx, image, published.Manifests()[i], list))
		}
	}
	if x.project.Origin(ctx).Mainline {
		optional("the tag `last`", x.site.Registry.Tag(ctx, image.Tag(cache.LastTag, ""), published))
	}
	tree, wanted, err := x.treeTag(ctx, image)
	if err != nil {
		return err
	} else if wanted {
		optional("the tree-hash tag", x.site.Registry.Tag(ctx, tree, published))
	}
	for _, tag := range x.nodes[image].aliases.Tags {
		if err := x.site.Registry.Tag(ctx, image.Ref.With(tag), published); err != nil {
			return err
		}
	}
	return nil
}

// putList names its image in the list's manifest, so that two images never share one.
func (x *run) putList(ctx context.Context, image *project.Image, of *cache.Image, list *pack.List) error {
	stored, err := list.Image()
	if err != nil {
		return err
	}
	stored.Annotations = map[string]string{cache.FilesOf: of.Digest().String()}
	stored = stored.Sealed()
	if err := x.site.Registry.Put(ctx, image.Ref.Repo, stored); err != nil {
		return err
	}
	return x.site.Registry.Tag(ctx, filesRef(image, of), stored)
}

// treeTag returns the tag of the tree-hash step, and whether it is asked for and may be set from this folder.
func (x *run) treeTag(ctx context.Context, image *project.Image) (cache.Ref, bool, error) {
	if !x.TreeTag || x.project.KeyMode == GitTreeKeys {
		return cache.Ref{}, false, nil
	}
	hash, err := x.project.TreeHash(ctx, image)
	if err != nil {
		return cache.Ref{}, false, err
	}
	differing, err := x.project.Uncommitted(ctx, image)
	if len(differing) > 0 {
		x.log.Warnf("%s: the tree-hash tag is not set, because the folder differs from the commit in %s", image.ID(), abridge(differing, ", "))
	}
	return image.Tag(cache.TreeTag, hash), len(differing) == 0, err
}

// tagHit gives an image that is published already the tags that it lacks. No blob moves.
func (x *run) tagHit(ctx context.Context, image *project.Image, digest string) error {
	if err := x.advanceLast(ctx, image, digest); err != nil {
		x.log.Debugf("%s: the tag `last` is not moved: %v", image.ID(), err) // Most who hit may not push.
	}
	tree, wanted, err := x.treeTag(ctx, image)
	if err != nil {
		return err
	}
	var refs, lacking []cache.Ref
	if wanted {
		refs = append(refs, tree)
	}
	for _, tag := range x.nodes[image].aliases.Tags {
		refs = append(refs, image.Ref.With(tag))
	}
	for _, ref := range refs {
		current, err := x.site.Registry.Head(ctx, ref)
		if absent := errors.Is(err, cache.ErrNotFound); absent || err == nil && ref != tree && current.String() != digest {
			lacking = append(lacking, ref)
		} else if err != nil {
			return err
		}
	}
	if lacking == nil {
		return nil
	}
	published, err := x.site.Registry.Get(ctx, image.Ref.With(digest))
	if err == nil {
		err = cache.CheckKey(image.Ref, published.Meta().Key) // An alias would carry a planted image further.
	}
	for _, ref := range lacking {
		if err == nil {
			x.log.Infof("%s: tagging %s", image.ID(), ref.Tag)
			err = x.site.Registry.Tag(ctx, ref, published)
		}
	}
	if registry.IsDenied(err) {
		x.log.Warnf("%s: its other tags are not set, since these credentials may not push", image.ID())
		return nil
	}
	return err
}
