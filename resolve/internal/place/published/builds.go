package published

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
)

// ErrNotRefreshed means that an image took its tag from no other.
var ErrNotRefreshed = errors.New("it has not been refreshed")

// sameRefresh is how far apart the parts of one refresh may arrive. A job on GitHub ends after six hours, and a
// refresh comes at most daily.
const sameRefresh = 12 * time.Hour

// longestHistory ends a walk through notes that name each other.
const longestHistory = 1000

// BeforeRefresh returns the image that a key had before the refresh which brought this one. It returns
// cache.ErrNotFound if that has been pruned.
func (r Repo) BeforeRefresh(ctx context.Context, image *cache.Image) (*cache.Image, error) {
	previous, err := r.replacedBy(ctx, image)
	if err != nil || image.Children == nil {
		return previous, err
	}

	// A refresh by platform writes an index for each part.
	indexes := []*cache.Image{image, previous}
	for len(indexes) < longestHistory {
		later, oldest := indexes[len(indexes)-2], indexes[len(indexes)-1]
		if later.Meta().Published.Sub(oldest.Meta().Published) > sameRefresh {
			break
		}
		history, err := r.History(ctx, oldest.Digest())
		if err != nil {
			return nil, err
		}
		if !history.Restored.IsZero() {
			break
		}
		earlier, err := r.replacedBy(ctx, oldest)
		if errors.Is(err, ErrNotRefreshed) || errors.Is(err, cache.ErrNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, earlier)
	}
	slices.Reverse(indexes)
	return startOfLastRefresh(indexes), nil
}

// replacedBy returns the image whose tag this one took.
func (r Repo) replacedBy(ctx context.Context, image *cache.Image) (*cache.Image, error) {
	history, err := r.History(ctx, image.Digest())
	if err != nil {
		return nil, err
	}
	if history.Replaces == "" {
		return nil, ErrNotRefreshed
	}
	return r.Client.Get(ctx, r.ref(history.Replaces))
}

// startOfLastRefresh takes the indexes that a key has had, the oldest first, and returns the one before its last
// refresh. A refresh ends when it has brought every platform, or when one of them comes a second time.
func startOfLastRefresh(indexes []*cache.Image) *cache.Image {
	start := indexes[0]
	var refreshed []string
	steps := 0
	for i := 1; i < len(indexes); i++ {
		before, after := indexes[i-1], indexes[i]
		changed := changedPlatforms(before, after)
		again := slices.ContainsFunc(changed, func(platform string) bool { return slices.Contains(refreshed, platform) })
		complete := max(steps, len(refreshed)) >= len(after.Children)
		if again || complete {
			start = before
			refreshed = nil
			steps = 0
		}
		refreshed = append(refreshed, changed...)
		steps++
	}
	return start
}

// changedPlatforms returns the platforms of which two indexes have different builds. The second release gave every
// part the time of its index, so between two of its indexes only the configs tell.
func changedPlatforms(before, after *cache.Image) []string {
	ownTimes := slices.ContainsFunc(after.Children, func(child *cache.Image) bool {
		return !child.Meta().Published.Equal(after.Meta().Published)
	})
	var changed []string
	for _, child := range after.Children {
		if child.Platform == nil {
			continue
		}
		old, err := before.For(child.Platform.String())
		differs := err != nil || old.Config.Digest != child.Config.Digest ||
			ownTimes && !old.Meta().BuildTime().Equal(child.Meta().BuildTime())
		if differs {
			changed = append(changed, child.Platform.String())
		}
	}
	return changed
}

// Earlier calls visit with the images that a key had before this one, the latest first, until it returns true.
// It returns that image, or cache.ErrNotFound.
func (r Repo) Earlier(ctx context.Context, image *cache.Image, visit func(*cache.Image) bool) (*cache.Image, error) {
	for range longestHistory {
		var err error
		image, err = r.replacedBy(ctx, image)
		if errors.Is(err, ErrNotRefreshed) {
			break
		}
		if err != nil {
			return nil, err
		}
		if visit(image) {
			return image, nil
		}
	}
	return nil, cache.ErrNotFound
}

// Part returns the latest build of one platform of a key: the one under its own tag, or else the one in the index.
// Either may be nil.
func Part(own, index *cache.Image, platform string) (*cache.Image, error) {
	if index == nil && own == nil {
		return nil, cache.ErrNotFound
	}
	if index == nil {
		return own, nil
	}
	joined, err := index.For(platform)
	if err != nil || own == nil || !own.Meta().BuildTime().After(joined.Meta().BuildTime()) {
		return joined, err
	}
	// The second release joined a part under another digest, and gave it the time of the oldest part.
	if own.Config.Digest == joined.Config.Digest && own.Meta().Published.Before(index.Meta().Published) {
		return joined, nil
	}
	return own, nil
}
