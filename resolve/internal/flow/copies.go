package flow

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// findCopy returns an image that spares the target a build, or nil.
func (r *run) findCopy(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	for _, source := range r.Copies {
		image, err := source.Get(ctx, t)
		if errors.Is(err, cache.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		usable, err := r.isUsable(ctx, t, image)
		if usable {
			r.Log.Infof("%s: taking a copy that was built %s ago", t, ui.Age(image.Meta().BuildTime()))
			return image, nil
		}
		image.Close()
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (r *run) isUsable(ctx context.Context, t target.Target, image artifact.Artifact) (bool, error) {
	meta := image.Meta()
	if !t.MayCopy(meta) || meta.StepsTime().Before(r.Refresh.oldestCopy(t)) || !hasPlatforms(ctx, image, t) {
		return false, nil
	}
	if guarded, ok := r.Home.(Guarded); ok && !guarded.TakesCopy(ctx, t, image) {
		return false, nil
	}
	// What was made from a build that has been rolled back is not used again.
	for _, ancestor := range target.WithAncestors(t.Parents) {
		current, err := lineageIn(ctx, r.Lookups, ancestor)
		if err != nil {
			return false, err
		}
		if current != nil && artifact.LineageOf(image).OnLaterBuild(current) {
			return false, nil
		}
	}
	return true, nil
}

func hasPlatforms(ctx context.Context, image artifact.Artifact, t target.Target) bool {
	if t.Part != "" {
		return artifact.IsFor(ctx, image, t.Part)
	}
	return artifact.Covers(ctx, image, len(t.Recipe.Builds))
}
