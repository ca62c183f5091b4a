package place

import (
	"context"
	"errors"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// statChecked finds the image under a key's tag, and refuses one that is not that key's.
//
// To read its record takes a GET, which some registries meter. So imgkey gives an image that it has checked a second
// tag, and a hit only has to see that both tags name one digest.
func (r Registry) statChecked(ctx context.Context, t target.Target, checked cache.Ref) (flow.Found, error) {
	vouched := make(chan v1.Hash, 1)
	go func() {
		digest, _ := r.Client.Head(ctx, checked) // Without it, the record is read.
		vouched <- digest
	}()
	digest, err := r.Client.Head(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, err
	}
	found := flow.Found{Ref: t.Ref, Digest: digest.String(), Unchecked: <-vouched != digest}
	if !found.Unchecked {
		return found, nil
	}
	raw, err := r.Client.Manifest(ctx, t.Ref.At(digest))
	if err != nil {
		return flow.Found{}, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return flow.Found{}, err
	}
	return found, checkRecord(t, cache.ReadMetaWithoutInputs(doc.Annotations))
}

// checkRecord returns cache.ErrNotFound for what a script may have pushed by itself, and imgkey has not seen yet. Its
// job may still be running, or may have died before the image's test.
func checkRecord(t target.Target, meta cache.Meta) error {
	if meta.Key == "" && t.Recipe.Script != nil && cache.ParseTag(t.Ref.Tag).Kind == cache.KeyTag {
		return cache.ErrNotFound
	}
	if err := cache.CheckKey(t.Ref, meta.Key); err != nil {
		return err
	}
	return t.CheckArgs(meta)
}

// isVouchedFor reports whether imgkey has adopted an image under a key's tag to which it could not give a record,
// because that tag is immutable.
func (r Registry) isVouchedFor(ctx context.Context, t target.Target, image *cache.Image) (bool, error) {
	checked, isKeyTag := cache.CheckedRef(t.Ref)
	isOwnTag := isKeyTag && cache.CheckKey(t.Ref, t.Key) == nil
	if !isOwnTag || image.Meta().Key != "" {
		return false, nil
	}
	digest, err := r.Client.Head(ctx, checked)
	if errors.Is(err, cache.ErrNotFound) {
		return false, nil
	}
	return digest == image.Digest(), err
}
