package profile

import (
	"context"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// maxPerVariant is how many profiles one variant of an image has at most. Beyond it, the oldest makes way.
const maxPerVariant = 16

// Record is a profile that is to be shared.
type Record struct {
	Reads
	Command []string
	Owner   cache.Meta
	// Typical is false for a job that read much of the image. Other commands would lose by fetching all that ahead.
	Typical bool
}

// Share writes a profile to the series' own repository.
func (s Series) Share(ctx context.Context, repo published.Repo, record Record) error {
	tags := []string{s.Tag(record.Command)}
	if record.Typical {
		tags = append(tags, s.latestTag())
	}
	owner := record.Owner
	owner.Variant = s.Variant
	owner.Published = time.Now()
	if err := s.makeRoom(ctx, repo, tags[0], owner); err != nil {
		return err
	}
	return repo.PutProfile(ctx, tags, owner, cache.BytesBlob(types.OCILayerZStd, record.Pack()))
}

// makeRoom deletes the oldest profiles if a new tag would be one too many.
func (s Series) makeRoom(ctx context.Context, repo published.Repo, tag string, owner cache.Meta) error {
	if _, err := repo.Client.Head(ctx, cache.Ref{Repo: repo.Name, Tag: tag}); err == nil {
		return nil // It takes the place of the one that has the tag.
	}
	tags, err := repo.Client.Tags(ctx, repo.Name)
	if err != nil {
		return err
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		return cache.ParseTag(tag).Kind != cache.ReadsTag || tag == s.latestTag()
	})
	if len(tags) < maxPerVariant {
		return nil
	}

	var profiles []*cache.Image
	for _, tag := range tags {
		stored, err := repo.Client.Get(ctx, cache.Ref{Repo: repo.Name, Tag: tag})
		if err == nil && isOfSameVariant(stored.Meta(), owner) {
			profiles = append(profiles, stored)
		}
	}
	slices.SortFunc(profiles, func(a, b *cache.Image) int { return b.Meta().Published.Compare(a.Meta().Published) })
	for _, old := range profiles[min(len(profiles), maxPerVariant-1):] {
		if err := repo.Delete(ctx, old.Digest()); err != nil {
			return err
		}
	}
	return nil
}

func isOfSameVariant(a, b cache.Meta) bool {
	return a.Variant == b.Variant && a.Source == b.Source && a.Project == b.Project && a.Home == b.Home
}
