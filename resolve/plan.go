package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve/internal/config"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Values are those of a matrix cell, by axis. As JSON they are strings and objects.
type Values = config.Cell

// Planned is an image that has been looked up and not built.
type Planned struct {
	Result
	Depth  int    `json:"depth"` // how many parents lie below it: it can be built after all of lesser depth
	Values Values `json:"values,omitempty"`
	// Changes is set by PlanSince, on the images that a change touches.
	Changes []string `json:"changes,omitempty"`
}

// Plan looks up the named images, or all, at once. It adds the missing parents of those that miss.
func (r *Resolver) Plan(ctx context.Context, names ...string) ([]Planned, error) {
	wave, err := r.project.Images(ctx, names...)
	if err != nil {
		return nil, err
	}
	for _, image := range withAncestors(wave) {
		if _, err := r.project.Aliases(ctx, image); err != nil {
			return nil, err
		}
	}
	var plan []Planned
	seen := slices.Clone(wave)
	for asked := true; len(wave) > 0; asked = false {
		results, err := r.statuses(ctx, wave)
		if err != nil {
			return nil, err
		}
		var parents []*project.Image
		for i, image := range wave {
			if asked || results[i].Status == Miss {
				plan = append(plan, Planned{Result: results[i], Depth: image.Depth, Values: image.Values})
			}
			for _, parent := range image.Parents {
				if results[i].Status == Miss && !slices.Contains(seen, parent) {
					seen, parents = append(seen, parent), append(parents, parent)
				}
			}
		}
		wave = parents
	}
	return plan, nil
}

func (r *Resolver) statuses(ctx context.Context, images []*project.Image) ([]Result, error) {
	results := make([]Result, len(images))
	lookUps, ctx := errgroup.WithContext(ctx)
	lookUps.SetLimit(registry.Parallelism)
	for i, image := range images {
		lookUps.Go(func() (err error) {
			if results[i], err = r.status(ctx, image); err != nil || results[i].Status == Hit {
				return err
			}
			if !r.online() && r.localCopy(ctx, image) != nil {
				results[i].Status = Hit
			} else {
				r.log.Infof("%s: miss; %s", image.ID(), r.whyMiss(ctx, image))
			}
			return nil
		})
	}
	return results, lookUps.Wait()
}

func (r *Resolver) localCopy(ctx context.Context, image *project.Image) *made {
	local := slices.DeleteFunc(r.entries(image), func(entry index.Entry) bool { return entry.Place == index.Registry })
	return r.firstCopy(ctx, image, r.site.Store.Check, local)
}

// PlanSince compares the named images, or all, with those of a revision, and asks no registry.
// An image whose reference is another there is a miss, and any other a hit.
func (r *Resolver) PlanSince(ctx context.Context, rev string, names ...string) ([]Planned, error) {
	images, err := r.project.Images(ctx, names...)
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
		plan[i] = Planned{Result: resultOf(image, Miss, ""), Depth: image.Depth, Values: image.Values, Changes: []string{"new"}}
		if !then.Exists() {
			continue
		}
		switch old, err := then.Images(ctx, image.ID()); {
		case errors.Is(err, project.ErrUnknownImage):
		case err != nil:
			return nil, fmt.Errorf("at %s: %w", rev, err)
		case old[0].Ref.Tag == image.Ref.Tag:
			plan[i].Status, plan[i].Changes = Hit, nil
		default:
			if plan[i].Changes = image.Inputs.Diff(old[0].Inputs.SummaryLike(nil)); plan[i].Changes == nil {
				plan[i].Changes = []string{"its tag changed"}
			}
		}
	}
	return plan, nil
}
