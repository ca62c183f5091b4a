package resolve

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Values are those of a matrix cell, by axis. As JSON they are strings and objects.
type Values = config.Cell

// Planned is an image that has been looked up and not built.
type Planned struct {
	Result
	Depth   int      `json:"depth"` // how many parents lie below it: it can be built after all of lesser depth
	Values  Values   `json:"values,omitempty"`
	Parents []string `json:"parents,omitempty"`
	// Reason says why it is a miss.
	Reason   string `json:"reason,omitempty"`
	outdated bool
	// Platform is set by ByPlatform, on a miss.
	Platform string `json:"platform,omitempty"`
	// Changes is set by PlanSince, on the images that a change touches.
	Changes []string `json:"changes,omitempty"`
}

// PlanRequest says what PlanWith looks up.
type PlanRequest struct {
	Images []string
	// ByPlatform gives a miss once for each platform that is missing.
	ByPlatform bool
	// MaxAge counts as misses the images that Request.MaxAge would build again.
	MaxAge time.Duration
}

// Plan looks up the named images, or all, at once. It adds the missing parents of those that miss.
func (r *Resolver) Plan(ctx context.Context, names ...string) ([]Planned, error) {
	return r.PlanWith(ctx, PlanRequest{Images: names})
}

// PlanWith is Plan with options. If some images are broken, it returns the others beside the error.
func (r *Resolver) PlanWith(ctx context.Context, request PlanRequest) ([]Planned, error) {
	wave, broken := r.targets(ctx, request.Images...)
	wave, refresh, err := r.planRefresh(ctx, Request{Images: request.Images, MaxAge: request.MaxAge}, r.lookups(), wave)
	if err == nil {
		err = r.checkAliases(ctx, wave)
	}
	var plan []Planned
	var planned []target.Target
	seen := map[cache.Ref]bool{}
	for _, t := range wave {
		seen[t.Ref] = true
	}
	for asked := true; len(wave) > 0 && err == nil; asked = false {
		var results []Planned
		results, err = r.statuses(ctx, wave, refresh)
		var parents []target.Target
		for i, t := range wave {
			if asked || results[i].Status == Miss {
				plan, planned = append(plan, results[i]), append(planned, t)
			}
			for _, parent := range t.Parents {
				if results[i].Status == Miss && !seen[parent.Ref] {
					seen[parent.Ref], parents = true, append(parents, parent)
				}
			}
		}
		wave = parents
	}
	if err == nil && request.ByPlatform {
		plan, err = r.splitByPlatform(ctx, plan, planned)
	}
	if err != nil {
		return nil, err
	}
	return plan, broken
}

func (r *Resolver) planned(t target.Target, result Result) Planned {
	planned := Planned{Result: result, Depth: t.Depth, Values: r.project.Values(t)}
	for _, parent := range t.Parents {
		planned.Parents = append(planned.Parents, parent.ID())
	}
	return planned
}

func (r *Resolver) statuses(ctx context.Context, targets []target.Target, refresh flow.Refresh) ([]Planned, error) {
	results := make([]Planned, len(targets))
	lookUps, ctx := errgroup.WithContext(ctx)
	lookUps.SetLimit(registry.Parallelism)
	for i, t := range targets {
		lookUps.Go(func() error {
			found, _, err := flow.Stat(ctx, r.lookups(), t)
			result := &results[i]
			switch *result = r.planned(t, resultOf(t, Hit, found)); {
			case refresh.Outdated[t.Ref] != "":
				result.Status, result.Reason, result.outdated = Miss, "it is due for a refresh", true
			case !errors.Is(err, cache.ErrNotFound):
				return err
			case r.online() || !r.hasCopy(ctx, t):
				result.Status, result.Reason = Miss, strings.NewReplacer(":\n  ", ": ", "\n  ", ", ", "\n", "; ").Replace(r.whyMiss(ctx, t))
			}
			return nil
		})
	}
	return results, lookUps.Wait()
}

// PlanSince compares the named images, or all, with those of a revision, and asks no registry.
// An image whose reference is another there is a miss, and any other a hit.
func (r *Resolver) PlanSince(ctx context.Context, rev string, names ...string) ([]Planned, error) {
	images, err := r.targets(ctx, names...)
	if err != nil {
		return nil, err
	}
	then, closeIt, err := r.project.At(ctx, rev)
	if err != nil {
		return nil, err
	}
	defer closeIt()
	plan := make([]Planned, len(images))
	for i, image := range images {
		plan[i] = r.planned(image, resultOf(image, Miss, flow.Found{}))
		plan[i].Changes = []string{"new"}
		if !then.Exists() {
			continue
		}
		switch old, err := then.Targets(ctx, image.ID()); {
		case errors.Is(err, project.ErrUnknownImage):
		case err != nil:
			return nil, fmt.Errorf("at %s: %w", rev, err)
		case old[0].Ref.Tag == image.Ref.Tag:
			plan[i].Status, plan[i].Changes = Hit, nil
		default:
			if plan[i].Changes = image.ChangesSince(old[0]); plan[i].Changes == nil {
				plan[i].Changes = []string{"its tag changed"}
			}
		}
	}
	return plan, nil
}
