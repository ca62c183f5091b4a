package published

import (
	"context"

	"github.com/imgkey/imgkey/cache"
)

// PutProfile keeps the list of what a lazy job read under its tags. It is of a name and not of a digest, so that it
// outlives a rebuild. The profile that had the first tag is deleted.
func (r Repo) PutProfile(ctx context.Context, tags []string, owner cache.Meta, reads cache.Blob) error {
	profile := cache.SideObject(owner.Annotations(), reads)
	old, err := r.head(ctx, tags[0])
	if err != nil {
		return err
	}
	if err := r.Client.Put(ctx, r.Name, profile); err != nil {
		return err
	}
	if err := r.setAll(ctx, tags[1:], profile); err != nil {
		return err
	}
	return r.rewrite(ctx, tags[0], old, profile)
}
