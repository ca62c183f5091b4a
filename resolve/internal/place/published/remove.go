package published

import (
	"context"
	"errors"
	"maps"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// Delete removes a manifest, and with it every tag on it. The tags are for the registries that want them removed first.
func (r Repo) Delete(ctx context.Context, digest v1.Hash, tags ...string) error {
	return r.Client.Delete(ctx, r.Name, digest, tags...)
}

// OldTag returns the tag that TagForPrune gives a manifest.
func OldTag(digest v1.Hash) string { return cache.Tag{Kind: cache.OldTag, ID: digest.Hex}.String() }

// TagForPrune tags a manifest that has no other tag to keep, since no registry lists an untagged one.
// It does nothing for one that is not imgkey's, which prune would leave anyway.
func (r Repo) TagForPrune(ctx context.Context, manifest *cache.Image) error {
	if cache.ReadMetaWithoutInputs(manifest.Annotations).Key == "" {
		return nil
	}
	return r.Client.Tag(ctx, r.ref(OldTag(manifest.Digest())), manifest)
}

// LeaveForPrune is TagForPrune for a caller that goes on regardless. A manifest that lacks a blob cannot be tagged.
func (r Repo) LeaveForPrune(ctx context.Context, manifest *cache.Image) {
	if err := r.TagForPrune(ctx, manifest); err != nil {
		r.Log.Warnf("prune will not see %s: %v", r.at(manifest.Digest()), err)
	}
}

// Vouch marks an image under a key's tag as that key's, although it cannot be given a record.
func (r Repo) Vouch(ctx context.Context, tag string, image *cache.Image) error {
	checked, isKeyTag := cache.CheckedRef(r.ref(tag))
	if !isKeyTag {
		return nil
	}
	return r.Client.Tag(ctx, checked, image)
}

// annotationWithdrawn gives the copy that Withdraw deletes a digest of its own.
const annotationWithdrawn = "imgkey.withdrawn"

// Withdraw takes imgkey's tags off the image under a key's tag, so that the key is a miss again. The image stays for
// prune, with the tags that others gave it. The caller holds the key's gate.
//
// Many registries cannot delete a tag alone. So the tags move to a copy of the manifest, which is then deleted.
func (r Repo) Withdraw(ctx context.Context, tag string, image *cache.Image) error {
	tags, err := r.OwnTags(ctx, image)
	if err != nil {
		return err
	}
	tags = append(movable(tags, tag), tag)

	doomed := *image
	doomed.Annotations = map[string]string{annotationWithdrawn: image.Digest().String()}
	maps.Copy(doomed.Annotations, image.Annotations)
	copied := doomed.Sealed()

	r.LeaveForPrune(ctx, image)
	if err := r.setAll(ctx, tags, copied); err != nil {
		return err
	}
	err = r.Delete(ctx, copied.Digest(), tags...)
	if err != nil {
		return errors.Join(err, r.setAll(ctx, tags, image))
	}
	return nil
}

// Retract takes back a tag that a build script has set by itself: it goes to the digest that had it before, or else
// the script's image is deleted.
func (r Repo) Retract(ctx context.Context, tag string, pushed v1.Hash, before v1.Hash) error {
	if before == (v1.Hash{}) {
		return r.Delete(ctx, pushed, tag)
	}
	old, err := r.Top(ctx, before.String())
	if err != nil {
		return err
	}
	return r.Client.Tag(ctx, r.ref(tag), old)
}

func (r Repo) setAll(ctx context.Context, tags []string, image *cache.Image) error {
	for _, tag := range tags {
		if err := r.Client.Tag(ctx, r.ref(tag), image); err != nil {
			return err
		}
	}
	return nil
}
