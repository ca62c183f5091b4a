package profile

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// All returns every profile of a variant that is among a repository's tags. It returns all or none, since a
// file that only a missing one has would seem unread.
func All(ctx context.Context, repo published.Repo, tags []string, variant string) ([]Reads, error) {
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		return cache.ParseTag(tag).Kind != cache.ReadsTag
	})
	packed := make([]string, len(tags))
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(registry.Parallelism)
	for i, tag := range tags {
		reading.Go(func() error {
			stored, err := repo.Client.Get(ctx, cache.Ref{Repo: repo.Name, Tag: tag})
			if err != nil || len(stored.Layers) != 1 || stored.Meta().Variant != variant {
				return err
			}
			content, err := stored.Layers[0].Bytes(ctx)
			packed[i] = string(content)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}

	var profiles []Reads
	slices.Sort(packed)
	for _, content := range slices.Compact(packed) { // The latest has two tags.
		if reads := Unpack([]byte(content)); reads != nil {
			profiles = append(profiles, reads)
		}
	}
	return profiles, nil
}
