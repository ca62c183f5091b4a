package publish

import (
	"context"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// treeTag returns the tag of the tree-hash step, if that is asked for beside the key's.
func (p Publisher) treeTag(ctx context.Context, t target.Target) (string, error) {
	if !t.Packing.TreeTagged || cache.ParseTag(t.Ref.Tag).Kind != cache.KeyTag {
		return "", nil
	}
	hash, err := p.Project.TreeHash(ctx, t)
	return t.Tag(cache.TreeTag, hash).Tag, err
}

// mayTakeTreeTag reports whether an image may have the tag of its folder's hash. Several keys share that tag, since it
// leaves out the files outside the folder, and the main line's jobs must get the main line's image from it.
func (p Publisher) mayTakeTreeTag(ctx context.Context, t target.Target, image cache.Meta, taken bool) (bool, error) {
	onMainline := p.Project.OnMainline(ctx)
	if !onMainline && (taken || p.Project.MainlineHasOtherKey(ctx, t)) {
		return false, nil
	}
	differing, err := p.Project.EditedInFolder(ctx, t)
	switch {
	case err != nil:
		return false, err
	case len(differing) > 0:
		p.Log.Warnf("%s: the tree-hash tag is not set, because the folder differs from the commit in %s",
			t, ui.Abridge(differing, ", "))
		return false, nil
	case !image.MayBeInherited():
		p.Log.Warnf("%s: the tree-hash tag is not set, because the image read what no commit has", t)
		return false, nil
	default:
		return true, nil
	}
}
