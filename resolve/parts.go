package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// onlyPlatform returns the parts of the targets that are for one platform, or with none the targets themselves.
func (r *Resolver) onlyPlatform(spelled string, targets []target.Target) (parts []target.Target, err error) {
	if spelled == "" {
		return targets, nil
	}
	platform, err := project.NormalPlatform(spelled)
	if err != nil {
		return nil, err
	}
	for _, t := range targets {
		if slices.Contains(t.Platforms(), platform) {
			parts = append(parts, t.Only(platform))
		}
	}
	if parts == nil {
		return nil, fault.Invalid("no image that was asked for is built for %s: add that to its `platforms`", platform)
	}
	return parts, nil
}

func (r *Resolver) parts() place.Parts {
	return place.Parts{Registry: place.Registry{Client: r.registry}}
}

// joinParts publishes the index of each image whose last part has arrived, and makes that the part's outcome.
func (r *Resolver) joinParts(ctx context.Context, request Request, f flow.Flow, parts []target.Target, outcomes []flow.Outcome) (err error) {
	settler, publishes := f.Home.(flow.Settler)
	if request.OnlyPlatform == "" || !publishes {
		return nil
	}
	for _, part := range target.WithAncestors(parts) {
		if part.Part == "" {
			continue
		}
		whole, mode := r.project.Whole(part), flow.KeepFirst
		if f.Refresh.Outdated[part.Ref] != "" || request.MaxAge != 0 { // An earlier run may have ended before its join.
			mode = f.Refresh.Mode
		}
		found, problem := r.parts().Join(ctx, f.Home, whole, mode)
		if errors.Is(problem, cache.ErrNotFound) {
			r.log.Infof("%s: other platforms are still missing, so it has no index yet", part.ID())
			continue
		} else if problem == nil {
			found, problem = settler.Settle(ctx, whole, found)
		}
		if i := slices.IndexFunc(parts, func(t target.Target) bool { return t.Ref == part.Ref }); problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: joining its platforms: %w", part.ID(), problem))
		} else if i >= 0 {
			outcomes[i].Found = found
		}
	}
	return err
}

// splitByPlatform replaces each miss by its platforms that are missing. One that only lacks its index keeps one, whose
// job joins them.
func (r *Resolver) splitByPlatform(ctx context.Context, plan []Planned, targets []target.Target) (split []Planned, err error) {
	for i, planned := range plan {
		platforms := targets[i].Platforms()
		if planned.Status != Miss || platforms == nil {
			split = append(split, planned)
			continue
		}
		before := len(split)
		for n, platform := range platforms {
			missing := cache.ErrNotFound
			if r.online() && len(platforms) > 1 && !planned.outdated {
				_, missing = r.registry.Head(ctx, targets[i].Only(platform).Ref)
			}
			if missing != nil && !errors.Is(missing, cache.ErrNotFound) {
				return nil, missing
			}
			if planned.Platform = platform; missing != nil || n == len(platforms)-1 && len(split) == before {
				split = append(split, planned)
			}
		}
	}
	return split, nil
}
