package published

import (
	"context"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
)

// KeepInSight tags a manifest of ref's repository that has no other tag to keep, since no registry lists an untagged
// one for prune.
func KeepInSight(ctx context.Context, client cache.Store, ref cache.Ref, raw []byte, log *ui.Log) {
	doc, err := cache.ParseDocument(raw)
	if err != nil || cache.ReadMetaWithoutInputs(doc.Annotations).Key == "" {
		return // It is not imgkey's, so prune would leave it anyway.
	}
	old := &cache.Image{Raw: raw, MediaType: doc.MediaType}
	if err := client.Tag(ctx, ref.With(cache.Tag{Kind: cache.OldTag, ID: old.Digest().Hex}.String()), old); err != nil {
		log.Warnf("prune will not see %s: %v", ref.At(old.Digest()), err) // It may be one that lacks a blob.
	}
}
